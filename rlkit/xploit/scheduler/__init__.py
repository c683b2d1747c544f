"""Schedulers: which rollouts run when more are ready than there is room for."""

from rlkit.xploit.scheduler.bandwidth_aware import BandwidthAwareScheduler
from rlkit.xploit.scheduler.base import FifoScheduler, Key, Scheduler, Worth
from rlkit.xploit.scheduler.efficiency import BandwidthEfficiencyTracker, Efficiency

__all__ = [
    "BandwidthAwareScheduler",
    "BandwidthEfficiencyTracker",
    "Efficiency",
    "FifoScheduler",
    "Key",
    "Scheduler",
    "Worth",
]
