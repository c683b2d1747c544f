"""Several loggers as one."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.internal import internal
from rlkit.common.module import Context
from rlkit.plugin.specs import bind_members, make_members
from rlkit.run.callbacks import Callback
from rlkit.run.loggers.base import Logger


class Several(Logger):
    """Tells `members` of each event, in order. Each is a logger, a name, or a dict with a name."""

    def __init__(self, members: Sequence[Logger | str | Mapping[str, Any]]) -> None:
        self.members = make_members("Several", Logger, members)
        kinds = [type(member) for member in members_of(self) if member.once]
        if twice := [cls.__name__ for cls in kinds if kinds.count(cls) > 1]:
            raise ConfigError(f"Two of {twice[0]} would write over each other. Keep one.")
        self.config["members"] = tuple(member.fresh() for member in self.members)

    def setup(self, context: Context) -> None:
        self.members = bind_members(self.members, context)

    @internal
    def listeners(self) -> list[Callback]:
        return [listener for member in self.members for listener in member.listeners()]

    def stop_reason(self) -> str | None:
        return next(filter(None, (member.stop_reason() for member in self.members)), None)

    def metrics(self) -> dict[str, float]:
        return {name: x for member in self.members for name, x in member.metrics().items()}

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "members": [m.state_dict() for m in self.members]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        for member, saved in zip(self.members, state["members"], strict=True):
            member.load_state_dict(saved)

    def close(self) -> None:
        with ExitStack() as stack:
            for member in self.members:
                stack.callback(member.close)


def members_of(logger: Logger | None) -> list[Logger]:
    """The single loggers in it, at any depth."""
    if isinstance(logger, Several):
        return [inner for member in logger.members for inner in members_of(member)]
    return [] if logger is None else [logger]
