"""What every logger is."""

from pathlib import Path
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.module import Module
from rlkit.run.callbacks import Callback
from rlkit.run.folder import LOGS


class Logger(Module, Callback):
    """A callback in a slot: it has a name and options, and is saved and resumed with the agent.

    Open files in `on_train_start`, as an agent may be loaded only to act. `close` is called when
    each `train` call ends, after an error too.
    """

    kind = "logger"

    def folder(self, agent: Any, name: str) -> Path:
        """The place for this logger's files in the run folder. It may not exist yet."""
        if agent.run_dir is None:
            raise ConfigError(
                f"{type(self).__name__} writes to the run folder, but this agent has none. Give "
                "run_dir or tag, or take it out with set(logger=None)."
            )
        return agent.run_dir / LOGS / name

    def listeners(self) -> list[Callback]:
        """What the training loop calls."""
        return [self]
