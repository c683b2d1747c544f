"""What surrounds a training run: its folder, checkpoints, metrics, callbacks and loggers."""

from rlkit.run.callbacks import Callback
from rlkit.run.folder import read_metrics
from rlkit.run.loggers import (
    BestCheckpoint,
    EarlyStopping,
    Logger,
    Several,
    TensorBoardLogger,
    VideoLogger,
    WandbLogger,
)

__all__ = [
    "BestCheckpoint",
    "Callback",
    "EarlyStopping",
    "Logger",
    "Several",
    "TensorBoardLogger",
    "VideoLogger",
    "WandbLogger",
    "read_metrics",
]
