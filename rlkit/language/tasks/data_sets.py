"""Who publishes each data set, and how to tell that a copy of it is whole."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rlkit.common.errors import DataError
from rlkit.language.tasks.alfworld_files import RELEASE, games_in


class File(NamedTuple):
    url: str
    name: str


class Archive(NamedTuple):
    """A zip file. The members that match `wanted` are kept, at the path that its group gives."""

    url: str
    wanted: str


@dataclass(frozen=True)
class DataSet:
    name: str
    sources: tuple[File | Archive, ...]
    check: Callable[[Path], None]  # raises DataError
    checked_by: str

    def flaw(self, folder: Path) -> str | None:
        """Why the folder does not hold the whole set, or None if it does."""
        try:
            self.check(folder)
        except (DataError, OSError) as error:
            return str(error)
        return None


_ALFWORLD_GAMES = {"train": 3_553, "valid_train": 200, "valid_seen": 140, "valid_unseen": 134}
#: What `sha256sum *.json | sha256sum` prints in each folder.
_ARC_SUMS = {
    "training": "a8753effe78e38dc833535c1c6baee8dd5008613de5757d51804046aa246a143",
    "evaluation": "134269cc5569e49fb8ee06a8c197714e90eb474b82e7db2bdf06cbd2ede80bd6",
}
_ARC_TASKS = 400
_CRUXEVAL_SUM = "8368b81047dc5014e4caf5a2f97604eff7644e0ecd7415e3ceeb184bbc2e0c96"
_WEBSHOP_PRODUCTS = 1_000


def _check_alfworld(folder: Path) -> None:
    found = {split: len(games_in(folder / RELEASE / split)) for split in _ALFWORLD_GAMES}
    if short := [
        f"{split} has {found[split]:,} of its {count:,} games"
        for split, count in _ALFWORLD_GAMES.items()
        if found[split] < count
    ]:
        raise DataError(f"The split {', and '.join(short)}.")


def _check_arc(folder: Path) -> None:
    for split, expected in _ARC_SUMS.items():
        files = sorted((folder / split).glob("*.json"))
        if len(files) != _ARC_TASKS:
            raise DataError(f"{split}/ has {len(files)} tasks, not {_ARC_TASKS}.")
        listing = "".join(f"{_sha256(_read(file))}  {file.name}\n" for file in files)
        _compare(f"{split}/", listing.encode(errors="replace"), expected)


def _check_cruxeval(folder: Path) -> None:
    _compare("cruxeval.jsonl", _read(folder / "cruxeval.jsonl"), _CRUXEVAL_SUM)


def _check_webshop(folder: Path) -> None:
    official, loaded = folder / "items_shuffle_1000.json", folder / "products_1000.json"
    file = loaded if loaded.exists() and not official.exists() else official
    products = _parsed(file, list)
    asins = [p["asin"] for p in products if isinstance(p, dict) and isinstance(p.get("asin"), str)]
    if not len(asins) == len(products) == _WEBSHOP_PRODUCTS:
        raise DataError(f"{file.name} is not a list of {_WEBSHOP_PRODUCTS:,} products with ASINs.")
    attributes = _parsed(folder / "items_ins_v2_1000.json", dict)
    if absent := [asin for asin in asins if not isinstance(attributes.get(asin), dict)]:
        raise DataError(f"items_ins_v2_1000.json has no entry for the product {absent[0]}.")


def _read(file: Path) -> bytes:
    if not file.is_file():
        raise DataError(f"{file.name} is missing.")
    return file.read_bytes()


def _parsed(file: Path, kind: type) -> Any:
    try:
        value = json.loads(_read(file))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file.name} is not JSON ({error}).") from None
    if not isinstance(value, kind):
        raise DataError(f"{file.name} holds a {type(value).__name__}, not a {kind.__name__}.")
    return value


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _compare(name: str, content: bytes, expected: str) -> None:
    if _sha256(content) != expected:
        raise DataError(f"{name} does not have the SHA-256 of the official release.")


_RAW = "https://raw.githubusercontent.com"
_DRIVE = "https://drive.google.com/uc?export=download&id="
_ALFWORLD = Archive(
    "https://github.com/alfworld/alfworld/releases/download/0.4.2/json_2.1.3_tw-pddl.zip",
    r"(json_2\.1\.1/[^/]+/[^/]+/[^/]+/game\.tw-pddl)",
)
_ARC = Archive(
    "https://github.com/fchollet/ARC-AGI/archive/399030444e0ab0cc8b4e199870fb20b863846f34.zip",
    r"[^/]+/data/((?:training|evaluation)/[^/]+\.json)",
)
_CRUXEVAL = File(
    f"{_RAW}/facebookresearch/cruxeval/190faf16d175b5847b0af05d937872b1fb395942"
    "/data/cruxeval.jsonl",
    "cruxeval.jsonl",
)
_WEBSHOP = (
    File(f"{_DRIVE}1EgHdxQ_YxqIQlvvq5iKlCrkEKR6-j0Ib", "items_shuffle_1000.json"),
    File(f"{_DRIVE}1IduG0xl544V_A_jv3tHXC0kyFi7PnyBu", "items_ins_v2_1000.json"),
)

DATA_SETS = {
    data_set.name: data_set
    for data_set in (
        DataSet("alfworld", (_ALFWORLD,), _check_alfworld, "structure and counts, no checksum"),
        DataSet("arc", (_ARC,), _check_arc, "SHA-256"),
        DataSet("cruxeval", (_CRUXEVAL,), _check_cruxeval, "SHA-256"),
        DataSet("webshop", _WEBSHOP, _check_webshop, "structure and counts, no checksum"),
    )
}
