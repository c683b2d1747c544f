"""Fetches a checkpoint from a Hugging Face repository: its manifest, then the files it names."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from rlkit.common.errors import CheckpointError, ConfigError, NewerFormatError, RlkitError, require
from rlkit.common.options import check_value
from rlkit.run.checkpoint import is_data_file
from rlkit.run.manifest import MANIFEST, read_manifest
from rlkit.run.parts import restore_part
from rlkit.run.tensorfile import read_tensors

_ADDRESS = re.compile(r"hf:/{0,2}(\w[\w.-]*/\w[\w.-]*)(?:@(refs/pr/\d+|[^/]+))?(?:/(.*))?", re.A)
_PACK = "Its owner can make one with `rlkit hub pack`."


@dataclass(frozen=True)
class Repository:
    name: str  # OWNER/NAME
    revision: str | None
    subfolder: str | None

    @classmethod
    def parse(cls, address: str, revision: str | None, subfolder: str | None) -> Self:
        if not (match := _ADDRESS.fullmatch(address)):
            raise ConfigError(
                f"{address!r:.120} does not name a repository. "
                "Write it like hf://OWNER/NAME, or hf://OWNER/NAME@REVISION/SUBFOLDER."
            )
        return cls(
            match[1],
            _once("revision", unquote(match[2] or ""), revision),
            _once("subfolder", match[3] or "", subfolder),
        )

    def __str__(self) -> str:
        revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
        return f"hf://{self.name}{revision}" + (f"/{self.subfolder}" if self.subfolder else "")


def download(repository: Repository) -> Path:
    """The checkpoint's folder in Hugging Face's cache. All of it comes from one commit.

    A checkpoint may hold no links, so the files go among the cache's assets, not its snapshots.
    """
    client = require("huggingface_hub", "huggingface")
    name, inner = repository.name, Path(repository.subfolder or "")
    how = {"subfolder": repository.subfolder, "library_name": "rlkit"}
    with _in_our_terms(repository, MANIFEST):
        linked = Path(client.hf_hub_download(name, MANIFEST, revision=repository.revision, **how))
        commit = linked.parents[len(inner.parts)].name
        home = client.cached_assets_path("rlkit", namespace=name, subfolder=commit)

    def fetch(file: str) -> Path:
        with _in_our_terms(repository, file):
            return Path(client.hf_hub_download(name, file, revision=commit, local_dir=home, **how))

    def fetch_data(record: Mapping[str, Any]) -> Path:
        if not is_data_file(record["file"]):
            raise ValueError(f"it names {record['file']!r:.80}, which is not a data file")
        return _verified(fetch(record["file"]), record["sha256"], repository)

    try:
        for record in _parts(linked.parent, repository).values():
            with fetch_data(record).open("rb") as file:
                restore_part(*read_tensors(file, record["size"], record["sha256"]), fetch_data)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CheckpointError(f"The model at {repository} is damaged: {error}. {_PACK}") from None
    return fetch(MANIFEST).parent


def _once(what: str, in_address: str, given: str | None) -> str | None:
    texts = (in_address, check_value(what, given, str | None) or "")
    found = {text.strip("/") for text in texts} - {""}
    if len(found) > 1:
        raise ConfigError(f"The {what} is given as {in_address!r} and as {given!r}. Keep one.")
    value = found.pop() if found else None
    if value and {"", ".", ".."} & set(re.split(r"[/\\]", value)):
        raise ConfigError(
            f"The {what} {value!r:.80} has '.', '..' or an empty part. Name it plainly."
        )
    return value


def _parts(folder: Path, repository: Repository) -> dict[str, Any]:
    try:
        return read_manifest(folder).parts
    except NewerFormatError:
        raise
    except CheckpointError as error:
        raise CheckpointError(
            f"{repository} holds no rlkit model: its {MANIFEST} is another program's, or was "
            f"edited. {_PACK}"
        ) from error


def _verified(path: Path, sha256: str, repository: Repository) -> Path:
    """A bad copy is removed, or the cache would give it out for good."""
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == sha256:
            return path
    path.unlink(missing_ok=True)
    raise CheckpointError(
        f"{path.name} from {repository} does not match its checksum. Try again. If that fails "
        "too, the repository's copy is damaged."
    )


@contextmanager
def _in_our_terms(repository: Repository, file: str) -> Iterator[None]:
    errors = require("huggingface_hub.errors", "huggingface")
    try:
        yield
    except RlkitError:
        raise
    except errors.HFValidationError as error:
        raise ConfigError(f"{repository} does not name a repository: {error}") from None
    except Exception as error:  # the client's HTTP library, whose errors pass through, has changed
        raise CheckpointError(_why(errors, error, repository, file)) from error


def _why(errors: Any, error: Exception, repository: Repository, file: str) -> str:
    log_in = "log in with `hf auth login`, or set HF_TOKEN."
    if isinstance(error, errors.GatedRepoError):
        return f"{repository} is gated. Ask for access on its page, and {log_in}"
    if isinstance(error, errors.RepositoryNotFoundError):
        return (
            f"There is no repository {repository.name}. Check the name. If it is private, {log_in}"
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return (
            f"{repository.name} has no revision {repository.revision or 'main'!r}. "
            "Give one of its branches, tags or commits."
        )
    if isinstance(error, errors.RemoteEntryNotFoundError) and file == MANIFEST:
        return (
            f"{repository} holds no rlkit model: it has no {MANIFEST}. If there is one in a "
            f"subfolder, give that, as in hf://{repository.name}/checkpoint."
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return f"{repository} lacks {file}, which its manifest names. Upload the whole folder."
    if require("huggingface_hub", "huggingface").constants.HF_HUB_OFFLINE:
        return f"{repository} is not in the cache, and HF_HUB_OFFLINE is set. Unset it, and retry."
    is_local = isinstance(error, errors.LocalEntryNotFoundError)
    cause = (error.__cause__ or error) if is_local else error
    said = (str(cause).strip().splitlines() or [type(cause).__name__])[0].rstrip(".")
    return (
        f"{repository} is not in the cache, and could not be downloaded: {said}. Check the "
        "connection, HF_ENDPOINT if it is set, and that the cache (HF_HOME) can be written."
    )
