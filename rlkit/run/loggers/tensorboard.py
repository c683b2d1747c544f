"""The metrics as TensorBoard's scalars."""

from collections.abc import Mapping
from typing import Any

from rlkit.common.errors import require
from rlkit.common.module import Context
from rlkit.run.disk import disk_errors
from rlkit.run.loggers.base import Logger


class TensorBoardLogger(Logger):
    """Writes each row of metrics to `logs/tensorboard` in the run folder."""

    once = True

    def setup(self, context: Context) -> None:
        self._writer: Any = None

    def on_train_start(self, agent: Any) -> None:
        folder = self._folder = self.folder(agent, "tensorboard")
        writers = require("torch.utils.tensorboard", "tensorboard")
        with disk_errors(f"write to {folder}"):
            # Hides what a killed run logged after the checkpoint that this one goes on from.
            self._writer = writers.SummaryWriter(folder, purge_step=agent.steps + 1)

    def on_log(self, agent: Any, metrics: Mapping[str, float]) -> None:
        with disk_errors(f"write to {self._folder}"):
            for name, value in metrics.items():
                if name != "steps":
                    self._writer.add_scalar(name, value, agent.steps)
            self._writer.flush()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with disk_errors(f"write to {self._folder}"):
                writer.close()
