"""Intrinsic rewards: a bonus for what is new, added to the environment's reward."""

from rlkit.xplore.reward.base import IntrinsicReward

__all__ = ["IntrinsicReward"]
