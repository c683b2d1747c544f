"""The base of everything that goes in an agent's slot."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium import spaces

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.internal import internal
from rlkit.common.options import Count, Natural, check_options, check_value
from rlkit.common.schedules import Schedule, value_at

__all__ = ["Clock", "Context", "Module"]

_EXPECTATIONS = ("observation_space", "action_space", "device")


@dataclass
class Clock:
    """An agent's counters, which its modules read for their schedules."""

    steps: int = 0
    updates: int = 0


@dataclass(frozen=True)
class Context:
    """What a module is built against."""

    obs: Codec
    action: ActionCodec
    num_envs: int = 1
    seed: int = 0
    device: str = "cpu"
    clock: Clock | None = None  # None without an agent
    feature_dim: int = 0  # for a planner or a policy: the width of its input features
    deep_features: bool = False  # for a policy: whether those come from an encoder that is `deep`
    head_dim: int = 0  # for a policy: the width of the distribution's input
    head_is_hidden: bool = False  # and whether that is a hidden layer, with its activation
    frame_stack: int | None = None  # the length of the env's frame stack, if it has one
    # For a replay: the dtype and shape of each of `Transitions.extras` that it must keep, and how
    # many of the newest rows an on-policy agent's policy can still learn from.
    extras: Mapping[str, tuple[np.dtype, tuple[int, ...]]] = field(default_factory=dict)
    fresh_rows: int | None = None
    # Finds a method of the env, such as `compute_reward`, or gives None. It may make an env.
    env_method: Callable[[str], Callable[..., Any] | None] = lambda name: None
    backbone: Any = None  # on a text task, the agent's language model
    copy_encoder: Callable[[], Any] | None = None  # for a policy: makes a copy of the encoder
    options: Mapping[str, Any] = field(default_factory=dict)  # the agent's
    explicit: frozenset[str] = frozenset()  # those of `options` that the user gave

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a copied network, such as a target, belongs to the same agent


class Module:
    """A swappable part of an agent.

    A subclass takes only its own options in `__init__`, and makes whatever depends on the spaces in
    `setup`. The options are checked against their annotations and recorded in `config`. Every
    module also accepts `observation_space=`, `action_space=` and `device=`, which are checked
    against the agent's.
    """

    kind: ClassVar[str]
    for_text: ClassVar[bool] = False  # whether it works on a text task's words, and not on numbers
    config: dict[str, Any]
    context: Context
    rng: np.random.Generator
    inherited: dict[str, Any]
    _expected: dict[str, Any]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _recording(cls.__init__)  # type: ignore[method-assign]

    def setup(self, context: Context) -> None:
        """Makes the module's state from nothing, or raises ConfigError if it cannot fit."""

    def build(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        num_envs: int = 1,
        seed: int = 0,
    ) -> Self:
        """Builds the module for use without an agent."""
        num_envs, seed = (
            check_value("num_envs", num_envs, Count),
            check_value("seed", seed, Natural),
        )
        return self.bind(
            Context(Codec(observation_space), ActionCodec(action_space), num_envs, seed)
        )

    def bind(self, context: Context) -> Self:
        """Builds the module against `context`, dropping any state that it had."""
        self.check_expectations(context)
        before = dict(vars(self))
        self.context, self.rng, self.inherited = context, np.random.default_rng(context.seed), {}
        try:
            self.setup(context)
        except BaseException as error:
            too_large = self.summary() if _is_about_size(error) else None
            vars(self).clear()
            vars(self).update(before)
            if too_large:
                raise ConfigError(
                    f"{too_large:.600} does not fit in memory, or in its numbers. Make it smaller."
                ) from error
            raise
        return self

    @property
    def built(self) -> bool:
        return "context" in vars(self)

    def inherit(self, name: str, default: Any) -> Any:
        """For an option that the agent has too: the module's if given, or else the agent's."""
        own, agents = self.config.get(name), self.context.options.get(name, default)
        if own is not None and name in self.context.explicit and own != agents:
            raise ConfigError(
                f"{type(self).__name__} has {name}={own}, but the agent has {name}={agents}. "
                "Give it in one place."
            )
        self.inherited[name] = agents if own is None else own
        return self.inherited[name]

    def now(self, value: float | Schedule) -> float:
        """An option's value at the agent's step count, or at step 0 without an agent."""
        clock = self.context.clock
        return value_at(value, clock.steps if clock else 0)

    def fresh(self) -> Self:
        """An unbuilt module with the same options."""
        return type(self)(**self.config, **self._expected)

    @internal
    def check_expectations(self, context: Context) -> None:
        """Holds the spaces and device that the constructor was given against `context`."""
        name = type(self).__name__
        for option, codec in (("observation_space", context.obs), ("action_space", context.action)):
            space = self._expected.get(option)
            if space is not None and not _fits(space, codec):
                raise SpaceError(
                    f"{name} was given {option}={space}, but the agent's is {codec.space}. "
                    "Leave it out: the agent supplies it."
                )
        device = str(self._expected.get("device") or "auto")
        if device != "auto" and device.split(":")[0] != context.device.split(":")[0]:
            raise ConfigError(
                f"{name} was given device={device!r}, but the agent is on {context.device!r}. "
                "Leave it out: the agent supplies it."
            )

    def state_dict(self) -> dict[str, Any]:
        """Everything needed to go on: dicts and lists of plain values and arrays."""
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]

    def metrics(self) -> dict[str, float]:
        """Figures for the run's log. Reading them must change nothing."""
        return {}

    def native_pieces(self) -> dict[str, str | None]:
        """For each piece that has a kernel: None if it runs natively, or else why not."""
        return {}

    def close(self) -> None:
        """Releases files and threads."""

    def summary(self) -> str:
        """The class, with the options in effect."""
        options = {**self.config, **vars(self).get("inherited", {})}
        given = ", ".join(f"{k}={v!r}" for k, v in options.items() if v is not None)
        return f"{type(self).__name__}({given})"

    def __repr__(self) -> str:
        return self.summary()


