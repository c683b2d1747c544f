"""A packed model: a checkpoint with a record of its score beside it. The hub's are in models/."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from rlkit.common.bundled import bundled
from rlkit.common.errors import ConfigError, DataError, suggest
from rlkit.evaluation import Run, read_results
from rlkit.run.manifest import MANIFEST, saved_id

RECORD, CARD = "results.jsonl", "README.md"
_DETAILS = {"checkpoint", "steps", "version", "episodes", "eval_seed", "deterministic", "spread"}


@dataclass(frozen=True)
class Model:
    """`run` has its agent, env, seed, score, curve and settings, and in `details` their origin."""

    address: str  # what `load_model` and the commands take
    folder: Path
    run: Run

    @property
    def evaluation(self) -> str:
        """The command that measures the listed score again."""
        how = self.run.details
        flags = f"--episodes {how['episodes']} --seed {how['eval_seed']}"
        sampled = "" if how["deterministic"] else " --stochastic"
        return f"rlkit eval {shlex.quote(self.address)} {flags}{sampled}"


def is_packed(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (MANIFEST, RECORD))


def read_model(folder: Path, address: str) -> Model:
    runs = read_results(folder / RECORD).runs
    if len(runs) != 1 or runs[0].score is None or _DETAILS - runs[0].details.keys():
        raise DataError(f"{folder / RECORD} is not the record of a model. Pack the run again.")
    if runs[0].details["checkpoint"] != saved_id(folder):
        raise DataError(
            f"The checkpoint in {folder} is not the one whose score is in {RECORD}. "
            "Pack it again, into a new folder."
        )
    return Model(address, folder, runs[0])


def models() -> list[Model]:
    """Those that come with rlkit."""
    return [read_model(folder, f"hub:{name}") for name, folder in _folders().items()]


def published_model(agent: str, env: str) -> Model:
    folders, name = _folders(), f"{agent.lower()}/{env}"
    if name in folders:
        return read_model(folders[name], f"hub:{name}")
    peers = [known for known in folders if known.partition("/")[2] == env]
    advice = f"On that env it has {', '.join(peers)}." if peers else suggest(name, folders)
    raise ConfigError(
        f"The hub has no model of {agent} on {env!r}. {advice} `rlkit hub list` shows them all."
    )


def _folders() -> dict[str, Path]:
    """By AGENT/ENV."""
    root = bundled("published") / "models"
    folders = sorted(file.parent for file in root.rglob(RECORD))
    return {folder.relative_to(root).as_posix(): folder for folder in folders}
