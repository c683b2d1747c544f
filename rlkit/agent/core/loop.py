"""The training loop, the same for every algorithm."""

import math
import warnings
from contextlib import ExitStack
from time import perf_counter
from typing import TYPE_CHECKING, Any

import torch

from rlkit.agent.core import saving
from rlkit.agent.core.stepping import Stepping
from rlkit.common.errors import (
    BackboneError,
    CheckpointError,
    RlkitError,
    RlkitWarning,
    StorageError,
)
from rlkit.common.schedules import value_at
from rlkit.run.callbacks import Callbacks
from rlkit.run.interrupts import Interrupts
from rlkit.run.progress import View, showing
from rlkit.run.resources import MemoryGauge, Moment

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent

_OF_EVALUATIONS = ("eval_return", "eval_success_rate")


class Loop:
    """One call of `train`: collect, store and learn, with logs, evaluations and saves between."""

    def __init__(self, agent: "Agent", callbacks: Callbacks, log_every: int) -> None:
        self.agent, self.callbacks, self.log_every = agent, callbacks, log_every
        self.clock, self.folder, self.stats = agent.clock, agent._folder, agent._stats
        self.metrics: dict[str, float] = {}
        self._evaluation: dict[str, float] = {}
        self._stepping, self._memory = Stepping(agent, callbacks), MemoryGauge()
        self._collector, self._split = self._stepping.collector, self._stepping.split
        self._mark = self._start = self._now()
        self._view: View

    def run(self, target: int, progress: bool | None) -> dict[str, float]:
        agent = self.agent
        agent._get_ready()
        with Interrupts() as interrupts, ExitStack() as stack:
            if self.folder:
                logged = -1 if agent._logged_at is None else self.clock.steps
                stack.enter_context(self.folder.writing(saving.header(agent), logged))
                stack.push(self._record_error)
            stack.enter_context(agent._training(target))
            stack.enter_context(self._stepping.tidying(interrupts))
            if agent._meter:
                stack.enter_context(agent._meter.counting(agent.backbone))
            if agent.logger:
                stack.callback(agent.logger.close)
            self.callbacks.fire("on_train_start", agent)  # before the view, as a logger may prompt
            title = f"{type(agent).__name__} {agent._envs.name}"
            self._view = View(title, target, self.stats, self._now)
            stack.callback(delattr, self, "_view")  # a cycle would keep a dropped agent's workers
            stack.enter_context(showing(self._view, progress))
            self._begin()
            try:
                self._offline_steps(target, interrupts)
                if not agent.offline:
                    self._steps(target, interrupts)
            except (CheckpointError, StorageError):  # the last checkpoint is the one to trust
                raise
            except BaseException as error:
                self._rescue(error)
                raise
            self._finish()
        interrupts.deliver()
        return self.metrics

    def _begin(self) -> None:
        agent = self.agent
        if agent._logged_at is None:
            self._save()  # a kill or a fault over the first row must leave a run to resume
            agent._saved_at = None
            if agent.options.eval_every:
                try:
                    self._evaluate()
                except BackboneError:  # with what it has spent
                    self._save()
                    raise
            self._log()
        self._save()

    def _offline_steps(self, target: int, interrupts: Interrupts) -> None:
        agent, clock, callbacks = self.agent, self.clock, self.callbacks
        due, width = self._next_due(), agent.num_envs
        while agent.offline and clock.steps < target:
            if interrupts.caught is not None or callbacks.stop:
                return
            clock.steps += width
            began = perf_counter()
            agent._learn_offline()
            self._split.learning += perf_counter() - began
            callbacks.fire("on_step", agent)
            if clock.steps >= due:
                self._periodic(clock.steps - width)
                due = self._next_due()

    def _steps(self, target: int, interrupts: Interrupts) -> None:
        agent, clock, callbacks, split = self.agent, self.clock, self.callbacks, self._split
        explore, episodes, width = agent.explorer(), self._collector.episodes, agent.num_envs
        timed, due, untimed = split.timing(explore), self._next_due(), 0
        on_step = callbacks.handlers["on_step"]
        watched = on_step or callbacks.handlers["on_transitions"]
        stepping = self._stepping
        with stepping.using_envs(timed):
            if clock.steps < target:
                stepping.launch(interrupts)
            while clock.steps < target and interrupts.caught is None and not callbacks.stop:
                if untimed:
                    end = min(clock.steps + untimed * width, due, target)
                    untimed -= stepping.quick_steps(explore, end, interrupts)
                else:
                    stepping.timed_step(timed)
                    untimed = 0 if watched else split.untimed_steps()
                if episodes:
                    self._count(episodes)
                if on_step:
                    callbacks.fire("on_step", agent)
                if clock.steps >= due:
                    self._periodic(clock.steps - width)
                    due = self._next_due()

    def _count(self, episodes: list[Any]) -> None:
        ended = episodes.copy()
        episodes.clear()
        for episode in ended:
            self.stats.add_episode(episode.total_reward, episode.length, episode.success)
            if self.agent._meter:
                self.agent._meter.successes += bool(episode.success)
            self.callbacks.fire("on_episode", self.agent, episode)

    def _next_due(self) -> float:
        options, steps = self.agent.options, self.clock.steps
        periods = self.log_every, options.eval_every, options.save_every
        return min((steps // period + 1) * period if period else math.inf for period in periods)

    def _periodic(self, before: int) -> None:
        def passed(period: int | None) -> bool:
            return period is not None and self.clock.steps // period > before // period

        options = self.agent.options
        if passed(options.eval_every):
            self._evaluate()
        if passed(self.log_every) or self._evaluation:
            self._log()
        if passed(options.save_every):
            self._save()

    def _finish(self) -> None:
        if self.agent._logged_at != self.clock.steps:
            self._log()
        self._save()
        self.metrics = {**self._row(self._start, self._now()), **self.agent._last_evaluation}
        self.callbacks.fire("on_train_end", self.agent, self.metrics)

    def _rescue(self, error: BaseException) -> None:
        """Saves what was learned before a fault that has left the networks sound."""
        networks = self.agent.state_dict().values()
        if self.folder and all(bool(torch.isfinite(tensor).all()) for tensor in networks):
            try:
                self._save()
            except RlkitError as failure:
                error.add_note(f"The run could not be saved either: {failure}")

    def _record_error(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if self.folder and isinstance(error, Exception):  # Ctrl-C is no fault of the run
            self.folder.record_error(self.clock.steps, error)

    def _evaluate(self) -> None:
        result = self.agent.eval(self.agent.options.num_eval_episodes)
        self._evaluation = {"eval_return": result.mean_return}
        if result.success_rate is not None:
            self._evaluation["eval_success_rate"] = result.success_rate
        self.agent._last_evaluation = self._evaluation
        self.callbacks.fire("on_eval", self.agent, result)

    def _log(self) -> None:
        now = self._now()
        row = {**self._row(self._mark, now), **self._evaluation}
        self._mark, self._evaluation = now, {}
        self.stats.seconds, self.agent._logged_at = row["seconds"], self.clock.steps
        if self.folder:
            self.folder.log(row)
        if self._view.running:
            self._view.add(row, now)
        self.callbacks.fire("on_log", self.agent, row)

    def _now(self) -> Moment:
        spent = self._split.collecting, self._split.acting, self._split.learning
        return Moment(self.clock.steps, perf_counter(), *spent)

    def _row(self, since: Moment, now: Moment) -> dict[str, float]:
        agent, steps = self.agent, now.steps
        totals = {"steps": steps, "updates": self.clock.updates, **self.stats.of_episodes()}
        row = {"lr": value_at(agent.options.lr, steps)}
        for module in agent._assembly.modules.values():
            row.update(module.metrics())
        row["seconds"] = self.stats.seconds + now.time - self._mark.time
        row.update(agent._figures() | self._collector.metrics())
        row.update(now.since(since))
        row["memory_mb"] = self._memory.megabytes(self._collector.pids(), now.time)
        return totals | self._recorded({*totals, *row, *_OF_EVALUATIONS}) | row

    def _recorded(self, taken: set[str]) -> dict[str, float]:
        """The algorithm's figures, under names that no other figure has."""
        figures = self.stats.of_updates()
        for name in taken & figures.keys():
            warnings.warn(
                f"{type(self.agent).__name__} records {name}, but rlkit or a module has a figure "
                f"of that name. The algorithm's is recorded_{name}. Give record() another name.",
                RlkitWarning,
                stacklevel=1,
            )
        return {f"recorded_{name}" if name in taken else name: x for name, x in figures.items()}

    def _save(self) -> None:
        if self.folder and self.agent._saved_at != self.clock.steps:
            self.folder.save(saving.header(self.agent), saving.state(self.agent))
            self.agent._saved_at = self.clock.steps
