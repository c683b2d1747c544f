"""Sorts logs into methods, tasks and seeds, by their configs and the names of their folders."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from rlkit.common.secrecy import redacted
from rlkit.evaluation.readers.log import Log

UNNAMED = "unnamed task"
ENV_ID = re.compile(r"[^\W_][\w/:.-]*-v\d+", re.I)
_ENV_IN_NAME = re.compile(r"(?<![^_ ])[A-Za-z][A-Za-z0-9-]*-v\d+(?![^\W_])")
_SEED = re.compile(r"(?<![a-z])seed[ _=-]?(\d{1,20})", re.I)
_RUN_NUMBER = re.compile(r"(?:^|[ _]|(?<!\de)-)(?:run|trial|s)?[ _-]?(\d{1,20})$", re.I)
_TIME = re.compile(r"\d{4}-?\d\d-?\d\d[T_-]\d\d[:-]?\d\d[\w.:-]*|[A-Z][a-z]{2}\d\d_\d\d-\d\d-.*")
_FILLERS = {"tb", "tensorboard", "log", "logs", "monitor", "summaries", "train"}
# Settings that change what is recorded or where it runs, and not what is learned.
_INCIDENTAL = re.compile(
    r"(log|eval|save)_every|num_eval_episodes|num_workers|env_timeout|logger(\..*)?|"
    r"track|wandb_.*|capture_video|(save|upload)_model|hf_entity|cuda"
)


class Name(NamedTuple):
    method: str
    task: str
    seed: int | str | None


def name_logs(logs: Sequence[Log]) -> list[Name]:
    parsed = [_parse(log) for log in logs]
    trails = [trail for log, (trail, _, _) in zip(logs, parsed, strict=True) if not log.method]
    shared = sum(
        1 for _ in takewhile(lambda parts: len(set(parts)) == 1, zip(*trails, strict=False))
    )
    # The folders above all runs say nothing, unless some run has no other.
    start = max(min([shared, *(len(trail) - 1 for trail in trails)]), 0)
    names = [
        Name(log.method or "/".join(trail[start:]) or "run", task, seed)
        for log, (trail, task, seed) in zip(logs, parsed, strict=True)
    ]
    families = defaultdict(list)
    for log, name in zip(logs, names, strict=True):
        families[name.method].append((name.task, redacted(log.config)))
    keys = {method: _telling_keys(family) for method, family in families.items()}
    return [
        name._replace(method=name.method + _label(redacted(log.config), keys[name.method]))
        for log, name in zip(logs, names, strict=True)
    ]


def _parse(log: Log) -> tuple[list[str], str, int | str | None]:
    """The parts of its path that are left once the task and the seed are out, and those two."""
    parts = list(Path(os.path.abspath(log.path)).parts[1:])  # noqa: PTH100 (links keep their names)
    while len(parts) > 1 and parts[-1].lower() in _FILLERS:
        parts.pop()
    task, seed = log.task, None
    for index in reversed(range(max(len(parts) - 3, 0), len(parts))):
        if task is None and (env := _ENV_IN_NAME.search(parts[index])):
            task = env[0]
        if task:
            spellings = "|".join(
                re.escape(s) for s in (task.replace("/", "-"), task.split("-v")[0])
            )
            parts[index] = re.sub(rf"(?i)(?<![^\W_])({spellings})(?![^\W_])", "", parts[index])
        if seed is None and (said := _SEED.search(parts[index])):
            seed, parts[index] = int(said[1]), parts[index].replace(said[0], "")
    parts = _tidy(parts)
    label: int | str | None = seed
    if parts and (time := _TIME.search(parts[-1])):
        label, parts[-1] = time[0] if seed is None else seed, parts[-1].replace(time[0], "")
    elif parts and (number := _RUN_NUMBER.search(parts[-1])) and (seed is None or number[1] == "1"):
        # Stable-Baselines3 adds _1 even to a name that has a seed.
        label, parts[-1] = int(number[1]) if seed is None else seed, parts[-1][: number.start()]
    return _tidy(parts), task or UNNAMED, label if log.seed is None else log.seed


def _tidy(parts: list[str]) -> list[str]:
    return [tidy for part in parts if (tidy := re.sub("__+", "_", part).strip("_- ."))]


def _telling_keys(family: list[tuple[str, dict[str, Any]]]) -> list[str]:
    """Enough keys to tell apart the configs on each task. Tuning for a task makes no new method."""

    def groups(keys: list[str]) -> int:
        return len({(task, *(repr(config.get(k)) for k in keys)) for task, config in family})

    known = dict.fromkeys(key for _, config in family for key in config)
    if not all("steps" in config for _, config in family):
        known.pop("steps", None)
    chosen: list[str] = []
    for key in sorted(known, key=lambda key: (key.count("."), key != "steps")):
        if not _INCIDENTAL.fullmatch(key) and groups([*chosen, key]) > groups(chosen):
            chosen.append(key)
    for key in chosen[::-1]:
        if groups(fewer := [other for other in chosen if other != key]) == groups(chosen):
            chosen = fewer
    return chosen


def _label(config: dict[str, Any], keys: list[str]) -> str:
    return "".join(f" {key}={config[key]}" for key in keys if config.get(key) is not None)
