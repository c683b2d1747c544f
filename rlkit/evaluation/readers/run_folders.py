"""rlkit's own run folders."""

from contextlib import suppress
from pathlib import Path

from rlkit.common.errors import CheckpointError, DataError, suggest
from rlkit.evaluation.readers.log import EVALUATION, TRAINING, Log
from rlkit.run.checkpoint import read_part
from rlkit.run.documents import read_object
from rlkit.run.error_file import read_error
from rlkit.run.manifest import MANIFEST, read_manifest
from rlkit.run.metrics_file import METRICS, read_metrics
from rlkit.run.run_config import CONFIG, FORMAT, read_config
from rlkit.run.settings import agent_name, settings_of

_MEANINGS = {"eval_return": EVALUATION, "episode_return": TRAINING}


def is_run_folder(folder: Path) -> bool:
    with suppress(ValueError, OSError):
        return read_object(folder / CONFIG).get("format") == FORMAT
    return (folder / CONFIG).is_file() and (folder / METRICS).is_file()  # so its damage is named


def read_run_folder(folder: Path, tag: str | None) -> Log:
    log = _described(folder)
    rows = read_metrics(folder)
    # An evaluation before the first step says nothing of what was learned.
    later = [row for row in rows if row.get("steps")] or rows
    key = tag or ("eval_return" if any("eval_return" in row for row in later) else "episode_return")
    points = [row for row in rows if key in row]
    if tag and not points and len(rows) > 1:
        known = {name for row in rows for name in row}
        raise DataError(f"{folder} has not logged {tag!r}. {suggest(tag, known)}")
    try:
        log.trace([row["steps"] for row in points], [row[key] for row in points])
        reached, seconds = (float(rows[-1].get(k, 0)) if rows else 0 for k in ("steps", "seconds"))
    except (KeyError, TypeError, ValueError):
        raise DataError(
            f"{folder / METRICS} needs a number for 'steps' and {key!r} in each row that has them."
        ) from None
    log.meaning = _MEANINGS.get(key, f"the last value of {key!r}")
    log.steps_per_second = reached / seconds if reached and seconds else None
    if points and points[-1]["steps"] < 0.9 * reached:
        log.notes.append(f"In some runs, {key} was last logged well before training ended.")
    if failure := read_error(folder):
        log.error = f"{failure.kind} at step {failure.steps:,}: {failure.message}"
    if (ending := _ending(folder / "checkpoint")) is None:
        log.notes.append("A run folder without a checkpoint is taken to have finished.")
        return log
    log.config["steps"], has_stopped = ending
    if has_stopped:
        log.notes.append("A run that early stopping has ended counts as finished.")
    else:
        log.check_budget(reached, log.config["steps"])
    return log


def _described(folder: Path) -> Log:
    file = folder / CONFIG
    try:
        config = read_config(folder)
        agent, env = agent_name(config), config["env"]
        settings = {"agent": agent, **settings_of(config)}
        return Log(folder, method=agent, task=env["name"], seed=config["seed"], config=settings)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{file} is damaged: {why}. Restore it, or leave the run out.") from None


def _ending(checkpoint: Path) -> tuple[int, bool] | None:
    """The step at which training was to end, and whether early stopping ended it."""
    if not (checkpoint / MANIFEST).exists():
        return None
    for _ in range(3):  # a live run may save meanwhile
        manifest = read_manifest(checkpoint)
        try:
            progress = read_part(checkpoint, manifest.parts["progress"])
            return int(progress["target_steps"]), bool(progress.get("stop_reason"))
        except FileNotFoundError:
            continue
        except (ValueError, KeyError, TypeError) as error:
            raise CheckpointError(f"{checkpoint} is damaged: {error}. Remove it.") from None
    return None
