"""One object for every way of giving an agent its environments."""

import copy
import inspect
import sys
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.internal import internal
from rlkit.common.options import check_value
from rlkit.env import recipe, remake
from rlkit.env.copies import cannot_copy, copy_env, copy_sub_env
from rlkit.env.layers import (
    action_wrappers_in,
    autoreset_mode_of,
    frame_stack_of,
    is_replayable,
    layers,
    name_of,
)
from rlkit.env.makers import Maker, adapted, check_env, find_creator
from rlkit.env.masks import mask_method
from rlkit.env.normalizers import freeze_statistics, normalized_alike, normalizers_in
from rlkit.env.opengl import choose_backend
from rlkit.env.pools import Pool, PoolEnv
from rlkit.env.suite import NumEnvs, SuiteEnvs
from rlkit.env.wrappers import Wrapping, parse_wrappers
from rlkit.plugin import registry


class EnvSource:
    """Where environments come from: an id, a maker's result, a function, Envs or a VectorEnv.

    Constructing one makes at most one env, to read its spaces, and resets or steps none.
    """

    name: str
    num_envs: int
    observation_space: gym.Space  # of one env
    action_space: gym.Space
    frame_stack: int | None
    replayable: bool
    normalizers: list[str]  # the names of Gymnasium's that wrap it
    action_wrappers: list[str]  # the names of those that change its actions
    has_mask_method: bool

    def __init__(
        self,
        env: Any,
        *,
        num_envs: int | None = None,
        default_num_envs: int = 1,
        env_kwargs: Mapping[str, Any] | None = None,
        wrappers: Any = (),
    ) -> None:
        #: Makes more envs. None if the user supplied objects, which rlkit never closes.
        self.maker: Maker | None = None
        #: A vector env that has to be stepped as a whole.
        self.vector: VectorEnv | None = None
        #: Makes a number of these envs as one native pool, where a suite has one.
        self.make_pool: Callable[[int], Pool] | None = None
        self._owner: VectorEnv | None = None  # the SyncVectorEnv that `_envs` came in
        self._envs: list[gym.Env] = []  # the user's, or made here and not yet taken
        self._taken: list[gym.Env] = []
        self._recipe: dict[str, Any] | None = None
        num_envs = check_value("num_envs", num_envs, NumEnvs | None)
        wrappings = parse_wrappers(wrappers)
        if not isinstance(env_kwargs, Mapping | None):
            raise ConfigError(f"env_kwargs must be a dict, but got {env_kwargs!r:.80}.")

        if isinstance(env, SuiteEnvs):
            self.num_envs = env.num_envs
            suite = registry.prefer("env", env.suite)
            self._use_maker(suite, env.combine(num_envs, env_kwargs or {}), wrappings)
            self.name = env.name
            return
        is_object = hasattr(env, "step") and not isinstance(env, type)
        if isinstance(env, str) or (callable(env) and not is_object):
            self.num_envs = num_envs or default_num_envs
            self._use_maker(env, dict(env_kwargs or {}), wrappings)
            return
        if isinstance(env, VectorEnv):
            self._use_vector(env, wrappings)
        else:
            self._use_objects(env if isinstance(env, list) and env else [env], wrappings)
        if env_kwargs or num_envs not in (None, self.num_envs):
            given = "env_kwargs" if env_kwargs else f"num_envs={num_envs}"
            raise ConfigError(
                f"{given} cannot take effect: {self.name} came as {self.num_envs} ready-made "
                "env(s). Pass an id, or a function that makes an env."
            )

    def to_json(self) -> dict[str, Any] | None:
        """How to make one of these envs again, or None if that takes code."""
        return copy.deepcopy(self._recipe)

    @classmethod
    def from_json(cls, data: Mapping[str, Any], *, num_envs: int | None) -> "EnvSource":
        """The inverse of `to_json`. It imports, calls and opens nothing of the file's choosing."""
        name, kwargs, wrappers = recipe.read(data)
        recipe.refuse_paths([kwargs, wrappers])
        return cls(name, num_envs=num_envs, env_kwargs=kwargs, wrappers=wrappers)

    @internal
    def twin(self, num_envs: int | None) -> "EnvSource":
        """A source of that many more such envs. Without a maker there are no more: it is this."""
        if self.maker is None:
            return self
        twin = EnvSource(self.maker, num_envs=num_envs)
        twin.name, twin._recipe = self.name, self.to_json()
        return twin

    def check_fit(self, obs: Codec, action: ActionCodec) -> "EnvSource":
        """Refuses envs in which a policy for these spaces cannot act."""
        own_obs, own_action = Codec(self.observation_space), ActionCodec(self.action_space)
        if not own_obs.same_layout(obs):
            raise SpaceError(f"{self.name} observes {own_obs}, but the agent needs {obs}.")
        if not own_action.same_layout(action) or own_action.space != action.space:
            raise SpaceError(
                f"{self.name} takes {own_action.space}, but the agent acts in {action.space}."
            )
        return self

    def fresh(self, render_mode: str | None = None) -> gym.Env:
        """A new env like these that shares nothing with them. The caller closes it."""
        in_use = self._taken + self._envs
        if render_mode and "mujoco" in sys.modules:
            choose_backend()
        if self.vector is not None:
            env = copy_sub_env(self.vector)
        elif self.maker is None:
            env = copy_env(self._envs[0])
        else:
            by_keyword = render_mode in self._render_modes and self._takes_render_mode
            env = self.maker(render_mode=render_mode) if by_keyword else self.maker()
            if any(env.unwrapped is other.unwrapped for other in in_use):
                raise cannot_copy(self.name, "its function returns the same env every time")
        freeze_statistics(env, layers(in_use[0]) if in_use else [])
        if render_mode not in (None, env.render_mode):
            if render_mode not in (modes := env.metadata.get("render_modes", ())):
                env.close()
                raise ConfigError(
                    f"{self.name} cannot render as {render_mode!r}: its metadata['render_modes'] "
                    f"is {list(modes)}."
                )
            env.unwrapped.render_mode = render_mode
        return env

    @internal
    def scale_as(self, trained: "EnvSource | None") -> None:
        """Gives envs that are made here the statistics of `trained`'s normalisers, frozen."""
        if self.maker is None or not (self.normalizers or (trained and trained.normalizers)):
            return
        stack = trained._layers_in_use() if trained else []
        self.close()  # nothing may remain of an earlier evaluation
        self._envs[:] = [normalized_alike(env, stack) for env in self.borrow()]
        for env in self._envs:
            freeze_statistics(env, stack)

    @internal
    def makers(self) -> list[Maker] | None:
        """What makes each env in another process, or None if that cannot be done faithfully."""
        if self.maker is not None:
            return [self.maker] * self.num_envs
        exact = self._recipe if self.replayable and not self.normalizers else None
        return remake.from_recipe(exact, self.num_envs) or remake.from_functions(
            self.vector or self._owner
        )

    def borrow(self) -> list[gym.Env]:
        """All `num_envs` single envs. They stay with this source, to be used again."""
        if self.maker is not None:
            self.maker.several(self.num_envs, self._envs)
        for index, env in enumerate(self._envs):
            check_spaces(env, index, self.observation_space, self.action_space)
        return list(self._envs)

    @internal
    def take(self) -> list[gym.Env]:
        """Like `borrow`, but envs that `maker` made become the caller's to close."""
        envs = self.borrow()
        if self.maker is not None:
            self._taken = envs
            self._envs.clear()
        return envs

    def close(self) -> None:
        """Closes the envs that were made here and not taken. More are made when needed."""
        if self.maker is not None:
            close_all(self._envs)

    def _layers_in_use(self) -> list[Any]:
        """Those of env 0, as far as they are in this process."""
        if self.vector is None:
            return [layer for env in (self._taken + self._envs)[:1] for layer in layers(env)]
        *around, core = layers(self.vector)
        return around + (layers(core.envs[0]) if isinstance(core, SyncVectorEnv) else [])

    def _use_maker(self, env: Any, kwargs: dict[str, Any], wrappers: tuple[Wrapping, ...]) -> None:
        if isinstance(env, str):
            self.maker = Maker(env, find_creator(env), kwargs, wrappers)
            self._recipe = recipe.describe(env, kwargs, wrappers)
        else:
            label = getattr(env, "__name__", type(env).__name__)
            self.maker = Maker(f"The function {label}", env, kwargs, wrappers)
        self._envs.append(self.maker())
        weakref.finalize(self, close_all, self._envs)
        self._inspect(self._envs[0])
        self._render_modes = tuple(self._envs[0].metadata.get("render_modes", ()))
        self._takes_render_mode = isinstance(env, str) and (
            env.rpartition(":")[2] in gym.registry
            or "render_mode" in inspect.signature(self.maker.create).parameters
        )
        if isinstance(env, str):
            self.name = env
            if type(probe := self._envs[0]) is PoolEnv:  # a wrapper needs single envs
                self.make_pool = probe.make_pool

    def _use_objects(self, envs: list[Any], wrappers: tuple[Wrapping, ...]) -> None:
        envs = list(map(adapted, envs))
        for env in envs:
            if isinstance(env, type) or (callable(env) and not hasattr(env, "step")):
                raise ConfigError(
                    f"A list must hold ready-made envs, but this one holds {env!r:.80}. Pass one "
                    f"function or class, with num_envs={len(envs)}, or call each."
                )
            check_env(env, "The env")
            for wrap in wrappers:
                env = wrap(env)
            self._envs.append(env)
        if len({id(env.unwrapped) for env in envs}) < len(envs):
            raise ConfigError(
                "The same env was given twice, and one env cannot play several episodes at once. "
                "Make a new env for each."
            )
        self.num_envs = len(envs)
        self._inspect(self._envs[0])
        first, *others = map(recipe.describe_instance, self.borrow())
        if first and all(other == first for other in others) and not recipe.any_altered(envs):
            self._recipe = first

    def _use_vector(self, env: VectorEnv, wrappers: tuple[Wrapping, ...]) -> None:
        if wrappers:
            raise ConfigError(
                f"wrappers apply to single envs, but {name_of(env)} is a vector env. Wrap its "
                "envs as they are made, or pass an id or a function."
            )
        if type(env) is SyncVectorEnv and env.observation_mode == "same":
            self._use_objects(list(env.envs), ())  # faster, and each env can be resumed
            self._owner = env  # some Gymnasium versions close the envs when this is collected
            return
        autoreset_mode_of(env)
        *around, core = layers(env)
        self.frame_stack, self.replayable, self.name = None, is_replayable(env), name_of(env)
        self._note(layers(env))
        if isinstance(core, SyncVectorEnv):
            self._inspect(core.envs[0], around)
        elif isinstance(core, AsyncVectorEnv):
            with core.env_fns[0]() as probe:
                self._inspect(probe, around)
        self.replayable = bool(env.metadata.get("replayable", self.replayable))
        self.vector, self.num_envs = env, env.num_envs
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space

    def _inspect(self, env: gym.Env, around: list[Any] | None = None) -> None:
        self.name = name_of(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        stack = [*(around or ()), *layers(env)]
        self.frame_stack, self.replayable = frame_stack_of(stack), is_replayable(env)
        self._note(stack)

    def _note(self, stack: list[Any]) -> None:
        self.normalizers = normalizers_in(stack)
        self.action_wrappers = action_wrappers_in(stack)
        self.has_mask_method = mask_method(stack) is not None


def check_spaces(env: gym.Env, index: int, observations: gym.Space, actions: gym.Space) -> None:
    """Refuses an env that differs from the first in more than its observations' bounds."""
    same = gym.spaces.utils.is_space_dtype_shape_equiv
    fits = env.observation_space == observations or same(env.observation_space, observations)
    if not fits or env.action_space != actions:
        raise ConfigError(
            f"Env {index} observes {env.observation_space} and takes {env.action_space}, but env 0 "
            f"observes {observations} and takes {actions}. Give all envs the same spaces."
        )


def close_all(envs: list[gym.Env]) -> None:
    """Closes and removes every env, even if closing one fails."""
    while envs:
        try:
            envs.pop().close()
        except BaseException:
            close_all(envs)
            raise
