"""What surrounds a training run: its folder, checkpoints, metrics, callbacks and loggers."""

from rlkit.run.callbacks import Callback
from rlkit.run.folder import read_header
from rlkit.run.loggers.base import Logger
from rlkit.run.loggers.best import BestCheckpoint
from rlkit.run.loggers.several import Several
from rlkit.run.loggers.stopping import EarlyStopping
from rlkit.run.loggers.tensorboard import TensorBoardLogger
from rlkit.run.loggers.video import VideoLogger
from rlkit.run.loggers.wandb import WandbLogger
from rlkit.run.metrics_file import read_metrics

__all__ = [
    "BestCheckpoint",
    "Callback",
    "EarlyStopping",
    "Logger",
    "Several",
    "TensorBoardLogger",
    "VideoLogger",
    "WandbLogger",
    "read_header",
    "read_metrics",
]
