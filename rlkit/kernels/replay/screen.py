"""The reference for the screen, a quick look that spares most input the codec's full checks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_LARGEST = np.finfo(np.float32).max


class Rule(NamedTuple):
    """What one argument should be. `choices` is an inclusive range, for integers that have one."""

    dtype: np.dtype
    shape: tuple[int, ...]
    choices: tuple[int, int] | None = None


class Screen:
    """Tells the arrays that are plainly fit to store from those that need a closer look."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules

    def doubts(self, values: Sequence[Any]) -> list[int]:
        """The positions of the values that it cannot vouch for.

        It vouches for contiguous arrays of the right shape and dtype (or float64 for float32)
        whose floats are finite as float32 and whose choices are int64 and in range.
        """
        pairs = enumerate(zip(values, self._rules, strict=True))
        return [at for at, (value, rule) in pairs if not _passes(value, rule)]


def _passes(value: Any, rule: Rule) -> bool:
    if not (isinstance(value, np.ndarray) and value.shape == rule.shape):
        return False
    if not (value.flags.c_contiguous and value.flags.aligned):
        return False
    if value.dtype != rule.dtype and not (value.dtype == np.float64 and rule.dtype == np.float32):
        return False
    if value.dtype.kind == "f":
        return value.itemsize in (4, 8) and bool((np.abs(value) <= _LARGEST).all())
    if rule.choices is None:
        return True
    low, high = rule.choices
    return value.dtype == np.int64 and bool(((value >= low) & (value <= high)).all())
