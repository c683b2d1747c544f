"""The files of Stable-Baselines3's Monitor, and the folders of RL Baselines3 Zoo."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlkit.common.errors import DataError
from rlkit.evaluation.readers.log import TRAINING, Log, setting
from rlkit.evaluation.readers.sheet import read_text
from rlkit.run.documents import parse_object

SUFFIX = "monitor.csv"
_RANK = re.compile(r"(^|[._-])(env|rank|worker)[_-]?\d+$|^\d+$")
_ZOO_PAIR = re.compile(r"^[- ] - - (\w+)\n    - (.*(?:\n      .*)*)", re.M)


class _Monitor(NamedTuple):
    task: str | None
    start: float
    episodes: np.ndarray  # rows of return, length and the time of day at its end
    is_torn: bool


def is_monitor_file(path: Path) -> bool:
    if path.name.lower().endswith(SUFFIX):
        return True
    with path.open("rb") as file:
        return bool(re.match(rb'[^\n]{0,3}#\s*\{.*"t_start"', file.readline(4096)))


def read_monitor_files(files: Iterable[Path]) -> list[Log]:
    """Files that differ only in an env's number are one run, and any other is a run of its own."""
    runs = defaultdict(list)
    for file in files:
        name = re.sub(r"(?i)[._-]?(monitor)?\.csv$", "", file.name)
        runs[file.parent / _RANK.sub("", name)].append(file)
    return [_merged(path, members) for path, members in runs.items()]


def _merged(path: Path, files: list[Path]) -> Log:
    monitors = [_read(file) for file in files]
    tasks = sorted({monitor.task for monitor in monitors if monitor.task})
    if len(tasks) > 1:
        raise DataError(
            f"The Monitor files in {files[0].parent} are of {tasks[0]} and {tasks[1]}, so they "
            "are not one run. Give each run a folder."
        )
    log = Log(path, TRAINING)
    log.task = tasks[0] if tasks else None
    episodes = np.concatenate([monitor.episodes for monitor in monitors])
    returns, lengths, ends = episodes[np.argsort(episodes[:, 2], kind="stable")].T
    log.trace(np.cumsum(lengths), returns, are_episodes=True)
    starts = [monitor.start for monitor in monitors if not math.isnan(monitor.start)]
    if ends.size and ends[-1] > min(starts):
        log.steps_per_second = float(lengths.sum() / (ends[-1] - min(starts)))
    if any(m.episodes.size and m.episodes[:, 2].max() < max(starts) for m in monitors):
        log.notes.append(
            f"The Monitor files in {files[0].parent.name} were written one after another, but "
            "count as one run. If they are separate runs, give each a folder."
        )
    if any(monitor.is_torn for monitor in monitors):
        log.notes.append(f"A Monitor file in {files[0].parent.name} ends in half a line.")
    # Each env's last episode is not logged, and may be the longest.
    _add_zoo_settings(log, lengths.sum(), slack=2 * len(files) * lengths.max(initial=0))
    return log


def _read(file: Path) -> _Monitor:
    if not file.stat().st_size:
        return _Monitor(None, math.nan, np.empty((0, 3)), False)
    text = read_text(file)
    lines = [(n, line) for n, line in enumerate(io.StringIO(text), 1) if line.strip(", \t\n")]
    try:
        if not lines or not lines[0][1].startswith("#"):
            raise ValueError
        head = parse_object(lines[0][1][1:].rstrip(", \t\n"))
        start = float(head["t_start"])
    except (ValueError, KeyError, TypeError):
        raise DataError(
            f'{file} does not start as a Monitor file does, with #{{"t_start": …}}. '
            "Use the file as Stable-Baselines3 wrote it, or rename it if it is a table of scores."
        ) from None
    names = [name.strip().lower() for name in _cells(lines[1][1])] if lines[1:] else [*"rlt"]
    if not {*"rlt"} <= set(names):
        raise DataError(
            f"Line {lines[1][0]} of {file} is {lines[1][1].strip()!r:.80}, but must have the "
            "headings r,l,t. Use the file as Stable-Baselines3 wrote it."
        )
    episodes, is_torn, places = [], False, [names.index(name) for name in "rlt"]
    for number, line in lines[2:]:
        cells = _cells(line)
        try:
            total, length, time = (float(cells[place]) for place in places)
            if any(map(str.strip, cells[len(names) :])) or not math.isfinite(time):
                raise ValueError
            if not (length >= 0 and length.is_integer()):
                raise ValueError
            episodes.append((total, length, time))
        except (ValueError, IndexError):
            is_torn = not line.endswith("\n") and len(cells) <= len(names)
            if not is_torn:
                raise DataError(
                    f"Line {number} of {file} is {line.strip()!r:.80}, but must be an episode's "
                    "return, length and time. Mend or delete it."
                ) from None
    task = str(head.get("env_id"))
    rows = np.reshape(episodes, (-1, 3))
    # With override_existing=False, a resumed run adds its rows with a clock that starts again.
    times = rows[:, 2]
    times[1:] += np.cumsum(np.where(times[1:] < times[:-1], times[:-1], 0))
    times += start
    return _Monitor(None if task == "None" else task, start, rows, is_torn)


def _cells(line: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]]))


def _add_zoo_settings(log: Log, reached: float, slack: float) -> None:
    """The Zoo keeps a run in ALGO/ENV_N, and its arguments and settings in ENV below that."""
    file = next(log.path.glob("*/args.yml"), None)
    if file is None:
        return
    arguments, config = (_zoo_pairs(file.with_name(name)) for name in ("args.yml", "config.yml"))
    log.method, log.task = arguments.get("algo"), arguments.get("env", log.task)
    log.seed, log.config = arguments.get("seed"), config
    if isinstance(given := arguments.get("n_timesteps"), int) and given > 0:
        config["n_timesteps"] = given
    if isinstance(budget := config.get("n_timesteps"), int | float):
        log.check_budget(reached, budget, slack)


def _zoo_pairs(file: Path) -> dict:
    """The Zoo's YAML is a Python OrderedDict, which only an unsafe loader would build."""
    pairs = _ZOO_PAIR.findall(read_text(file)) if file.is_file() else []
    return {key: setting(" ".join(value.split())) for key, value in pairs}
