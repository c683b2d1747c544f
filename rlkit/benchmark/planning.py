"""From a design to its trials, each with all of its settings."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations, product
from pathlib import Path
from typing import Any

from rlkit.benchmark.design import MAX_RUNS, Design
from rlkit.benchmark.needs import for_a_check
from rlkit.benchmark.pool import packed
from rlkit.benchmark.trial import Trial, is_object
from rlkit.common.errors import ConfigError, RlkitError
from rlkit.common.options import declared_options
from rlkit.common.slots import SLOTS
from rlkit.config.arguments import to_arguments
from rlkit.config.building import DEFAULT_STEPS, Blueprint
from rlkit.config.settings import Setting, blamed_on, fold, merge, traced_to
from rlkit.plugin import registry

EVALUATIONS = 20  # in a run, unless eval_every is set
_OURS = {
    "seed": "Give seeds",
    "tag": "Each run has its own folder. Leave it out",
    "run_dir": "Each run has its own folder. Leave it out",
}


@dataclass(frozen=True)
class Cell:
    """One method on one task. The trial has the first seed."""

    trial: Trial
    settings: list[Setting]

    def check(self, plays: bool, is_local: bool) -> None:
        """Builds the agent, so that a mistake shows before anything has run.

        If it `plays`, one episode shows whether the env reports what the metric needs.
        """
        packed(self.trial.run)
        arguments = self.trial.arguments if is_local else for_a_check(self.trial.arguments)
        with (
            tempfile.TemporaryDirectory() as scratch,
            traced_to(self.settings),
            replace(self.trial, arguments=arguments).build(Path(scratch)) as agent,
        ):
            if self.trial.steps:
                agent.check_modules()
            is_free = agent.backbone is None  # a language model's episode may be slow, or billed
            needs_success = plays and is_free and self.trial.metric == "success_rate"
            if needs_success and agent.eval(1).success_rate is None:
                raise ConfigError(
                    "The env reports no success. Have the last info of every episode hold "
                    "'is_success', or score it by metric 'return'."
                )


def plan(design: Design) -> list[Cell]:
    if not design.tasks:
        raise ConfigError("A benchmark needs tasks. Give --task, or tasks = [...] in its file.")
    axes = [design.variants or {"": []}, *design.grid.values()]
    runs = math.prod(map(len, (*axes, design.tasks, design.seeds))) * (len(design.agents) or 1)
    if runs > MAX_RUNS:
        raise ConfigError(f"This makes {runs:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    cells, unused = [], _given(design)
    for agent, *point in product((design.agents or {"": []}).items(), *(a.items() for a in axes)):
        method = " ".join(name for name, _ in (agent, *point) if name)
        _check_apart([own for _, own in point])
        if agent[0]:
            _check_agent_kept(agent[0], [*(own for _, own in point), *design.tasks.values()])
        for task, own in design.tasks.items():
            layers = design.common, agent[1], own, design.flagged, *(own for _, own in point)
            settings = reduce(merge, layers, list[Setting]())
            for setting in settings:
                unused.pop((setting.origin, setting.identity), None)
            with blamed_on(f"{method or 'The agent'} on {task}"):
                cells.append(_cell(design, method, task, agent[0], settings))
    if unused:
        origin, key = next(iter(unused))
        raise ConfigError(
            f"{origin}: every run has another {'.'.join(key).removesuffix('.name')}, so this "
            "would be ignored. Remove it."
        )
    return cells


def trials(cells: Iterable[Cell], seeds: Iterable[int]) -> list[Trial]:
    """Seed by seed, so that a benchmark that is cut short has treated its methods alike."""
    return [replace(cell.trial, seed=seed) for seed, cell in product(seeds, cells)]


def check(cells: Iterable[Cell], is_local: bool) -> None:
    faults: dict[str, list[str]] = {}
    sound: set[str] = set()  # tasks
    for cell in cells:
        try:
            cell.check(plays=cell.trial.task not in sound, is_local=is_local)
            sound.add(cell.trial.task)
        except RlkitError as error:
            faults.setdefault(str(error), []).append(f"{cell.trial.method} on {cell.trial.task}")
    if faults:
        lines = (
            f"{where[0]}{f' and {len(where) - 1} more' if where[1:] else ''}: {fault}"
            for fault, where in faults.items()
        )
        raise ConfigError("\n".join(["Nothing was run.", *lines]))


def _given(design: Design) -> dict[tuple[str, tuple[str, ...]], None]:
    """The settings that must reach some run. Flags are meant to beat the file's."""
    layers = [design.common, *design.agents.values(), *design.tasks.values()]
    kept = (setting for layer in layers for setting in merge(layer, design.flagged))
    return dict.fromkeys((setting.origin, setting.identity) for setting in kept)


