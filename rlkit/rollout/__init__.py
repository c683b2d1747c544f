"""Everything that steps environments. Importing this loads no torch."""

from rlkit.rollout.asynchronous import AsyncCollector
from rlkit.rollout.collector import Collector
from rlkit.rollout.evaluation import Evaluation, evaluate
from rlkit.rollout.stepper import Episode

__all__ = ["AsyncCollector", "Collector", "Episode", "Evaluation", "evaluate"]
