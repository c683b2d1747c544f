"""What can be learned about an environment by looking at it and its wrappers."""

from typing import Any

import gymnasium as gym
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from rlkit.common.errors import ConfigError

#: The most actions that are kept to replay one env.
REPLAY_LIMIT = 50_000
#: Keys of an env's metadata: how many frames its own observations stack, the options with which
#: evaluation resets it, and two changes to what is learned from that leave its scores alone.
FRAME_STACK = "frame_stack"
EVALUATION_OPTIONS = "evaluation_options"
CLIP_REWARD = "clip_reward_in_training"
EPISODIC_LIFE = "episodic_life_in_training"
#: The key of a step's info that `EPISODIC_LIFE` reads.
LIFE_LOST = "life_lost"

_SIMULATORS = ("gymnasium.envs.", "minigrid.")
KEEP_OBSERVATIONS = (
    gym.ActionWrapper,
    gym.RewardWrapper,
    gym.vector.VectorActionWrapper,
    gym.vector.VectorRewardWrapper,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.TimeLimit,
    wrappers.vector.DictInfoToList,
    wrappers.vector.NormalizeReward,
    wrappers.vector.RecordEpisodeStatistics,
)


class Adapter(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """A wrapper that rlkit adds. It keeps no state and changes no observation."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)


def layers(env: gym.Env | VectorEnv) -> list[Any]:
    """The wrappers of `env` from the outside in, then the environment itself.

    Adapters are left out, so that an episode saved without one resumes with one.
    """
    found: list[Any] = [env]
    while isinstance(found[-1], gym.Wrapper | VectorWrapper):
        found.append(found[-1].env)
    return [layer for layer in found if not isinstance(layer, Adapter)]


def from_gymnasium(thing: object) -> bool:
    """Whether its very class is Gymnasium's. A user's subclass may do anything."""
    return type(thing).__module__.startswith("gymnasium.")


def name_of(env: gym.Env | VectorEnv) -> str:
    core = env.unwrapped
    return type(core).__name__ if core.spec is None else core.spec.id


def is_replayable(env: gym.Env | VectorEnv) -> bool:
    """Whether this is a simulator, which repeats itself given the same generator and actions."""
    known = type(env.unwrapped).__module__.startswith(_SIMULATORS)
    return bool(env.metadata.get("replayable", known))


def frame_stack_of(stack: list[Any]) -> int | None:
    """How many frames an observation stacks, unless a wrapper further out may change them."""
    for layer in stack:
        if type(layer) is wrappers.FrameStackObservation:
            return int(layer.stack_size)
        if layer is stack[-1] and layer.metadata.get(FRAME_STACK, 1) > 1:
            return int(layer.metadata[FRAME_STACK])
        if not isinstance(layer, KEEP_OBSERVATIONS):
            break
    return None


def autoreset_mode_of(env: VectorEnv) -> AutoresetMode:
    """The mode that `env` declares. A wrong guess would corrupt every episode, so none is made."""
    core = env.unwrapped
    if isinstance(core, SyncVectorEnv | AsyncVectorEnv) and env.metadata is core.metadata:
        # Some Gymnasium versions share one metadata dict among all the envs of a class.
        return AutoresetMode(core.autoreset_mode)
    declared = env.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(declared)
    except ValueError:
        raise ConfigError(
            f"{name_of(env)} has {declared!r} for metadata['autoreset_mode'], so its resets cannot "
            "be told from its steps. Set that to gymnasium.vector.AutoresetMode.NEXT_STEP, "
            "SAME_STEP or DISABLED."
        ) from None


def action_wrappers_in(stack: list[Any]) -> list[str]:
    """The names of the layers that turn an action into another. Clipping does not count."""
    changing = gym.ActionWrapper, gym.vector.VectorActionWrapper
    names = (type(layer).__name__ for layer in stack if isinstance(layer, changing))
    return [name for name in names if name != "ClipAction"]
