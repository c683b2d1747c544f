"""Reads an action mask from the `action_masks()` method that sb3-contrib's envs have."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym

from rlkit.common.errors import ConfigError
from rlkit.env.layers import Adapter, layers, name_of

MASK = "action_mask"
#: What else a mask gets called.
MASK_NAMES = {"mask", "action_masks", "actions_mask", "legal_actions", "valid_actions"}


def mask_method(stack: list[Any]) -> Callable[[], Any] | None:
    """The outermost `action_masks` method among an env's layers."""
    methods = (getattr(layer, "action_masks", None) for layer in stack)
    return next(filter(callable, methods), None)


class MaskFromMethod(Adapter):
    """Puts `action_masks()` into each info that has no mask. Single envs get it by themselves."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        method = mask_method(layers(env))
        if method is None:
            raise ConfigError(
                f"{name_of(env)} has no action_masks() method to read. Leave out MaskFromMethod."
            )
        self._method = method

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._with_mask(self.env.reset(seed=seed, options=options), 2)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if len(result) != 5 or not (result[2] or result[3]):
            return self._with_mask(result, 5)
        with suppress(Exception):  # sb3-contrib never asks after the end, so an env may not know
            return self._with_mask(result, 5)
        return result

    def _with_mask(self, result: Any, length: int) -> Any:
        """A result of another form passes, for the collector to refuse."""
        sound = isinstance(result, tuple) and len(result) == length and isinstance(result[-1], dict)
        if not sound or result[-1].get(MASK) is not None:
            return result
        return *result[:-1], {**result[-1], MASK: self._method()}
