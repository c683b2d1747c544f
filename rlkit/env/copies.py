"""Independent copies of environments that the user made, for evaluation."""

import copy
from types import CellType, FunctionType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import vector

from rlkit.common.errors import ConfigError
from rlkit.env.layers import from_gymnasium, layers, name_of

_ONLY_WATCH = ("DictInfoToList", "HumanRendering", "RecordEpisodeStatistics", "RecordVideo")


def cannot_copy(name: str, reason: str) -> ConfigError:
    return ConfigError(f"{name} cannot be copied for evaluation: {reason}. Pass an eval_env.")


def copy_env(env: gym.Env) -> gym.Env:
    """A deep copy or, failing that, an env made from the same spec."""
    try:
        return _deep_copy(env)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
    if env.spec is None:
        raise cannot_copy(name_of(env), reason)
    try:
        made = gym.make(env.spec)
    except Exception as error:
        raise cannot_copy(name_of(env), f"{reason}, and from its spec: {error}") from error
    if made.unwrapped is env.unwrapped:
        raise cannot_copy(name_of(env), "its id always gives the same object")
    return made


def copy_sub_env(env: VectorEnv) -> gym.Env:
    """A single env that behaves as one of `env`'s does, seen through its vector wrappers."""
    *around, core = layers(env)
    if type(core) is SyncVectorEnv:
        single = copy_env(core.envs[0])
    elif type(core) is AsyncVectorEnv:
        single = core.env_fns[0]()
    elif core.spec is not None and core.spec.entry_point is not None:
        vector_only = ("num_envs", "vectorization_mode", "vector_kwargs")
        kwargs = {key: value for key, value in core.spec.kwargs.items() if key not in vector_only}
        try:
            single = gym.make(core.spec.id, **kwargs)
        except Exception as error:
            raise cannot_copy(name_of(env), f"no single env can be made ({error})") from error
    else:
        raise cannot_copy(name_of(env), "it is a vector env with no single form")
    for wrapper in reversed(around):
        single = _wrap_alike(single, wrapper)
    return single


def _deep_copy(env: gym.Env) -> gym.Env:
    twin = copy.deepcopy(env)
    if twin.unwrapped is env.unwrapped:
        raise TypeError("its deep copy is the same object")
    twins = {id(old): new for old, new in zip(layers(env), layers(twin), strict=True)}
    for layer in twins.values():
        for name, value in list(vars(layer).items()):
            if isinstance(value, FunctionType) and value.__closure__:
                setattr(layer, name, _rebound(value, twins))
    return twin


def _rebound(function: FunctionType, twins: dict[int, Any]) -> FunctionType:
    """`deepcopy` shares functions, so a wrapper's lambda would go on reading the original env."""
    cells = tuple(
        CellType(twins[id(cell.cell_contents)]) if id(cell.cell_contents) in twins else cell
        for cell in function.__closure__ or ()
    )
    new = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    new.__kwdefaults__ = function.__kwdefaults__
    return new


def _wrap_alike(env: gym.Env, wrapper: Any) -> gym.Env:
    """Gives a single env the effect of a vector wrapper. Running statistics are frozen."""
    if from_gymnasium(wrapper):
        if type(wrapper).__name__ in _ONLY_WATCH:
            return env
        space = wrapper.single_observation_space
        if isinstance(wrapper, vector.VectorizeTransformObservation):
            return wrappers.TransformObservation(env, wrapper.wrapper.func, space)
        if isinstance(wrapper, vector.VectorizeTransformAction):
            return wrappers.TransformAction(env, wrapper.wrapper.func, wrapper.single_action_space)
        if isinstance(wrapper, vector.VectorizeTransformReward):
            return wrappers.TransformReward(env, wrapper.wrapper.func)
        if isinstance(wrapper, vector.NormalizeObservation):
            mean, std = wrapper.obs_rms.mean.copy(), np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
            return wrappers.TransformObservation(
                env, lambda obs: ((obs - mean) / std).astype(space.dtype), space
            )
        if isinstance(wrapper, vector.NormalizeReward):
            scale = float(np.sqrt(wrapper.return_rms.var + wrapper.epsilon))
            return wrappers.TransformReward(env, lambda reward: float(reward) / scale)
    env.close()
    reason = f"the vector wrapper {type(wrapper).__name__} has no form for a single env"
    raise cannot_copy(name_of(wrapper), reason)