def _check_apart(layers: list[list[Setting]]) -> None:
    """A method's name must not claim a setting that another part of it overrides."""
    for one, other in combinations(layers, 2):
        for first, second in product(one, other):
            if first.identity == second.identity:
                raise ConfigError(
                    f"{second.origin}: {'.'.join(second.key)} is also set by {first.origin}. "
                    "Keep one of them."
                )


def _check_agent_kept(agent: str, layers: list[list[Setting]]) -> None:
    if rival := next((s for layer in layers for s in layer if s.identity == ("agent",)), None):
        raise ConfigError(
            f"{rival.origin}: this sets the agent of methods that are named after {agent}. Leave "
            "out the list of agents, or this."
        )


def _cell(design: Design, method: str, task: str, agent: Any, settings: list[Setting]) -> Cell:
    named = {s.key[0]: s.value for s in settings if s.key in (("agent",), ("env",))}
    settings = [s for s in settings if s.key not in (("agent",), ("env",))]
    agent, env = named.get("agent", agent), named.get("env", task)
    if not agent:
        raise ConfigError("No agent is named. Give --agent, or agents = [...] in the file.")
    for setting in settings:
        if advice := _OURS.get(fold(setting.key[0])):
            raise ConfigError(f"{setting.origin}: a benchmark sets {setting.key[0]}. {advice}.")
    objects = dict(_objects(settings))
    settings = [s for s in settings if s.key[0] not in objects]
    cls: Any = registry.get("agent", agent) if isinstance(agent, str) else agent
    if not (callable(cls) and hasattr(cls, "Options") and hasattr(cls, "learns")):
        raise ConfigError(
            f"{agent!r:.80} is not an agent's name, or a subclass of rlkit's Agent. To compare "
            "with another library, give its logs to `rlkit report`."
        )
    if not (isinstance(env, str) or callable(env)):
        raise ConfigError(
            f"{env!r:.80} is not an env's id, or a function that makes one. Each run needs envs "
            "of its own."
        )
    if not cls.learns:  # it is only evaluated, and the budget is for the others
        settings = [s for s in settings if s.key != ("steps",)]
    recipe, name = None, agent if isinstance(agent, str) else None
    if name is None and (entry := registry.find("agent", cls)):
        name = entry.qualified
    if name and isinstance(env, str):
        blueprint = Blueprint.of(name, env, settings, use_recipe=design.recipes)
        arguments, settings = blueprint.arguments, blueprint.settings
        recipe = str(blueprint.recipe) if blueprint.recipe else None
    else:
        arguments = to_arguments(settings, declared_options(cls.Options)[0])
    steps = arguments.pop("steps", DEFAULT_STEPS if cls.learns else 0)
    if steps:
        arguments.setdefault("eval_every", max(steps // EVALUATIONS, 1))
    arguments |= objects
    method = method or getattr(agent, "__name__", agent)
    scoring = design.episodes, design.stochastic, design.metric
    first = method, task, design.seeds[0]
    return Cell(Trial(*first, agent, env, arguments, steps, *scoring, recipe), settings)


def _objects(settings: list[Setting]) -> Iterator[tuple[str, Any]]:
    """The slots that are given a module itself, or a function that makes one."""
    for setting in settings:
        slot = setting.key[0]
        if slot in SLOTS and setting.key[1:] == ("name",) and is_object(setting.value):
            if rival := next((s for s in settings if s.key[0] == slot and s is not setting), None):
                raise ConfigError(
                    f"{rival.origin}: the {slot} is an object, which has its options already."
                )
            yield slot, setting.value
