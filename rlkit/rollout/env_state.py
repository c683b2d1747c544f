"""Reads and writes the state of one layer of an environment: a wrapper, or the env inside."""

import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

from rlkit.common.errors import CheckpointError
from rlkit.env.layers import REPLAY_LIMIT as REPLAY_LIMIT
from rlkit.env.layers import from_gymnasium, layers
from rlkit.rollout.plain import from_plain, to_plain

TOO_LONG = f"replay would take more than {REPLAY_LIMIT:,} steps"
DIVERGED = "replaying its actions gave another observation"
UNKNOWN = (
    "it is not known to be a simulator, so its actions are not replayed. To resume it exactly, "
    "give it state_dict and load_state_dict, or set metadata['replayable'] = True"
)

# Where Gymnasium's classes keep state: that which outlasts a reset, and that which does not.
_LASTING = {
    "MaxAndSkipObservation": ("_obs_buffer",),
    "NormalizeObservation": ("obs_rms",),
    "NormalizeReward": ("return_rms", "discounted_reward"),
}
_EPISODIC = {
    "AtariPreprocessing": ("lives", "game_over", "obs_buffer"),
    "CartPoleVectorEnv": ("state", "steps", "prev_done"),
    "DelayObservation": ("observation_queue",),
    "FrameStackObservation": ("obs_queue",),
    "RecordEpisodeStatistics": ("episode_returns", "episode_lengths"),
    "StickyAction": ("last_action", "is_sticky_actions", "num_repeats", "repeats_taken"),
    "TimeAwareObservation": ("timesteps",),
    "TimeLimit": ("_elapsed_steps",),
}
# What a reset or a step moves in Gymnasium's classes, but a change of settings does not.
_PROGRESS = {
    "AsyncVectorEnv": "observations",
    "CartPoleVectorEnv": "state",
    "RecordEpisodeStatistics": "episode_lengths",
    "TimeLimit": "_elapsed_steps",
}


def has_state_dict(layer: Any) -> bool:
    return hasattr(layer, "state_dict") and hasattr(layer, "load_state_dict")


def outlasts_reset(layer: Any) -> bool:
    """Whether a wrapper has state that can be saved, and that a reset may leave as it is."""
    return has_state_dict(layer) or (from_gymnasium(layer) and type(layer).__name__ in _LASTING)


def get_state(layer: Any) -> Any:
    if not has_state_dict(layer):
        return to_plain([getattr(layer, name) for name in _attributes(layer)])
    try:
        state = layer.state_dict()
    except Exception as error:
        raise CheckpointError(
            f"{type(layer).__name__}.state_dict() raised {type(error).__name__}: {error}"
        ) from error
    try:
        return to_plain(state)
    except TypeError as error:
        raise CheckpointError(
            f"{type(layer).__name__}.state_dict() holds {error}, which cannot be saved without "
            "pickle. Return numbers, text, NumPy arrays, and containers of those."
        ) from None


def set_state(layer: Any, state: Any) -> None:
    if has_state_dict(layer):
        layer.load_state_dict(from_plain(state))
        return
    for name, value in zip(_attributes(layer), from_plain(state), strict=True):
        setattr(layer, name, value)


def get_generator(env: Any) -> Any:
    """The state of `env.np_random`, which `to_plain` can take."""
    generator = env.np_random
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.bit_generator.state


def set_generator(env: Any, state: Any) -> None:
    generator = env.np_random
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def fingerprint(wrapper: Any) -> int:
    """A checksum of the data in a wrapper whose state cannot be saved; 0 for any other."""
    if from_gymnasium(wrapper) or has_state_dict(wrapper):
        return 0
    checksum = 0
    for _, value in sorted(vars(wrapper).items()):
        if isinstance(value, np.random.Generator):
            value = value.bit_generator.state
        try:
            checksum = _checksum(to_plain(value), checksum)
        except (TypeError, RecursionError):  # the wrapped env, a space, a function
            continue
    return checksum


def progress(env: Any) -> int:
    """A checksum of the generators and step counts that an env and its wrappers show."""
    checksum, stack = 0, layers(env)
    if isinstance(stack[-1], SyncVectorEnv):
        stack += [layer for single in stack[-1].envs for layer in layers(single)]
    for layer in stack:
        name = _PROGRESS.get(type(layer).__name__, "step_count")  # as MiniGrid calls it
        seeded = vars(layer).get("_np_random") is not None
        for value in vars(layer).get(name), get_generator(layer) if seeded else None:
            with suppress(TypeError):
                checksum = _checksum(to_plain(value), checksum)
    return checksum


def renew_world(env: Any) -> None:
    """Gives a Box2D env a new world, as LunarLander does for itself on each reset.

    The others keep theirs, and the order in which it finds contacts depends on all earlier
    episodes, so that the same generator and actions would not give the same episode.
    """
    env._destroy()
    env.world = type(env.world)(gravity=tuple(env.world.gravity))


def keeps_world(env: Any) -> bool:
    return from_gymnasium(env) and type(env).__name__ in ("BipedalWalker", "CarRacing")


def _attributes(layer: Any) -> list[str]:
    kind = type(layer).__name__ if from_gymnasium(layer) else ""
    names = _LASTING.get(kind) or _EPISODIC.get(kind, ())
    return [name for name in names if hasattr(layer, name)]


def _checksum(plain: Any, checksum: int) -> int:
    if isinstance(plain, dict | list):
        for item in plain.values() if isinstance(plain, dict) else plain:
            checksum = _checksum(item, checksum)
        return checksum
    data = plain.tobytes() if isinstance(plain, np.ndarray) else repr(plain).encode()
    return zlib.crc32(data, checksum)
