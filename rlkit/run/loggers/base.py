"""What every logger is."""

from pathlib import Path
from typing import Any, ClassVar

from rlkit.common.errors import ConfigError
from rlkit.common.internal import internal
from rlkit.common.module import Context, Module
from rlkit.run.callbacks import Callback
from rlkit.run.folder import LOGS


class Logger(Module, Callback):
    """A callback in a slot: it has a name and options, and is saved and resumed with the agent.

    Open files in `on_train_start`, as an agent may be loaded only to act. `close` is called when
    each `train` call ends, after an error too.
    """

    kind = "logger"
    once: ClassVar[bool] = False  # whether two of these would write over each other

    def folder(self, agent: Any, name: str) -> Path:
        """The place for this logger's files in the run folder. It may not exist yet."""
        return self.run_dir(agent) / LOGS / name

    def run_dir(self, agent: Any) -> Path:
        """The run folder, or a refusal if there is none."""
        if agent.run_dir is None:
            raise ConfigError(
                f"{type(self).__name__} writes to the run folder, but this agent has none. Give "
                "run_dir or tag, or take it out with set(logger=None)."
            )
        return agent.run_dir

    def need_evaluations(self, context: Context) -> None:
        """For `setup`: refuses an agent that makes no periodic evaluations."""
        if not context.options.get("eval_every", True):
            raise ConfigError(
                f"{type(self).__name__} acts on periodic evaluations, but this agent makes none. "
                "Give it eval_every."
            )

    def stop_reason(self) -> str | None:
        """Why this logger has ended the run for good, if it has."""
        return None

    def succeed(self, previous: "Logger") -> None:
        """Goes on from the logger of this class that a change of options has replaced."""
        if self.config == previous.config:
            self.load_state_dict(previous.state_dict())

    @internal
    def listeners(self) -> list[Callback]:
        """What the training loop calls."""
        return [self]
