"""Replay's kernels: a ring of rows, a sum tree, and a screen for input."""

from collections.abc import Sequence
from typing import cast

from rlkit.kernels.backend import native, why_not_native
from rlkit.kernels.replay.layout import Column, Layout
from rlkit.kernels.replay.ring import Ring
from rlkit.kernels.replay.screen import Rule, Screen
from rlkit.kernels.replay.snapshot import load_masses, load_ring, save_masses, save_ring
from rlkit.kernels.replay.sum_tree import SumTree

__all__ = [
    "Column",
    "Layout",
    "ReplayKernels",
    "Ring",
    "Rule",
    "Screen",
    "SumTree",
    "load_masses",
    "load_ring",
    "save_masses",
    "save_ring",
]


class ReplayKernels:
    """Makes the C++ objects if they are in use when this is made, or else their references."""

    def __init__(self) -> None:
        self.why_not_native = why_not_native()

    def ring(self, layout: Layout, capacity: int, resident: int) -> Ring:
        if self.why_not_native:
            return Ring(layout, capacity, resident)
        ring = native.replay.Ring(layout.obs, layout.before, layout.after, capacity, resident)
        return cast(Ring, ring)

    def sum_tree(self, capacity: int, start: int = 0) -> SumTree:
        if self.why_not_native:
            return SumTree(capacity, start)
        return cast(SumTree, native.replay.SumTree(capacity, start))

    def screen(self, rules: Sequence[Rule]) -> Screen:
        return Screen(rules) if self.why_not_native else cast(Screen, native.replay.Screen(rules))
