"""An agent's environments: those it trains on, and those it is evaluated on."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, fields
from typing import Any, cast

from rlkit.agent.core.options import AgentOptions
from rlkit.agent.core.placement import check_placement
from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec, space_from_json, space_to_json
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.options import Count, check_value
from rlkit.env import EnvSource, normalizers
from rlkit.env.goals import find_method
from rlkit.env.recipe import names_recipe, read, refuse_paths
from rlkit.env.repeats import RepeatingSource
from rlkit.env.suite import NumEnvs
from rlkit.rollout import AsyncCollector, Collector, Evaluation, evaluate
from rlkit.rollout.distributed.collector import RayCollector
from rlkit.rollout.distributed.fleet import Placement
from rlkit.rollout.pool import check_schedulable
from rlkit.rollout.streaming import StreamingCollector
from rlkit.xploit.scheduler import Scheduler

_FACTS = {"name": str, "num_envs": NumEnvs, "frame_stack": Count | None}


@dataclass
class _Lazy:
    """An env source that a checkpoint describes, made only if it is needed."""

    recipe: dict[str, Any] | None
    make: Callable[[], EnvSource]
    num_envs: int | None
    source: EnvSource | None = None

    @staticmethod
    def of(source: EnvSource) -> "_Lazy":
        return _Lazy(source.to_json(), lambda: source, source.num_envs, source)


class Envs:
    """Knows the spaces at once, and makes or starts environments only when they are used."""

    def __init__(self, train: _Lazy, test: _Lazy | None, facts: Mapping[str, Any]) -> None:
        self.name: str = facts["name"]
        self.num_envs: int = facts["num_envs"]
        self.frame_stack: int | None = facts["frame_stack"]
        self.normalizers: list[str] = list(facts["normalizers"])
        self.action_wrappers: list[str] = list(facts["action_wrappers"])
        self.obs = Codec(facts["observation_space"])
        self.action = ActionCodec(facts["action_space"])
        self._settings: dict[str, Any] = {}
        self._train, self._test = train, test
        self._collector: Collector | StreamingCollector | None = None
        self._placement: Placement | None = None  # on Ray
        self._scheduler: Scheduler | None = None
        self._repeats = 1  # training episodes from each start
        self._loading = False  # a saved agent may be given any env, to be evaluated on
        self._saved: Mapping[str, Any] | None = None
        for lazy in (train, test):
            if lazy and lazy.source:
                lazy.source.check_fit(self.obs, self.action)

    @staticmethod
    def make(env: Any, eval_env: Any, default_num_envs: int, num_envs: Any, **how: Any) -> "Envs":
        """`how` is `env_kwargs` and `wrappers`. They apply to an eval_env id or function too."""
        if eval_env is env and _is_object(env):
            raise ConfigError(
                "eval_env is the training env itself, and evaluating would break into its "
                "episodes. Pass a second env, or leave eval_env out."
            )
        source = EnvSource(env, num_envs=num_envs, default_num_envs=default_num_envs, **how)
        test = None if eval_env is None else _Lazy.of(_source(eval_env, None, how))
        envs = Envs(_Lazy.of(source), test, vars(source))
        of_test = test.source.normalizers if test and test.source else []
        normalizers.warn_of(source.name, source.normalizers + of_test)
        return envs

    @staticmethod
    def from_json(data: Mapping[str, Any], env: Any, eval_env: Any, **how: Any) -> "Envs":
        """The saved envs, except where the caller supplies some."""
        facts = {key: check_value(key, data[key], kind) for key, kind in _FACTS.items()}
        facts |= {key: space_from_json(data[key]) for key in ("observation_space", "action_space")}
        for key in ("normalizers", "action_wrappers"):
            facts[key] = check_value(key, data.get(key, []), tuple[str, ...])
        train = _restored("env", env, data["train"], facts["num_envs"], how)
        test = None
        if eval_env is not None or "eval" in data:
            test = _restored("eval_env", eval_env, data.get("eval"), data.get("eval_envs"), how)
        envs = Envs(train, test, facts)
        envs._loading = True
        return envs

    def is_named(self, env: Any) -> bool:
        """Whether `env` is the id of the training env, or of the task that its maker was given."""
        return names_recipe(env, self._train.recipe) or (isinstance(env, str) and env == self.name)

    def twin(self, eval_env: Any = None, num_envs: Any = None, **how: Any) -> "Envs":
        """The same envs for another agent. `env_kwargs` add to theirs, and `wrappers` replace."""
        train = _changed(self._train, self.num_envs if num_envs is None else num_envs, how)
        test = None if eval_env is None else _Lazy.of(_source(eval_env, None, how))
        if test is None and self._test:
            test = _Lazy.of(_changed(self._test, self._test.num_envs, how))
        return Envs(_Lazy.of(train), test, vars(train) | {"name": self.name})

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "num_envs": self.num_envs,
            "frame_stack": self.frame_stack,
            "observation_space": space_to_json(self.obs.space),
            "action_space": space_to_json(self.action.space),
            "normalizers": self.normalizers,
            "action_wrappers": self.action_wrappers,
            "train": self._train.recipe,
            **({"eval": self._test.recipe, "eval_envs": self._test.num_envs} if self._test else {}),
        }

    @property
    def evaluation_recipe(self) -> dict[str, Any] | None:
        return (self._test or self._train).recipe

    def configure(self, seed: int, options: AgentOptions) -> None:
        check_placement(options, trains=not self._loading)
        workers, timeout = options.num_workers, options.env_timeout
        self._settings = {"seed": seed, "num_workers": workers, "timeout": timeout}
        if options.num_actors:
            self._placement = Placement(*(getattr(options, f.name) for f in fields(Placement)))
        source = None if self._loading and self._placement else self._train.source
        if source and source.num_envs == self.num_envs:
            self.collector()  # starts nothing, but refuses workers that cannot be had

    def repeat_starts(self, times: int) -> None:
        """Before any step, has each training env play each start that many times in a row."""
        self._repeats, self._collector = times, None
        if self._train.source and not self._loading:
            self.collector()  # refuses envs that cannot

    def schedule(self, scheduler: Scheduler | None) -> None:
        """Collects asynchronously under `scheduler` from now on, or with None, in step."""
        if scheduler is self._scheduler:
            return
        if scheduler is not None and self._train.source and not self._loading:
            check_schedulable(self._train.source, self._settings["num_workers"])
        if scheduler is not None and isinstance(self._collector, AsyncCollector):
            self._collector.pause()
            self._collector.scheduler = scheduler
        elif self._collector:
            self._drop_collector(self._collector.state_dict())
        self._scheduler = scheduler

    def collector(self) -> Collector | StreamingCollector:
        if self._collector is None:
            source = self._open(self._train)
            if source.num_envs != self.num_envs:
                raise ConfigError(
                    f"This agent trains on {self.num_envs} envs, but was loaded with "
                    f"{source.num_envs}. To train it, load it with an id or a function as env."
                )
            if self._repeats > 1:
                source = RepeatingSource(source, self._repeats)
            collector: Collector | StreamingCollector
            if self._placement:
                collector = RayCollector(source, self._placement, self._scheduler, **self._settings)
            elif self._scheduler is None:
                collector = Collector(source, **self._settings)
            else:
                settings = {name: self._settings[name] for name in ("seed", "num_workers")}
                collector = AsyncCollector(source, self._scheduler, **settings)
            if self._saved is not None:
                collector.load_state_dict(self._saved)
            self._collector, self._saved = collector, None
        return self._collector

    def method(self, name: str) -> Callable[..., Any] | None:
        """A method of the training env, or None if it has none.

        Where a loaded agent has no env yet, this is a stand-in: ask again once it trains.
        """
        train = self._train
        if self._loading or not (train.source or train.recipe):
            return lambda *args: cast(Any, find_method(self._open(train), name))(*args)
        return find_method(self._open(train), name)

    def evaluate(
        self, act: Any, env: Any = None, how: Mapping[str, Any] | None = None, **options: Any
    ) -> Evaluation:
        """Plays on `env`, made with the `env_kwargs` and `wrappers` in `how`, or as usual."""
        how = how or {}
        if env is None and any(how.values()):
            raise ConfigError("env_kwargs and wrappers apply to an env given here. Pass env too.")
        if env is not None and (any(how.values()) or not names_recipe(env, self.evaluation_recipe)):
            with closing(EnvSource(env, **how)) as given:
                if _objects(given) & _objects(self._train.source):
                    raise ConfigError(
                        "env is the training env itself, and evaluating would break into its "
                        "episodes. Pass a second env, or leave env out to play on copies."
                    )
                given.check_fit(self.obs, self.action).scale_as(self._train.source)
                return evaluate(act, given, own=True, **options)
        source = self._open(self._test or self._train)
        if self._test:
            source.scale_as(self._train.source)
        return evaluate(act, source, own=self._test is not None, **options)

    def warn_of_export(self) -> None:
        if self.action_wrappers:
            warnings.warn(
                f"{self.name} is wrapped in {' and '.join(self.action_wrappers)}, which the "
                f"exported file lacks: its actions are in {self.action.space}, for that wrapper. "
                "Apply it where the file runs too. rlkit needs no wrapper to scale actions.",
                RlkitWarning,
                stacklevel=3,
            )
        if normalizers.OBSERVATION in self.normalizers:
            warnings.warn(
                f"{self.name} is wrapped in NormalizeObservation, whose statistics the exported "
                "file lacks, so it will act wrongly on raw observations. Train without the "
                "wrapper, with normalize_obs=True.",
                RlkitWarning,
                stacklevel=3,
            )

    def state_dict(self) -> Mapping[str, Any] | None:
        return self._collector.state_dict() if self._collector else self._saved

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        """With None, the next episodes start from the seed again."""
        self._drop_collector(state)
        self._loading = False

    def close(self) -> None:
        """Stops workers and closes rlkit's own envs. Training can go on where it was."""
        self.load_state_dict(self.state_dict())
        for lazy in (self._train, self._test):
            if lazy and lazy.source:
                lazy.source.close()

    def _drop_collector(self, state: Mapping[str, Any] | None) -> None:
        if self._collector:
            self._collector.close()
        self._collector, self._saved = None, state

    def _open(self, lazy: _Lazy) -> EnvSource:
        if lazy.source is None:
            lazy.source = lazy.make().check_fit(self.obs, self.action)
        return lazy.source


