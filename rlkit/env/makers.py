"""Turns an id or a function into environments, and checks what comes out."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from rlkit.common.errors import ConfigError, MissingExtraError, RlkitError, suggest
from rlkit.env.wrappers import Wrapping
from rlkit.plugin import registry
from rlkit.plugin.builtin import TEXT_IDS
from rlkit.plugin.entry import Entry

#: Suites that register their ids when imported: the start of an id, its module and its package.
SUITES = {
    "ALE/": ("ale_py", "rlkit-core[atari]"),
    "BabyAI-": ("minigrid", "rlkit-core[minigrid]"),
    "MiniGrid-": ("minigrid", "rlkit-core[minigrid]"),
    "bullet/": ("pybullet_envs_gymnasium", "rlkit-core[bullet]"),
    "dm_control/": ("shimmy", "shimmy[dm-control]"),
}
#: Ids of those suites that show it in the middle.
_MARKS = {"NoFrameskip-": "ALE/", "BulletEnv-": "bullet/"}
#: The packages whose plain ids are made by a suite's function, and that function's name.
_ADAPTED = {"ale_py.": "atari", "minigrid.": "minigrid", "pybullet_envs_gymnasium.": "bullet"}
#: The suites whose ids are "suite/task".
_NAMESPACES = ("bullet", "dmc", "envpool", "procgen", "robosuite", "text")
#: Each "module:Class" that the user has named. Like a registered id, a checkpoint may then name it.
NAMED_CLASSES: set[str] = set()


@dataclass(frozen=True)
class Maker:
    """Makes one wrapped environment a call. It can be pickled for a worker process."""

    name: str
    create: Callable[..., Any]
    kwargs: Mapping[str, Any]
    wrappers: tuple[Wrapping, ...]

    def __call__(self, **more: Any) -> gym.Env:
        kwargs = {**self.kwargs, **more}
        try:
            env = adapted(self.create(**kwargs))
        except RlkitError:
            raise
        except (ImportError, gym.error.DependencyNotInstalled) as error:
            raise MissingExtraError(f"{self.name} needs a missing package: {error}") from error
        except Exception as error:
            given = f" with env_kwargs {kwargs!r:.200}" if kwargs else ""
            failed = (
                "could not make an env" if self.name.startswith("The ") else "could not be made"
            )
            raise ConfigError(
                f"{self.name} {failed}{given}. {type(error).__name__}: {error}"
            ) from error
        check_env(env, f"The result of {self.name.replace('The function', 'the function')}")
        for wrap in self.wrappers:
            env = wrap(env)
        return env

    def several(self, count: int, made: list[gym.Env]) -> list[gym.Env]:
        """Adds to `made` until it holds `count` separate environments."""
        while len(made) < count:
            env = self()
            if any(env.unwrapped is other.unwrapped for other in made):
                raise ConfigError(
                    f"{self.name} returned the same env twice, and one env cannot play several "
                    "episodes at once. Make a new env in each call, or use num_envs=1."
                )
            made.append(env)
        return made


def adapted(env: Any) -> Any:
    """Another package's env as a Gymnasium env, if a suite named as that package takes it."""
    if isinstance(env, gym.Env | VectorEnv):
        return env
    for package in dict.fromkeys(cls.__module__.partition(".")[0] for cls in type(env).__mro__):
        if registry.matches("env", package):
            create = registry.get("env", package)
            if "foreign_env" in inspect.signature(create).parameters:
                return create(foreign_env=env)
    return env


def check_env(env: Any, what: str) -> None:
    """Refuses anything but a single environment with Gymnasium's API."""
    if isinstance(env, VectorEnv):
        raise ConfigError(f"{what} is a vector env. Pass the vector env itself as the env.")
    if hasattr(env, "env_method") and not isinstance(env, gym.Env):
        raise ConfigError(
            f"{what} is a {type(env).__name__}, one of Stable-Baselines3's vector envs. Pass the "
            "id, class or function that makes one env, with num_envs=."
        )
    if isinstance(env, type) or not (isinstance(env, gym.Env) or hasattr(env, "step")):
        raise ConfigError(
            f"{what} is {env!r:.80}, which is not an environment. Pass a Gymnasium id, an Env, "
            "a VectorEnv, or a function that returns an Env."
        )
    if not isinstance(env, gym.Env) or not _takes_seed(env.unwrapped.reset):
        raise ConfigError(
            f"{what} is a {type(env).__name__}, which does not have Gymnasium's API. Derive it "
            "from gymnasium.Env with reset(*, seed, options), or convert an old Gym env with "
            "the shimmy package."
        )
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise ConfigError(f"{what} has no {name} from gymnasium.spaces. Set one in __init__.")


