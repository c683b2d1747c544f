"""What a clause is given: the target, and the means to make it anew, alone or in an agent."""

import copy
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import gymnasium as gym
from torch import nn

from rlkit.agent import Agent, load
from rlkit.common.errors import ConfigError
from rlkit.common.module import Module
from rlkit.common.network import seeded
from rlkit.common.options import Count, NonNegative, check_value
from rlkit.common.slots import SLOTS
from rlkit.plugin import registry
from rlkit.plugin.specs import module_to_json
from rlkit.testing import fitting
from rlkit.testing.generators import globals_seeded
from rlkit.testing.report import BreachError

_STEPS = 38  # enough for several updates of every kind, and not the end of a rollout
_TEXT_STEPS = 10


@dataclass(frozen=True)
class Fit:
    """An agent and an env that take the target."""

    agent: type[Agent]
    env: Any
    small: dict[str, Any]


class Subject:
    """`target` is the class, function or instance, and `options` are those given with its name."""

    def __init__(self, kind: str, target: Any, how: Mapping[str, Any]) -> None:
        self.kind, self.arguments = kind, dict(how)
        self.options = dict(target) if isinstance(target, Mapping) else {}
        if isinstance(target, Mapping) and "name" not in target:
            raise ConfigError(f"The {kind} {target!r} needs a name, one of {registry.names(kind)}.")
        self.given = self.options.pop("name", target)
        self.name = _name_of(self.given)
        if isinstance(self.given, str) and kind != "env":  # an env may be any id
            registry.entry(kind, self.given)
        self.env, self._agent = self.arguments.pop("env", None), self.arguments.pop("agent", None)
        self.export = check_value("export", self.arguments.pop("export", {}), dict[str, Any])
        self.opener = self.arguments.pop("load", None) if kind == "exporter" else None
        self.tolerance = check_value("tolerance", self.arguments.pop("tolerance", 0.0), NonNegative)
        self._steps = check_value("steps", self.arguments.pop("steps", None), Count | None)
        self._spaces = [self.arguments.pop(f"{x}_space", None) for x in ("observation", "action")]
        self._refuse_contradictions()
        self.setting = ""
        self._fit: Fit | None = None
        self._open = ExitStack()

    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory(prefix="rlkit-contract-")
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    @contextmanager
    def tidily(self) -> Iterator[None]:
        """Closes what a clause opens, and undoes what it does to the global generators."""
        with globals_seeded(0), self._open:
            yield

    @property
    def target(self) -> Any:
        return registry.get(self.kind, self.given) if isinstance(self.given, str) else self.given

    @property
    def steps(self) -> int:
        """How long each run is."""
        return self._steps or (_TEXT_STEPS if self.for_text else _STEPS)

    @property
    def for_text(self) -> bool:
        own = self.kind in ("agent", *SLOTS) and getattr(self.target, "for_text", False)
        return bool(own or self.arguments.get("backbone"))

    def path(self, name: str) -> Path:
        """A new path in an empty temporary folder."""
        return Path(tempfile.mkdtemp(dir=self._folder.name)) / name

    def closing(self, thing: Any) -> Any:
        """Closes `thing` when the clause ends."""
        self._open.callback(thing.close)
        return thing

    def make(self) -> Any:
        """A new, unbuilt module. An instance that was given is never used itself."""
        target = self.target
        if isinstance(target, Module):
            return copy.deepcopy(target).fresh() if _holds_layers(target) else target.fresh()
        if isinstance(target, nn.Module):
            return copy.deepcopy(target)
        if not callable(target):
            raise ConfigError(f"{target!r:.80} is no {self.kind}. Give a name, class or instance.")
        with seeded(0):  # a plain torch module draws its weights now
            return target(**self.options)

    def agent(self) -> Any:
        """A new, small agent that has the target in it, or is the target."""
        return self._build(self.fit())

    def control(self) -> Any:
        """The same agent, with its default in the target's slot."""
        return self._build(self.fit(), with_target=False)

    def module(self) -> Any:
        """The target, built as an agent builds it."""
        return self.agent()._assembly.modules[self.kind]

    def load(self, path: Path) -> Any:
        """Opens a checkpoint, giving it again only what has no name."""
        fit, model = self.fit(), self.agent()
        unnamed = {
            slot: getattr(model, slot)
            for slot, module in model._assembly.modules.items()
            if module_to_json(module)["name"] is None
        }
        again: dict[str, Any] = {slot: _unbuilt(module) for slot, module in unnamed.items()}
        if registry.find("agent", fit.agent) is None:
            again["agent"] = fit.agent
        if not isinstance(fit.env, str):
            given = self._arguments()
            again |= {key: given[key] for key in ("env_kwargs", "wrappers") if key in given}
            again["env"] = fit.env
        return self.closing(load(path, device=model.device, **again))

    def fit(self) -> Fit:
        """The first agent and env that take the target."""
        if self._fit is not None:
            return self._fit
        refusals: list[str] = []
        for cls in self._agents():
            for env in self._envs():
                fit: Fit | None = Fit(cls, env, fitting.small_options(cls, self.for_text))
                while fit:
                    try:
                        agent = self._build(fit)
                    except ConfigError as error:
                        fewer = fitting.without_refused(fit.small, error)
                        fit = Fit(cls, env, fewer) if len(fewer) < len(fit.small) else None
                        refusals += [] if fit else [str(error)]
                    else:
                        envs = agent._envs
                        self.setting = f"with {cls.__name__} on {envs.obs} → {envs.action}"
                        self._fit = fit
                        return fit
        raise self._misfit(list(dict.fromkeys(refusals)))

    def _build(self, fit: Fit, with_target: bool = True) -> Any:
        arguments = {**fit.small, **self._arguments()}
        arguments |= {slot: _unbuilt(arguments[slot]) for slot in SLOTS if slot in arguments}
        if self.kind in SLOTS and with_target:
            arguments[self.kind] = self.make()
        if self.kind == "logger" or arguments.get("logger"):
            arguments["run_dir"] = self.path("run")
        return self.closing(fit.agent(fit.env, **arguments))

    def _arguments(self) -> dict[str, Any]:
        """What the author has asked of the agent."""
        if self.kind == "env" and self.options:
            kwargs = {**self.options, **self.arguments.get("env_kwargs", {})}
            return {**self.arguments, "env_kwargs": kwargs}
        if self.kind != "agent":
            return self.arguments
        if isinstance(agent := self.target, Agent):
            own = {name: getattr(agent.options, name) for name in agent._explicit}
            own |= {slot: getattr(agent, slot) for slot in agent.slots}
            own |= {"seed": agent.seed, "pretraining": agent.pretraining}
            return {**own, "num_envs": agent.num_envs, **self.arguments}
        return {**self.options, **self.arguments}

    def _agents(self) -> Iterable[type[Agent]]:
        given = self.target if self.kind == "agent" else self._agent
        if given is None:
            module = self.make() if self.kind in SLOTS else None
            is_plain = isinstance(module, nn.Module) and not isinstance(module, Module)
            if module is None or (is_plain and self.kind == "encoder"):
                return fitting.agents_for(self.kind, None)
            return fitting.agents_for(self.kind, type(module))
        cls = registry.get("agent", given) if isinstance(given, str) else given
        cls = type(cls) if isinstance(cls, Agent) and self.kind == "agent" else cls
        if not (isinstance(cls, type) and issubclass(cls, Agent)):
            raise ConfigError(f"{given!r:.80} is neither a subclass of Agent nor the name of one.")
        return [cls]

    def _envs(self) -> list[Any]:
        if self.kind == "env":
            is_instance = isinstance(self.given, gym.Env)
            return [partial(copy.deepcopy, self.given) if is_instance else self.given]
        if self.env is not None:
            return [self.env]
        if self.for_text:
            if self.kind != "backbone" and not self._arguments().get("backbone"):
                raise BreachError(
                    f"{self.name} is for text tasks, and no backbone was given.",
                    "Give a small one: backbone={'name': 'local', 'model': FOLDER}.",
                )
            from rlkit.testing.text_env import Colors

            return [Colors]
        if isinstance(agent := self.target, Agent) and self._spaces == [None, None]:
            return fitting.random_envs(agent.observation_space, agent.action_space)
        return fitting.random_envs(*self._spaces)

    def _misfit(self, refusals: list[str]) -> BreachError:
        if not refusals:
            return BreachError(
                f"No registered agent takes {self.name} as its {self.kind}.",
                "It does not derive from the base class of its kind. If it needs an agent of "
                "your own, give agent=.",
            )
        return BreachError(
            "\n".join(["Every agent and env that was tried is refused:", *refusals[:3]]),
            "The fault that the refusal names. If it needs particular spaces or options, give "
            "env=, observation_space=, action_space=, agent= or the agent's options.",
        )

    def _refuse_contradictions(self) -> None:
        has_spaces = any(space is not None for space in self._spaces)
        given = {"env": self.env is not None or has_spaces, "agent": self._agent is not None}
        if given.get(self.kind, self.kind in self.arguments):
            raise ConfigError(f"The target is the {self.kind}, so another cannot be given too.")
        if self.kind == "recipe" and (has_spaces or self._agent is not None):
            raise ConfigError("A recipe names its own agent and env. To pick a table, give env=.")
        if self.env is not None and has_spaces:
            raise ConfigError("env has spaces of its own. Give it or the spaces, but not both.")
        if self.env is not None and not (isinstance(self.env, str) or callable(self.env)):
            raise ConfigError(
                f"env is {self.env!r:.80}, but each clause needs new envs. Give an id, or a "
                "function that makes one."
            )


def _name_of(target: Any) -> str:
    if isinstance(target, str | Path):
        return str(target)
    return getattr(target, "__name__", type(target).__name__)


def _holds_layers(module: Module) -> bool:
    """Whether its options hold torch layers, which all that `fresh` makes would share."""
    return any(isinstance(value, nn.Module) for value in module.config.values())


def _unbuilt(module: Any) -> Any:
    if isinstance(module, Module):
        return module.fresh()
    return copy.deepcopy(module) if isinstance(module, nn.Module) else module
