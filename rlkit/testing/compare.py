"""Finds where two nests of arrays, tensors and plain values differ."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from rlkit.testing.report import BreachError

CLOSE = 1e-4  # for two float32 computations of one function, as a share of the largest value


def snapshot(tree: Any, name: str = "") -> dict[str, Any]:
    """A copy of each leaf, by its path."""
    return dict(_leaves(tree, name))


def difference(expected: Any, found: Any, tolerance: float = 0.0) -> str | None:
    """The first difference in words, or None. Without a tolerance, all bits must be equal."""
    ours, theirs = snapshot(expected), snapshot(found)
    for path in {**ours, **theirs}:
        if path not in ours or path not in theirs:
            return f"{path or 'the value'} is {'missing' if path in ours else 'unexpected'}"
        if fault := _differs(ours[path], theirs[path], tolerance):
            return f"{path or 'the value'} {fault}"
    return None


def expect_same(expected: Any, found: Any, when: str, cause: str, tolerance: float = 0.0) -> None:
    if fault := difference(expected, found, tolerance):
        raise BreachError(f"{when}, {fault}.", cause)


def expect_array(
    value: Any, what: str, shape: tuple[int, ...], cause: str, dtype: Any = torch.float32
) -> None:
    """`value` is finite, and a tensor or a NumPy array, whichever `dtype` belongs to."""
    cls = torch.Tensor if isinstance(dtype, torch.dtype) else np.ndarray
    if not isinstance(value, cls):
        raise BreachError(f"{what} is a {type(value).__name__}, not a {cls.__name__}.", cause)
    if value.dtype != dtype or tuple(value.shape) != shape:
        wanted = dtype if cls is torch.Tensor else np.dtype(dtype)
        raise BreachError(
            f"{what} is {value.dtype} of shape {tuple(value.shape)}, "
            f"not {wanted} of shape {shape}.",
            cause,
        )
    if not np.isfinite(snapshot(value)[""]).all():
        raise BreachError(
            f"{what} is not finite.", "A division by zero, a log of 0 or an overflow."
        )


def _leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        tree = {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    if isinstance(tree, Mapping | list | tuple):
        for key, item in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _leaves(item, f"{path}.{key}".strip("."))
    elif isinstance(tree, torch.Tensor):
        yield path, tree.detach().cpu().resolve_conj().numpy().copy()
    elif isinstance(tree, np.ndarray | np.generic | float):
        yield path, np.array(tree)
    else:
        yield path, tree


def _differs(ours: Any, theirs: Any, tolerance: float) -> str | None:
    if not isinstance(ours, np.ndarray) and not isinstance(theirs, np.ndarray):
        return None if ours == theirs else f"is {theirs!r:.80}, not {ours!r:.80}"
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape:
        return f"has shape {theirs.shape}, not {ours.shape}"
    if ours.dtype.kind in "fc" and theirs.dtype.kind in "fc":
        margin = tolerance * np.abs(ours[np.isfinite(ours)]).max(initial=1)
        wrong = ~np.isclose(theirs, ours, rtol=0, atol=margin, equal_nan=True)
    else:
        wrong = np.asarray(ours != theirs)
    if not wrong.any():
        return None
    place = tuple(int(i) for i in np.argwhere(wrong)[0])
    where = f" at {list(place)}" if place else ""
    return f"is {theirs[place]!s:.80}{where}, not {ours[place]!s:.80}"