def find_creator(name: str) -> Callable[..., Any]:
    """The function of env_kwargs that an id or a registered name stands for."""
    if entry := registered(name):
        head, slash, task = name.partition("/")
        if slash and "env_id" not in inspect.signature(entry.load()).parameters:
            raise ConfigError(f"The env {head} has no tasks, so {task!r} means nothing to it.")
        return partial(entry.load(), env_id=f"{entry.name}/{task}") if slash else entry.load()
    module, _, env_id = name.rpartition(":")
    if module:
        advice = f"Install it, or put it on the Python path.{registry.absences()}"
        if module.endswith(".py"):
            advice = (
                f"Name the module, and not its file: {Path(module).stem}:{env_id}, with its folder "
                "on the Python path."
            )
        _import(module, name, advice)
    if own := name_class(name):
        return own
    if suite := find_suite(env_id):
        return partial(registry.get("env", f"rlkit:{suite}"), env_id)
    return partial(gym.make, portable(require_spec(env_id)))


def name_class(name: str) -> type[gym.Env] | None:
    """The env class in "module:Class", once that module is imported. An id comes first."""
    module, _, own = name.rpartition(":")
    found = None if own in gym.registry else getattr(sys.modules.get(module), own, None)
    if not (isinstance(found, type) and issubclass(found, gym.Env)):
        return None
    NAMED_CLASSES.add(name)
    return found


def registered(name: str) -> Entry | None:
    """The entry of a name in rlkit's registry, or of a plugin's suite in "suite/task"."""
    head, slash, _ = name.partition("/")
    if name in gym.registry or (slash and head in (*_NAMESPACES, "ALE")):
        return None
    found = registry.matches("env", head)
    if not found or (slash and all(entry.plugin == "rlkit" for entry in found)):
        return None
    return registry.entry("env", head)


def find_suite(env_id: str) -> str | None:
    """The registered name of the suite whose function makes this id, if one does."""
    namespace, slash, _ = env_id.partition("/")
    if slash and namespace in _NAMESPACES and env_id not in gym.registry:
        return namespace
    spec = find_spec(env_id)
    entry = spec.entry_point if spec and isinstance(spec.entry_point, str) else ""
    return next((suite for package, suite in _ADAPTED.items() if entry.startswith(package)), None)


def require_spec(env_id: str) -> EnvSpec:
    spec = find_spec(env_id)
    if spec is None:
        nearest = suggest(env_id, [*gym.registry, *registry.names("env"), *TEXT_IDS])
        advice = nearest or "If a package registers it, write 'package:Id'."
        raise ConfigError(f"There is no env called {env_id!r:.80}. {advice}{registry.absences()}")
    return spec


def find_spec(env_id: str) -> EnvSpec | None:
    """The spec of an id. The only modules that this may import are those of `SUITES`."""
    if env_id not in gym.registry:
        suite = next((start for mark, start in _MARKS.items() if mark in env_id), env_id)
        for start in filter(suite.startswith, SUITES):
            import_suite(start, env_id)
    return gym.registry.get(env_id)


def import_suite(start: str, env_id: str) -> None:
    """Imports the package of the ids that begin with `start`, or says how to install it."""
    module, package = SUITES[start]
    _import(module, env_id, f"Run: pip install '{package}'")


def portable(spec: EnvSpec) -> EnvSpec:
    """A spec that means the same in a process with another `__main__`."""
    scripts = "__main__:", "__mp_main__:"
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith(scripts):
        creator: Any = load_env_creator(spec.entry_point)
        return replace(spec, entry_point=creator)
    return spec


def _import(module: str, name: str, advice: str) -> None:
    try:
        importlib.import_module(module)
    except (ImportError, TypeError) as error:
        raise MissingExtraError(
            f"The env {name!r} needs {module}, which cannot be imported ({error}). {advice}"
        ) from error


def _takes_seed(reset: Callable[..., Any]) -> bool:
    parameters = inspect.signature(reset).parameters.values()
    return any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in parameters)
