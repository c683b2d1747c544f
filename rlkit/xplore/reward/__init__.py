"""Intrinsic rewards: a bonus for what is new, added to the environment's reward."""

from rlkit.xplore.reward.base import IntrinsicReward
from rlkit.xplore.reward.disagreement import Disagreement
from rlkit.xplore.reward.e3b import E3B
from rlkit.xplore.reward.girm import GIRM
from rlkit.xplore.reward.icm import ICM
from rlkit.xplore.reward.mixture import Mixture
from rlkit.xplore.reward.ngu import NGU
from rlkit.xplore.reward.pseudo_counts import PseudoCounts
from rlkit.xplore.reward.re3 import RE3
from rlkit.xplore.reward.revd import REVD
from rlkit.xplore.reward.ride import RIDE
from rlkit.xplore.reward.rise import RISE
from rlkit.xplore.reward.rnd import RND

__all__ = [
    "E3B",
    "GIRM",
    "ICM",
    "NGU",
    "RE3",
    "REVD",
    "RIDE",
    "RISE",
    "RND",
    "Disagreement",
    "IntrinsicReward",
    "Mixture",
    "PseudoCounts",
]
