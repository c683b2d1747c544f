"""Cuts a batch into the learners' shares, and joins what they find."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.common.errors import ConfigError
from rlkit.xploit.planner import History


def divide(batch: Any, count: int) -> list[slice] | None:
    """The rows of `count` nearly even shares, or None if there are too few. No run is cut."""
    if not (is_dataclass(batch) and hasattr(batch, "obs")):
        raise ConfigError(
            f"num_learners cannot split a {type(batch).__name__}. Give run_update a dataclass "
            "that has `obs`, and a row for each observation in its other fields."
        )
    obs = batch.obs
    cuts = np.unique(_cuts(obs)) if isinstance(obs, History) else np.arange(_length(obs) + 1)
    last, chosen = len(cuts) - 1, [0]
    if last < count:
        return None
    for done in range(1, count + 1):
        nearest = int(np.abs(cuts - cuts[-1] * done / count).argmin())
        chosen.append(min(max(nearest, chosen[-1] + 1), last - (count - done)))
    return [slice(start, stop) for start, stop in pairwise(cuts[chosen].tolist())]


def rows_of(value: Any, rows: slice, total: int) -> Any:
    """Those rows of a batch, or of any of its fields."""
    if isinstance(value, History):
        return _runs_of(value, rows, total)
    if isinstance(value, Tensor | np.ndarray) and value.ndim:
        if len(value) != total:
            raise ConfigError(
                f"num_learners cannot split a batch of {total} rows that has a field of shape "
                f"{tuple(value.shape)}. Give each field a row for each observation."
            )
        return value[rows]
    if is_dataclass(value) and not isinstance(value, type):
        parts = {f.name: rows_of(getattr(value, f.name), rows, total) for f in fields(value)}
        return replace(value, **parts)
    if isinstance(value, Mapping):
        return {key: rows_of(part, rows, total) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(rows_of(part, rows, total) for part in value)
    return value


def join_rows(parts: Sequence[Any], shares: Sequence[slice]) -> Tensor | None:
    """What an update returns, such as TD errors, from each learner's."""
    if all(part is None for part in parts):
        return None
    for part, rows in zip(parts, shares, strict=True):
        if not isinstance(part, Tensor) or part.shape[:1] != (rows.stop - rows.start,):
            raise ConfigError(
                f"With num_learners, an update must return None or a tensor with a row for each "
                f"of its batch's, but it returned {part!r:.80}."
            )
    return torch.cat([part.detach() for part in parts])


def join_figures(parts: Sequence[Mapping[str, float]], shares: Sequence[slice]) -> dict[str, float]:
    """Means over all rows, from those over each share. A figure named peak_... is the largest."""
    counted = [(part, rows.stop - rows.start) for part, rows in zip(parts, shares, strict=True)]
    joined = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        known = [(part[name], rows) for part, rows in counted if name in part]
        mean = sum(value * rows for value, rows in known) / sum(rows for _, rows in known)
        joined[name] = max(known)[0] if name.startswith("peak_") else mean
    return joined


def _length(tree: Any) -> int:
    while isinstance(tree, Mapping | tuple | list):
        tree = next(iter(tree.values() if isinstance(tree, Mapping) else tree))
    return len(tree)


def _cuts(history: History) -> np.ndarray:
    """How many wanted rows come before each run, and then how many there are."""
    steps = np.append(0, history.lengths.cumsum())
    return steps if history.wanted is None else np.searchsorted(history.wanted, steps)


def _runs_of(history: History, rows: slice, total: int) -> History:
    runs = slice(*np.searchsorted(_cuts(history), [rows.start, rows.stop]).tolist())
    starts = np.append(0, history.lengths.cumsum()).tolist()
    steps = slice(starts[runs.start], starts[runs.stop])
    return replace(
        history,
        obs=rows_of(history.obs, steps, starts[-1]),
        previous=history.previous[steps],
        lengths=history.lengths[runs],
        memory=rows_of(history.memory, runs, len(history.lengths)),
        wanted=None if history.wanted is None else history.wanted[rows] - steps.start,
        action=rows_of(history.action, rows, total),
        reward=rows_of(history.reward, rows, total),
        weight=rows_of(history.weight, rows, total),
    )
