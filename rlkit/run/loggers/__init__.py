"""Loggers: modules that hear of a run's events, and send them somewhere."""

from rlkit.run.loggers.base import Logger
from rlkit.run.loggers.several import Several
from rlkit.run.loggers.tensorboard import TensorBoardLogger

__all__ = ["Logger", "Several", "TensorBoardLogger"]
