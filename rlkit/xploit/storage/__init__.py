"""Storages: where an agent keeps its experience."""

from rlkit.xploit.storage.base import PlanFinder, Replay, Runs, Storage
from rlkit.xploit.storage.hindsight import HindsightReplay
from rlkit.xploit.storage.hot_cold import HotColdReplay
from rlkit.xploit.storage.prioritized import PrioritizedReplay
from rlkit.xploit.storage.rollout import RolloutStorage
from rlkit.xploit.storage.uniform import UniformReplay

__all__ = [
    "HindsightReplay",
    "HotColdReplay",
    "PlanFinder",
    "PrioritizedReplay",
    "Replay",
    "RolloutStorage",
    "Runs",
    "Storage",
    "UniformReplay",
]
