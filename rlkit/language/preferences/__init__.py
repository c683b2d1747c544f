"""Agents that learn from preferences between episodes, and never from the env's reward."""

from rlkit.language.preferences.rlaif import RLAIF
from rlkit.language.preferences.rlhf import RLHF

__all__ = ["RLAIF", "RLHF"]
