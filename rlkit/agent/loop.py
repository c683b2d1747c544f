"""The training loop, the same for every algorithm."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import TYPE_CHECKING, Any

import torch

from rlkit.agent import saving
from rlkit.agent.publishing import AgentPublisher
from rlkit.common.errors import (
    BackboneError,
    CheckpointError,
    ConfigError,
    NotStoredError,
    RlkitError,
    RlkitWarning,
    StorageError,
)
from rlkit.common.schedules import value_at
from rlkit.common.transitions import Transitions
from rlkit.rollout.collector import Collector, Explore
from rlkit.rollout.distributed.collector import RayCollector
from rlkit.rollout.durations import Durations
from rlkit.rollout.streaming import StreamingCollector
from rlkit.run.callbacks import Callbacks
from rlkit.run.interrupts import Interrupts
from rlkit.run.progress import View, showing
from rlkit.run.resources import MemoryGauge, Moment, TimeSplit

if TYPE_CHECKING:
    from rlkit.agent.base import Agent


class Loop:
    """One call of `train`: collect, store and learn, with logs, evaluations and saves between."""

    def __init__(self, agent: "Agent", callbacks: Callbacks, log_every: int) -> None:
        self.agent, self.callbacks, self.log_every = agent, callbacks, log_every
        self.clock, self.folder, self.stats = agent.clock, agent._folder, agent._stats
        self.metrics: dict[str, float] = {}
        self._evaluation: dict[str, float] = {}
        self._collector, self._memory = agent._envs.collector(), MemoryGauge()
        if isinstance(self._collector, RayCollector):
            self._collector.attach(AgentPublisher(agent))
        self._collect = _collecting(agent, self._collector)
        self._split = TimeSplit()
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
            if isinstance(self._collector, StreamingCollector):
                stack.enter_context(_tidying(self._collector, interrupts))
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
        with self._using_envs(timed):
            if isinstance(self._collector, RayCollector) and clock.steps < target:
                with interrupts.at_once():  # a cluster may keep its actors waiting for minutes
                    self._collector.launch()
            while clock.steps < target and interrupts.caught is None and not callbacks.stop:
                if untimed:
                    end = min(clock.steps + untimed * width, due, target)
                    untimed -= self._quick_steps(explore, end, interrupts)
                else:
                    self._timed_step(timed)
                    untimed = 0 if watched else split.untimed_steps()
                if episodes:
                    self._count(episodes)
                if on_step:
                    callbacks.fire("on_step", agent)
                if clock.steps >= due:
                    self._periodic(clock.steps - width)
                    due = self._next_due()

    def _timed_step(self, explore: Explore) -> None:
        agent, clock, split = self.agent, self.clock, self._split
        updates, acting, began = clock.updates, split.acting, perf_counter()
        transitions = self._collect(explore)
        collected = perf_counter()
        collecting, acting = collected - began, split.acting - acting
        try:
            agent._storage.store(transitions)
        except NotStoredError:
            self._collector.put_back(transitions)
            raise
        clock.steps += agent.num_envs
        if clock.steps >= agent._recording.due:
            agent._recording.add(transitions, clock.steps)
        if self.callbacks.handlers["on_transitions"]:
            paused = perf_counter()
            self.callbacks.fire("on_transitions", agent, transitions)
            collected += perf_counter() - paused
        agent.absorb(transitions)
        split.add_step(collecting, acting, perf_counter() - collected, clock.updates > updates)

    def _quick_steps(self, explore: Explore, end: float, interrupts: Interrupts) -> int:
        """Takes steps until `end` or an episode's, timed only as a whole. Returns their number."""
        agent, clock, episodes = self.agent, self.clock, self._collector.episodes
        collect, absorb = self._collect, agent.absorb
        width, recording = agent.num_envs, agent._recording
        steps, updates, began = clock.steps, clock.updates, perf_counter()
        while clock.steps < end and not episodes and interrupts.caught is None:
            transitions = collect(explore)
            try:
                agent._storage.store(transitions)
            except NotStoredError:
                self._collector.put_back(transitions)
                raise
            clock.steps += width
            if clock.steps >= recording.due:
                recording.add(transitions, clock.steps)
            absorb(transitions)
        count = (clock.steps - steps) // width
        self._split.add_stretch(count, perf_counter() - began, clock.updates > updates)
        return count

    @contextmanager
    def _using_envs(self, explore: Explore) -> Iterator[None]:
        """A streaming collector steps its envs between updates, and its last step is awaited."""
        agent, collector, split = self.agent, self._collector, self._split
        if not isinstance(collector, StreamingCollector):
            with collector.in_use():
                yield
            return

        def pump() -> None:
            began = perf_counter()
            collector.pump(explore)
            seconds = perf_counter() - began
            split.collecting += seconds
            split.learning -= seconds

        collector.backlog_limit, collector.worth = agent._backlog_limit, split.timing(agent._worth)
        collector.window = 1 if agent.planner is None else agent.planner.window
        agent._pump = pump
        try:
            yield
            began = perf_counter()
            collector.pause()
            split.collecting += perf_counter() - began
        finally:
            agent._pump = collector.worth = None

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
        row = {"steps": steps, "updates": self.clock.updates, **self.stats.row()}
        row["lr"] = value_at(agent.options.lr, steps)
        for module in agent._assembly.modules.values():
            row.update(module.metrics())
        row["seconds"] = self.stats.seconds + now.time - self._mark.time
        row.update(agent._figures() | self._collector.metrics())
        row.update(now.since(since))
        row["memory_mb"] = self._memory.megabytes(self._collector.pids(), now.time)
        return row

    def _save(self) -> None:
        if self.folder and self.agent._saved_at != self.clock.steps:
            self.folder.save(saving.header(self.agent), saving.state(self.agent))
            self.agent._saved_at = self.clock.steps


def _collecting(
    agent: "Agent", collector: Collector | StreamingCollector
) -> Callable[[Explore], Transitions]:
    """The collector's `collect`, which with `weight_by_duration` gives each row its weight."""
    if not agent.options.weight_by_duration:
        return collector.collect
    if isinstance(collector, Collector):
        fault = "weight_by_duration would be ignored: envs that step together take the same time."
        if not agent.steps:
            raise ConfigError(f"{fault} Give a scheduler or num_actors, or leave it out.")
        warnings.warn(fault, RlkitWarning, stacklevel=4)
    durations = collector.durations = collector.durations or Durations(
        agent.num_envs, 2 * agent._backlog_limit
    )
    return lambda explore: durations.weigh(collector.collect(explore))


@contextmanager
def _tidying(collector: StreamingCollector, interrupts: Interrupts) -> Iterator[None]:
    """Leaves no worker behind a `train` call that an error or a signal cuts short."""
    try:
        yield
    except BaseException:
        collector.suspend()
        raise
    if interrupts.caught is not None:
        collector.suspend()
