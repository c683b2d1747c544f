"""Loggers: modules that hear of a run's events, and send them somewhere."""

from rlkit.run.loggers.base import Logger
from rlkit.run.loggers.best import BestCheckpoint
from rlkit.run.loggers.several import Several
from rlkit.run.loggers.stopping import EarlyStopping
from rlkit.run.loggers.tensorboard import TensorBoardLogger
from rlkit.run.loggers.video import VideoLogger
from rlkit.run.loggers.wandb import WandbLogger

__all__ = [
    "BestCheckpoint",
    "EarlyStopping",
    "Logger",
    "Several",
    "TensorBoardLogger",
    "VideoLogger",
    "WandbLogger",
]