def _is_object(env: Any) -> bool:
    return isinstance(env, list) or (hasattr(env, "step") and not isinstance(env, type))


def _objects(source: EnvSource | None) -> set[int]:
    """The identities of the envs that the user gave ready-made."""
    if source is None or source.maker:
        return set()
    envs = source.borrow() if source.vector is None else [source.vector]
    return {id(env.unwrapped) for env in envs}


def _source(env: Any, num_envs: int | None, how: Mapping[str, Any]) -> EnvSource:
    return EnvSource(env) if _is_object(env) else EnvSource(env, num_envs=num_envs, **how)


def _changed(lazy: _Lazy, num_envs: int | None, how: Mapping[str, Any]) -> EnvSource:
    """Objects that the user supplied are shared, and other envs are made again."""
    source, saved = lazy.source, lazy.recipe
    if source and not how and (source.maker or num_envs == source.num_envs):
        return source.twin(num_envs)
    if saved is None:
        raise ConfigError("This agent's env was made by code, so it has to be given. Pass env too.")
    name, kwargs, wrappers = read(saved | {"wrappers": []} if "wrappers" in how else saved)
    given = how.get("env_kwargs") or {}
    if source is None:  # only a checkpoint has named them
        refuse_paths([{key: kwargs[key] for key in kwargs if key not in given}, wrappers])
    kwargs |= given
    wrappers = how.get("wrappers", wrappers)
    return EnvSource(name, num_envs=num_envs, env_kwargs=kwargs, wrappers=wrappers)


def _restored(role: str, given: Any, recipe: Any, num_envs: int | None, how: Any) -> _Lazy:
    """Naming the saved id again, perhaps as "module:Id", keeps its saved kwargs and wrappers."""
    if not any(how.values()) and names_recipe(given, recipe):
        given = None
    if given is not None:
        return _Lazy.of(_source(given, num_envs if role == "env" else None, how))

    def make() -> EnvSource:
        if recipe is None:
            raise ConfigError(
                f"This agent's {role} was made by code, which a checkpoint does not hold. "
                f"Pass it: rlkit.load(path, {role}=...)."
            )
        return EnvSource.from_json(recipe, num_envs=num_envs)

    return _Lazy(recipe, make, num_envs)
