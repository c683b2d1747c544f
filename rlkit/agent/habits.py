"""Answers to habits from other libraries that would otherwise fail obscurely, or do nothing."""

from typing import Any, NoReturn

from rlkit.common.errors import ConfigError


class _NoSuchCallError(ConfigError, AttributeError):
    """An AttributeError too, so that `hasattr` says no."""


class CalledHere:
    """Stands for another library's method, and says what rlkit's is."""

    def __init__(self, ours: str) -> None:
        self.ours = ours

    def __set_name__(self, owner: type, name: str) -> None:
        self.theirs = name

    def __get__(self, agent: Any, owner: type) -> NoReturn:
        raise _NoSuchCallError(f"{owner.__name__} has no {self.theirs}(). Use {self.ours}.")


def check_assignment(options: Any, name: str) -> None:
    if name in vars(options):
        raise ConfigError(
            f"Assigning agent.{name} would have no effect. Give {name}= when the agent is made; "
            "lr and some others take a schedule, such as rlkit.Linear(1e-3, 0, steps=100_000)."
        )
