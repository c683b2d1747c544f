"""Hooks into the training loop."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rlkit.common.errors import ConfigError, suggest


class Callback:
    """Override the events you need. Returning False from one ends `train` after the current step.

    A plain function of the agent can stand for a callback that has only `on_step`.
    """

    def on_train_start(self, agent: Any) -> bool | None:
        """At the start of each `train` call."""

    def on_transitions(self, agent: Any, transitions: Any) -> bool | None:
        """With the `Transitions` of each step, before the agent learns from them."""

    def on_step(self, agent: Any) -> bool | None:
        """After each step of all the environments, and any learning that it brought."""

    def on_episode(self, agent: Any, episode: Any) -> bool | None:
        """After a training episode, which has `.env`, `.total_reward`, `.length` and `.success`."""

    def on_eval(self, agent: Any, result: Any) -> bool | None:
        """After each periodic evaluation."""

    def on_log(self, agent: Any, metrics: Mapping[str, float]) -> bool | None:
        """With each row of metrics."""

    def on_train_end(self, agent: Any, metrics: Mapping[str, float]) -> bool | None:
        """When a `train` call ends without an error."""


_EVENTS = [name for name in vars(Callback) if name.startswith("on_")]


class Callbacks:
    """The handlers of each event, and whether one has asked to stop."""

    def __init__(
        self,
        given: Callback | Callable | Iterable[Callback | Callable] | None,
        loggers: Iterable[Callback] = (),
    ) -> None:
        self.handlers: dict[str, list[Callable]] = {event: [] for event in _EVENTS}
        self.stop = False
        own = given if isinstance(given, Iterable) else [given] if given else []
        for logger in loggers:
            self._add(logger)
        for callback in own:
            if getattr(callback, "kind", None) == "logger":
                raise ConfigError(f"{callback!r} goes in a slot. Use agent.set(logger=...).")
            self._add(callback)

    def fire(self, event: str, *args: Any) -> None:
        for handler in self.handlers[event]:
            verdict = handler(*args)
            if verdict is False or (getattr(verdict, "dtype", None) == "bool" and not verdict):
                self.stop = True

    def _add(self, callback: Any) -> None:
        if isinstance(callback, Callback):
            for name in dir(callback):
                if (
                    name.lstrip("_").startswith("on_")
                    and name not in _EVENTS
                    and _idle(callback, name)
                ):
                    raise ConfigError(
                        f"{type(callback).__name__}.{name} would never be called. "
                        f"{suggest(name, _EVENTS)}"
                    )
            for event, handlers in self.handlers.items():
                handler = getattr(callback, event)
                if getattr(handler, "__func__", None) is not getattr(Callback, event):
                    handlers.append(handler)
        elif _takes_one_argument(callback):
            self.handlers["on_step"].append(callback)
        else:
            raise ConfigError(
                "A callback must be an instance of rlkit.Callback, or a function that takes the "
                f"agent, but got {callback!r}."
            )


def _idle(callback: Callback, name: str) -> bool:
    """A private `_on_step` is a helper if the callback has any event, and a mistake if not."""
    own = (getattr(type(callback), event) is not getattr(Callback, event) for event in _EVENTS)
    return not name.startswith("_") or not any(own)


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # a built-in without a signature
        pass
    return not isinstance(function, type)
