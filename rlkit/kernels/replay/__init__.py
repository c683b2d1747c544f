"""Replay's kernels: a ring of rows, a sum tree, a screen for input, and what tiers need.

These names are for rlkit's storages. None is public, so there is no list of exports.
"""

from rlkit.kernels.replay.choice import ReplayKernels as ReplayKernels
from rlkit.kernels.replay.layout import Column as Column
from rlkit.kernels.replay.layout import Layout as Layout
from rlkit.kernels.replay.ring import Ring as Ring
from rlkit.kernels.replay.screen import Rule as Rule
from rlkit.kernels.replay.snapshot import SAVED_LINK as SAVED_LINK
from rlkit.kernels.replay.snapshot import Piece as Piece
from rlkit.kernels.replay.snapshot import load_masses as load_masses
from rlkit.kernels.replay.snapshot import load_ring as load_ring
from rlkit.kernels.replay.snapshot import save_masses as save_masses
from rlkit.kernels.replay.snapshot import save_ring as save_ring
from rlkit.kernels.replay.snapshot import saved_range as saved_range
from rlkit.kernels.replay.sum_tree import SumTree as SumTree
from rlkit.kernels.replay.tiers import Moments as Moments
