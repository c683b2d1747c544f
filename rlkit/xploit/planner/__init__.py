"""Planners: they give an agent memory, as a plan τ that its heads see beside the features."""

from rlkit.xploit.planner.base import Planner, Plans, State
from rlkit.xploit.planner.history import History
from rlkit.xploit.planner.latent import LatentPlanner
from rlkit.xploit.planner.recurrent import RecurrentPlanner

__all__ = ["History", "LatentPlanner", "Planner", "Plans", "RecurrentPlanner", "State"]
