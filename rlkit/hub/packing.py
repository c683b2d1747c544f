"""`pack`: from a run to a folder that is ready to upload."""

import platform
import shutil
import tempfile
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

import rlkit
from rlkit.common.errors import CheckpointError, ConfigError
from rlkit.common.options import Count, Natural, check_value
from rlkit.common.version import __version__
from rlkit.common.wording import few
from rlkit.evaluation import Curve, Results, Run, write_results
from rlkit.hub.card import model_card
from rlkit.hub.packed import CARD, RECORD, Model
from rlkit.hub.privacy import check_public, shareable
from rlkit.run import disk, read_metrics
from rlkit.run.checkpoint import read_checkpoint, write_checkpoint
from rlkit.run.disk import PathLike
from rlkit.run.documents import read_object
from rlkit.run.folder import BEST, RunFolder, find_checkpoint
from rlkit.run.manifest import MANIFEST
from rlkit.run.settings import settings_of

EPISODES, SEED = 100, 10_000
ADDRESS = "hf://OWNER/NAME"
_MOST_POINTS = 200
_CURVES = {
    "eval_return": "the mean return of each evaluation during training",
    "episode_return": "the mean return of the latest training episodes",
}
_OF_A_CLONE = {".git", ".gitattributes"}


def pack(
    run: PathLike,
    folder: PathLike,
    *,
    episodes: int = EPISODES,
    seed: int = SEED,
    deterministic: bool = True,
    address: str = ADDRESS,
    command: str | None = None,
    commit: str | None = None,
    **options: Any,
) -> Model:
    """Writes the checkpoint without replay, a score measured now, the curve and a model card.

    `run` is a run folder or a checkpoint, and `folder` is new or empty. The card tells people to
    load `address`, and names the `command` and `commit` that trained it, which a run does not
    record. `options` go to `rlkit.load`, such as an `env` that was made by code.
    """
    episodes, seed = check_value("episodes", episodes, Count), check_value("seed", seed, Natural)
    deterministic = check_value("deterministic", deterministic, bool)
    origin = {"command": command, "commit": commit}
    origin = {key: check_value(key, text, str) for key, text in origin.items() if text is not None}
    check_public(origin | {"address": check_value("address", address, str)})
    if options.setdefault("logger", None) is not None:
        raise ConfigError("A packed model has no logger. Leave it out.")
    checkpoint, target = find_checkpoint(run), disk.as_path(folder)
    with disk.disk_errors(f"pack a model into {target}"), tempfile.TemporaryDirectory() as scratch:
        _check_vacant(target)
        whole, draft = Path(scratch, "whole"), Path(scratch, "draft")
        with rlkit.load(checkpoint, **options) as agent:
            saved = read_checkpoint(agent.save(whole, replay=False))
            header, state = shareable(saved.header, saved.state)
            played = agent.eval(episodes, deterministic=deterministic, seed=seed)
        kind, curve = _curve(checkpoint, agent.steps)
        details = {
            **origin,
            "version": read_object(checkpoint / MANIFEST).get("package_version"),
            "steps": agent.steps,
            "episodes": episodes,
            "eval_seed": seed,
            "deterministic": deterministic,
            "spread": float(played.returns.std()),
            "success_rate": played.success_rate,
            "curve": kind,
            "checkpoint": write_checkpoint(draft, header, state),
        }
        record = Run(
            header["agent"]["name"] or header["agent"]["class"],
            header["env"]["name"],
            header["seed"],
            played.mean_return,
            curve=curve,
            config=settings_of(header),
            details={key: value for key, value in details.items() if value is not None},
        )
        model = Model(address, target, record)
        write_results(Results([record]), draft / RECORD)
        (draft / CARD).write_text(model_card(model, header, _versions()), encoding="utf-8")
        _copy_in(draft, target)
    return model


def _check_vacant(folder: Path) -> None:
    """Passes a fresh clone of an empty repository too."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise CheckpointError(
            f"Cannot pack a model into {folder}: {nearest} is a file. Choose another path."
        )
    if others := [name for name in disk.names_in(folder) if name not in _OF_A_CLONE]:
        raise CheckpointError(
            f"Cannot pack a model into {folder}: it holds {few(others)}. "
            "Choose a new or empty folder."
        )


def _curve(checkpoint: Path, steps: int) -> tuple[str | None, Curve | None]:
    """What the run's curve measures, and the curve up to this checkpoint."""
    home = checkpoint.parent
    is_a_runs = checkpoint.name in ("checkpoint", BEST) and RunFolder.holds_run(home)
    rows = read_metrics(home) if is_a_runs else []
    for key, kind in _CURVES.items():
        known = (row for row in rows if row.get(key) is not None and row["steps"] <= steps)
        points = sorted({row["steps"]: round(row[key], 4) for row in known}.items())
        if len(points) > 1:
            kept = points[:: -len(points) // _MOST_POINTS][::-1]  # counted back from the last
            return kind, Curve(*zip(*kept, strict=True))
    return None, None


def _versions() -> dict[str, str]:
    others = {name: metadata.version(name) for name in ("gymnasium", "numpy", "torch")}
    return {"rlkit-core": __version__, **others, "Python": platform.python_version()}


def _copy_in(draft: Path, folder: Path) -> None:
    """Replaces no file, and leaves none if it fails. The manifest comes last."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        for source in sorted(draft.iterdir(), key=lambda file: file.name == MANIFEST):
            with source.open("rb") as old, (folder / source.name).open("xb") as new:
                undo.callback((folder / source.name).unlink)
                shutil.copyfileobj(old, new)
        undo.pop_all()
