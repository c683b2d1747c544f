"""What surrounds a training run: its folder, checkpoints, metrics and callbacks."""

from rlkit.run.callbacks import Callback
from rlkit.run.folder import read_metrics

__all__ = ["Callback", "read_metrics"]
