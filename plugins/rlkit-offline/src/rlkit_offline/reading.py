"""A Minari data set's episodes as checked transitions."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from minari import EpisodeData

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec, Leaves
from rlkit.common.errors import DataError, RlkitWarning, SpaceError
from rlkit.common.transitions import Transitions
from rlkit_offline.catalog import open_dataset, reading

_REWARD = Codec(spaces.Box(-np.inf, np.inf, (), np.float32), "reward")
_TERMINATED, _TRUNCATED = (Codec(spaces.Discrete(2), name) for name in ("terminated", "truncated"))
_ROUNDING = 1e-5


def read_episodes(
    dataset: str, observation_space: spaces.Space, action_space: spaces.Space
) -> Iterator[Transitions]:
    """Each episode, for an agent with these spaces. One that just stops counts as truncated."""
    data = open_dataset(dataset)
    obs, action = Codec(observation_space), ActionCodec(action_space)
    _check_spaces(dataset, Codec(data.observation_space), obs, bounds=False)
    _check_spaces(dataset, Codec(data.action_space, "action"), action, bounds=True)
    steps, masked, excess = 0, set(), 0.0
    with reading(dataset):
        for episode in data.iterate_episodes():
            if not len(episode.rewards):
                continue
            try:
                rows = _transitions(episode, obs, action)
                masked.add(rows.mask is not None)
                if len(masked) > 1:
                    raise SpaceError("only some of the episodes so far have action masks.")
            except SpaceError as error:
                raise DataError(
                    f"In episode {episode.id} of the data set {dataset}, {error} Repair the data, "
                    "or make a data set without that episode."
                ) from error
            steps += len(rows)
            inside, beyond = _clipped(rows.action, action)
            excess = max(excess, beyond)
            yield replace(rows, action=inside)
    if not steps:
        raise DataError(f"The data set {dataset} is empty. Record some episodes, or give another.")
    if steps != data.total_steps:
        raise DataError(
            f"The data set {dataset} should have {data.total_steps:,} steps, but its episodes "
            f"have {steps:,}. It is damaged: record or download it again."
        )
    if excess > _ROUNDING:
        warnings.warn(
            f"The data set {dataset} has actions up to {excess:.3g} outside their bounds, where no "
            "policy can follow, so they are clipped. If its env did not clip them, fix the data.",
            RlkitWarning,
            stacklevel=1,
        )


def _check_spaces(dataset: str, theirs: Codec, ours: Codec, bounds: bool) -> None:
    """Leaves are matched by key, as Minari sorts a Dict's."""
    found = {leaf.key: leaf for leaf in theirs.leaves}
    if {key: leaf.layout for key, leaf in found.items()} != {x.key: x.layout for x in ours.leaves}:
        raise SpaceError(
            f"The data set {dataset} has {ours.name} {theirs}, but the env has {ours}. Use the env "
            "and wrappers that it was recorded with."
        )
    for leaf in ours.leaves if bounds else ():
        other = found[leaf.key]
        if not (np.allclose(other.low, leaf.low) and np.allclose(other.high, leaf.high)):
            raise SpaceError(
                f"The data set {dataset} has {leaf.key} from {other.low} to {other.high}, but the "
                f"env's is from {leaf.low} to {leaf.high}. Use the env that it was recorded with."
            )


def _transitions(episode: EpisodeData, obs: Codec, action: ActionCodec) -> Transitions:
    length = len(episode.rewards)
    seen = _checked(obs, episode.observations, length + 1)
    taken = _checked(action, episode.actions, length)
    (reward,) = _checked(_REWARD, episode.rewards, length)
    terminated = _checked(_TERMINATED, episode.terminations, length)[0] > 0
    truncated = _checked(_TRUNCATED, episode.truncations, length)[0] > 0
    if (early := (terminated | truncated)[:-1]).any():
        raise SpaceError(f"step {early.argmax()} ends the episode, but more steps follow.")
    truncated[-1] |= not terminated[-1]
    masks = _masks((episode.infos or {}).get("action_mask"), action, taken)
    return Transitions(
        obs=[leaf[:-1] for leaf in seen],
        action=taken,
        reward=reward,
        next_obs=[leaf[1:] for leaf in seen],
        terminated=terminated,
        truncated=truncated,
        env=np.zeros(length, np.int64),
        first=np.arange(length) == 0,
        mask=None if masks is None else masks[:-1],
        next_mask=None if masks is None else masks[1:],
    )


def _checked(codec: Codec, values: Any, rows: int) -> Leaves:
    leaves = codec.batch(values, rows)
    if fault := codec.find_fault(leaves):
        raise SpaceError(f"{fault[1]} (step {fault[0]}).")
    return leaves


def _clipped(taken: Leaves, action: ActionCodec) -> tuple[Leaves, float]:
    """The actions within their bounds, and the most that any was moved."""
    inside = [a.clip(leaf.low, leaf.high) for a, leaf in zip(taken, action.leaves, strict=True)]
    moves = (np.abs(a.astype(float) - b).max() for a, b in zip(taken, inside, strict=True))
    return inside, float(max(moves))


def _masks(given: Any, action: ActionCodec, taken: Leaves) -> np.ndarray | None:
    """One for each observation. An action that was taken is allowed, or its loss is infinite."""
    if given is None or not action.mask_width:
        return None
    chosen = action.encode(taken).astype(np.int64)
    flags = Codec(spaces.MultiBinary(action.mask_width), "infos['action_mask']")
    masks = _checked(flags, given, len(chosen) + 1)[0] > 0
    starts = np.cumsum([0, *action.mask_groups[:-1]])
    np.put_along_axis(masks[:-1], starts + chosen, True, axis=1)
    masks[action.without_choice(masks)] = True
    return masks