def _is_about_size(error: BaseException) -> bool:
    """Torch and NumPy report a size that cannot be had under several types."""
    if isinstance(error, MemoryError | OverflowError):
        return True
    is_theirs = type(error) in (RuntimeError, TypeError, ValueError)
    return is_theirs and bool(re.search("allocate|[Oo]verflow|too big|Maximum allowed", str(error)))


def _fits(space: spaces.Space, codec: Codec) -> bool:
    """Whether `space` is the codec's, or that space batched, as a vector env reports it."""
    given = Codec(space, codec.name)
    return given.same_layout(codec) or (
        len(given.leaves) == len(codec.leaves)
        and all(
            a.path == b.path and a.shape and a.shape[1:] == b.shape and (a.high == b.high).all()
            for a, b in zip(given.leaves, codec.leaves, strict=True)
        )
    )


def _recording(init: Callable[..., None]) -> Callable[..., None]:
    """Wraps a constructor so that it checks its options and records them in `config`."""
    signature = inspect.signature(init)

    @functools.wraps(init)
    def wrapper(self: Module, *args: Any, **kwargs: Any) -> None:
        if "config" in vars(self):  # a subclass is calling super().__init__
            init(self, *args, **kwargs)
            return
        owner = type(self).__name__
        expected = {
            name: kwargs.pop(name)
            for name in _EXPECTATIONS
            if name in kwargs and name not in signature.parameters
        }
        kwargs = check_options(owner, init, kwargs)
        try:
            bound = signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise ConfigError(f"{owner} cannot be made: {error}.") from None
        positional = dict(zip(list(signature.parameters)[1:], args, strict=False))
        given = {**check_options(owner, init, positional), **kwargs}
        defaults = {
            name: parameter.default
            for name, parameter in signature.parameters.items()
            if parameter.default is not parameter.empty
        }
        vars(self).update(config={**defaults, **given}, _expected=expected)
        bound.arguments.update({name: given[name] for name in given if name in bound.arguments})
        init(*bound.args, **bound.kwargs)
        if hasattr(type(self), "register_module") and "_modules" not in vars(self):
            raise ConfigError(f"{owner} is a torch module, so it must call super().__init__().")

    return wrapper


@_recording
def _no_options(self: Module) -> None:
    super(Module, self).__init__()


Module.__init__ = _no_options  # type: ignore[method-assign]
