"""What surrounds a training run: its folder, checkpoints, metrics, callbacks and loggers."""

from rlkit.run.callbacks import Callback
from rlkit.run.folder import read_metrics
from rlkit.run.loggers import Logger, Several, TensorBoardLogger

__all__ = ["Callback", "Logger", "Several", "TensorBoardLogger", "read_metrics"]
