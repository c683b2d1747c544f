"""What the `make_*_env` functions share.

A suite registers a function under the kind "env". It takes JSON options, which may come from a
checkpoint, and makes one env. The suite's maker returns `suite_envs(...)` for that name.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import wraps
from typing import Annotated, Any, Literal, NoReturn

import gymnasium as gym

from rlkit.common.devices import check_device
from rlkit.common.errors import ConfigError
from rlkit.common.internal import internal
from rlkit.common.options import Natural, Range, check_options, check_value
from rlkit.common.seeding import derive_seed
from rlkit.env.makers import Maker, find_creator
from rlkit.plugin import registry

RenderMode = Literal["rgb_array"] | None
NumEnvs = Annotated[int, Range(1, 2**16)]

_SIDE = 84


@dataclass(frozen=True, eq=False)
class SuiteEnvs:
    """Stands for `num_envs` environments, as an id does. The spaces are those of one."""

    name: str
    suite: str
    options: Mapping[str, Any]
    num_envs: int
    observation_space: gym.Space = field(repr=False)
    action_space: gym.Space = field(repr=False)

    def __call__(self, **more: Any) -> gym.Env:
        """One new Gymnasium env, to step by hand."""
        create = find_creator(registry.prefer("env", self.suite))
        return Maker(self.name, create, self.options, ())(**more)

    @property
    def reset(self) -> NoReturn:
        raise AttributeError(f"This describes {self.name}. Call it to get an env: env().reset().")

    def close(self) -> None:
        """For programs that close their envs. This holds none: an agent closes its own."""

    @internal
    def combine(self, num_envs: int | None, env_kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The options with an agent's `env_kwargs`, unless the agent contradicts the maker."""
        ours, theirs = {**self.options, "num_envs": self.num_envs}, dict(env_kwargs)
        if num_envs is not None:
            theirs["num_envs"] = num_envs
        for key, value in theirs.items():
            if key in ours and ours[key] != value:
                maker = "make_env" if self.suite == "gymnasium" else f"make_{self.suite}_env"
                raise ConfigError(
                    f"{self.name} was made with {key}={ours[key]!r}, but the agent has "
                    f"{key}={value!r}. Give it to {maker}."
                )
        return {**self.options, **env_kwargs}


def suite_envs(
    suite: str, name: str, /, *, num_envs: int, device: Any, asynchronous: bool, **options: Any
) -> SuiteEnvs:
    """Checks the arguments that all makers take, and the suite's `options` by making one env."""
    num_envs = check_value("num_envs", num_envs, NumEnvs)
    if check_value("asynchronous", asynchronous, bool):
        raise ConfigError(
            "asynchronous=True cannot take effect, because the agent starts the processes that "
            "step its envs. Leave it out, and give the agent num_workers."
        )
    if device != "auto":  # it only has to exist: the agent moves arrays to its own
        check_device(device)
    create = find_creator(registry.prefer("env", suite))
    with closing(Maker(name, create, options, ())()) as env:
        return SuiteEnvs(name, suite, options, num_envs, env.observation_space, env.action_space)


def checked(create: Callable[..., gym.Env]) -> Callable[..., gym.Env]:
    """Checks a suite's options against the annotations of its function."""

    @wraps(create)
    def create_checked(*env_id: str, **options: Any) -> gym.Env:
        owner = env_id[0] if env_id else options.get("env_id", "The env")
        return create(*env_id, **check_options(str(owner), create, options))

    return create_checked


def full_id(suite: str, env_id: str) -> str:
    """The id as "suite/task", whichever way it was given."""
    return f"{suite}/{check_value('env_id', env_id, str).removeprefix(f'{suite}/')}"


def picture_size(
    from_pixels: bool, height: int | None, width: int | None
) -> tuple[int, int] | None:
    """The height and width of a camera's pictures, or None for an env that observes its state."""
    if not from_pixels and (height or width):
        raise ConfigError("height and width cannot take effect with from_pixels=False.")
    return (height or _SIDE, width or _SIDE) if from_pixels else None


def stacked(env: gym.Env, frames: int) -> gym.Env:
    return gym.wrappers.FrameStackObservation(env, frames) if frames > 1 else env


def with_seed(env: gym.Env, seed: int) -> gym.Env:
    """Mixes a maker's seed into each that `reset` gets. With 0, the episodes are the env's own."""
    seed = check_value("seed", seed, Natural)
    return _Reseeded(env, seed) if seed else env


class _Reseeded(gym.Wrapper, gym.utils.RecordConstructorArgs):
    def __init__(self, env: gym.Env, seed: int) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, seed=seed)
        gym.Wrapper.__init__(self, env)
        self._seed = seed

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        mixed = None if seed is None else derive_seed(seed, "maker", self._seed)
        return self.env.reset(seed=mixed, options=options)
