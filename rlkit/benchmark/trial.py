"""One run of a benchmark: trained, or resumed, and then scored."""

import copy
import inspect
import re
import shutil
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import rlkit
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.nodes import nodes
from rlkit.common.secrecy import HIDDEN, is_secret, without_secrets
from rlkit.common.seeding import derive_seed
from rlkit.common.slots import SLOTS
from rlkit.config.environment import NamedEnv
from rlkit.config.settings import leaves
from rlkit.evaluation import Run
from rlkit.evaluation.readers.run_folders import read_run_folder
from rlkit.plugin import registry
from rlkit.run.folder import RunFolder
from rlkit.run.manifest import MANIFEST

if TYPE_CHECKING:
    from rlkit.agent import Agent

Metric = Literal["return", "success_rate"]
OBJECT = "$object"  # stands in a record for what only the user's script has, or a secret


@dataclass(frozen=True)
class Trial:
    method: str
    task: str
    seed: int
    agent: Any  # a name or a class
    env: Any  # an id or a function
    arguments: dict[str, Any]
    steps: int
    episodes: int
    stochastic: bool
    metric: Metric
    recipe: str | None  # in words

    @property
    def key(self) -> tuple[str, str, int | str]:
        return self.method, self.task, self.seed

    def record(self) -> dict[str, Any]:
        """As plain data, without secrets. Two trials with one record are the same experiment."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return own | {name: recorded(own[name]) for name in ("agent", "env", "arguments")}

    def unfinished(self) -> Run:
        given = {"agent": self.agent, "steps": self.steps, **self.arguments}
        config = {".".join(k).removesuffix(f".{OBJECT}"): v for k, v in leaves(recorded(given))}
        return Run(*self.key, status="unfinished", config=config)

    def build(self, folder: Path | None) -> "Agent":
        cls = registry.get("agent", self.agent) if isinstance(self.agent, str) else self.agent
        self._named_env().allow_local_modules()
        arguments = self.arguments | self._own_modules()
        return cls(self.env, seed=self.seed, run_dir=folder if self.steps else None, **arguments)

    def run(self, folder: Path) -> Run:
        """Goes on from the checkpoint in `folder`, if there is one."""
        with _noting_warnings() as noted:
            began, start = time.process_time(), self._resume if _has_run(folder) else self.build
            with start(folder) as agent:
                if self.steps and not agent.stop_reason:
                    agent.train(max(self.steps - agent.steps, 0), progress=False)
                greedy = not self.stochastic
                result = agent.eval(self.episodes, deterministic=greedy, seed=self.test_seed)
        score = result.mean_return if self.metric == "return" else result.success_rate
        if score is None:
            raise ConfigError(f"{self.task} reports no success. Score it by metric 'return'.")
        details: dict[str, Any] = {"steps": agent.steps, "stop_reason": agent.stop_reason}
        details |= {"episodes": self.episodes, "test_seed": self.test_seed}
        details |= {"return": result.mean_return, "success_rate": result.success_rate}
        details |= {"usage": dict(result.usage), "cpu_seconds": time.process_time() - began}
        details["warnings"] = noted
        details = {key: value for key, value in details.items() if value not in (None, {}, [])}
        return replace(self.so_far(folder), status="done", score=float(score), details=details)

    @property
    def needs_script(self) -> bool:
        """Whether it was read from a folder, which keeps no secret, and only an object's name."""
        return OBJECT in repr((self.agent, self.env, self.arguments))

    @property
    def test_seed(self) -> int:
        """Other episodes than the periodic evaluations play, and the same for every method."""
        return derive_seed(self.seed, "test") % 2**31

    def so_far(self, folder: Path) -> Run:
        """Unfinished, with the curve, the speed and the whole config that its folder has."""
        blank = self.unfinished()
        if not RunFolder.holds_run(folder):
            return blank
        seen = read_run_folder(folder, self._curve_key()).run(*self.key)
        config = {**seen.config, "steps": self.steps}
        return replace(
            blank, curve=seen.curve, config=config, steps_per_second=seen.steps_per_second
        )

    def _curve_key(self) -> str | None:
        if self.metric == "return":
            return None
        return "eval_success_rate" if self.arguments.get("eval_every") else "success_rate"

    def _resume(self, folder: Path) -> "Agent":
        named, supplied = self._named_env(), self._own_modules()
        named.allow_local_modules()
        if not isinstance(self.agent, str):
            supplied["agent"] = self.agent
        supplied |= {k: v for k, v in self.arguments.items() if k == "eval_env"}
        storage = self.arguments.get("storage")
        if isinstance(storage, Mapping) and "directory" in storage:  # a checkpoint may not say it
            supplied.setdefault("storage", {"directory": storage["directory"]})
        return rlkit.load(
            folder,
            self.env,
            device=self.arguments.get("device", "auto"),
            **named.options,
            **supplied,
        )

    def _named_env(self) -> NamedEnv:
        return NamedEnv.among(self.env if isinstance(self.env, str) else "", self.arguments)

    def _own_modules(self) -> dict[str, Any]:
        """Those given as objects. A class or a function makes one, with weights from the seed."""
        from rlkit.common.network import seeded

        given = {k: v for k, v in self.arguments.items() if k in SLOTS and _has_object(v)}
        with seeded(derive_seed(self.seed, "own modules")):
            return {slot: _fresh(slot, module) for slot, module in given.items()}


@contextmanager
def _noting_warnings() -> Iterator[list[str]]:
    """Shows every warning as usual, and keeps rlkit's own for the results."""
    noted: list[str] = []
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **how: Any) -> None:
        if issubclass(category, RlkitWarning):
            noted.append(str(message))
        usual(message, category, *where, **how)

    with warnings.catch_warnings():
        warnings.simplefilter("default", RlkitWarning)
        warnings.showwarning = show
        yield noted


def _fresh(slot: str, given: Any) -> Any:
    """A module that no other agent has."""
    from torch import nn

    from rlkit.common.module import Module

    if isinstance(given, Module | nn.Module) or not callable(given):
        return copy.deepcopy(given)
    try:
        inspect.signature(given).bind()
    except TypeError as error:
        raise ConfigError(
            f"The {slot} {label(given)} is called with no arguments, and is {error}. Give a "
            f"function that makes it, such as lambda: {label(given)}(...)."
        ) from None
    return given()


def _has_run(folder: Path) -> bool:
    """Whether there is a checkpoint. What a run left before its first one is cleared away."""
    if (folder / "checkpoint" / MANIFEST).exists():
        return True
    shutil.rmtree(folder, ignore_errors=True)
    return False


def is_object(value: Any) -> bool:
    """Whether only Python can give it."""
    return not isinstance(value, None | bool | int | float | str | list | tuple | Mapping)


def _has_object(value: Any) -> bool:
    """Also within a list or a table, as of several loggers."""
    return any(is_object(node) for _, node in nodes(value))


def recorded(value: Any, key: str = "") -> Any:
    if isinstance(value, Mapping):
        return {str(name): recorded(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [recorded(item, key) for item in value]
    if isinstance(value, str) and key != OBJECT and is_secret(key, value):
        return {OBJECT: HIDDEN}
    return {OBJECT: without_secrets(label(value))} if is_object(value) else value


def label(value: Any) -> str:
    """An object in words that are the same each time the script runs."""
    text = getattr(value, "__name__", None) or re.sub(r" at 0x[0-9a-f]+", "", repr(value))
    return " ".join(text.split())
