"""Checks what a caller gives."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from rlkit.common.dialogue import TEXTS
from rlkit.common.errors import ConfigError, SpaceError

Ids: TypeAlias = Sequence[int] | np.ndarray | Tensor


def as_ids(name: str, ids: Any) -> np.ndarray:
    try:
        array = np.asarray(ids.cpu() if isinstance(ids, Tensor) else ids)
    except ValueError:  # ragged
        array = np.zeros(0)
    if array.ndim != 1 or not len(array) or array.dtype.kind not in "iu":
        raise ConfigError(f"{name} must be one or more token ids, but is {ids!r:.80}.")
    return array.astype(np.int64, copy=False)


def known_ids(name: str, ids: Any, vocabulary: int) -> np.ndarray:
    array = as_ids(name, ids)
    if array.view(np.uint64).max() >= vocabulary:
        raise ConfigError(
            f"{name} has the id {array[array.view(np.uint64).argmax()]}, but the model's are 0 to "
            f"{vocabulary - 1}. Use the backbone's own tokenizer."
        )
    return array.copy()


def known_candidates(candidates: Sequence[Ids], vocabulary: int) -> tuple[tuple[int, ...], ...]:
    def checked(ids: Any) -> tuple[int, ...]:
        plain = type(ids) in (list, tuple) and len(ids)
        if plain and all(type(token) is int and 0 <= token < vocabulary for token in ids):
            return tuple(ids)
        return tuple(known_ids("A candidate", ids, vocabulary).tolist())

    return tuple(map(checked, candidates))


def each_plan(plans: Tensor | None, count: int, width: int) -> Sequence[Tensor | None]:
    if plans is None:
        return [None] * count
    shape = tuple(getattr(plans, "shape", ()))
    if not torch.is_tensor(plans) or len(shape) != 3 or shape[::2] != (count, width):
        raise ConfigError(
            f"plans must be a tensor of shape ({count}, tokens, {width}), but got a "
            f"{type(plans).__name__} of shape {shape}."
        )
    return plans.unbind() if shape[1] else [None] * count


def batch_of(plan: Tensor | None) -> Tensor | None:
    """A copy of one plan, which its owner may go on changing, as a batch without gradient."""
    if plan is not None and not (torch.is_tensor(plan) and plan.ndim == 2):
        raise ConfigError(f"plan must be a tensor of shape (tokens, width), but is {plan!r:.80}.")
    return None if plan is None else plan.detach().clone()[None]


def need_dialogue(env: gym.Env) -> None:
    space = getattr(env, "observation_space", None)
    if not isinstance(space, gym.spaces.Dict) or set(TEXTS) - set(space):
        raise SpaceError(f"{env!r:.80} is not one env of a text task. Give a TextEnv.")


def one_each(name: str, values: Sequence[Any], count: int) -> None:
    if len(values) != count:
        raise ConfigError(
            f"There are {count} contexts but {len(values)} {name}. Give one for each."
        )
