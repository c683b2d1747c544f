"""Chooses between replay's C++ kernels and their references."""

import importlib.util
import os
from collections.abc import Sequence
from functools import cache
from typing import cast

from rlkit.kernels.backend import native, why_not_native
from rlkit.kernels.replay.cold_files import ColdFiles
from rlkit.kernels.replay.layout import Layout
from rlkit.kernels.replay.ring import Ring
from rlkit.kernels.replay.screen import Rule, Screen
from rlkit.kernels.replay.sum_tree import SumTree
from rlkit.kernels.replay.tiers import mix, standardise, surprise


class ReplayKernels:
    """Makes the C++ objects if they are in use when this is made, or else their references."""

    def __init__(self) -> None:
        self.why_not_native = why_not_native()
        self.mix, self.standardise, self.surprise = mix, standardise, surprise
        if not self.why_not_native:
            self.mix = native.replay.mix  # type: ignore[assignment]
            self.standardise, self.surprise = native.replay.standardise, native.replay.surprise

    @property
    def why_no_native_files(self) -> str | None:
        if self.why_not_native or _load_zstd():
            return self.why_not_native
        return "no shared Zstandard library could be loaded"

    def cold_files(self, layout: Layout, segment_rows: int) -> ColdFiles:
        if self.why_no_native_files:
            return ColdFiles(layout, segment_rows)
        files = native.replay.ColdFiles(layout.obs, layout.before, layout.after, segment_rows)
        return cast(ColdFiles, files)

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


@cache
def _load_zstd() -> bool:
    """Gives the C++ the system's libzstd, or else the copy inside the zstandard package."""
    if not hasattr(native.replay, "load_zstd"):  # it is built only on POSIX systems
        return False
    bundled = importlib.util.find_spec("zstandard._cffi")
    names = ["libzstd.so.1", "libzstd.1.dylib", bundled and bundled.origin]
    return any(native.replay.load_zstd(os.fsencode(name)) for name in names if name)
