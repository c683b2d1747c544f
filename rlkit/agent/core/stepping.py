"""One step of training: collect, store and learn, and what time each of them takes."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import TYPE_CHECKING

from rlkit.agent.core.publishing import AgentPublisher
from rlkit.common.errors import ConfigError, NotStoredError, RlkitWarning
from rlkit.common.transitions import Transitions
from rlkit.rollout.collector import Collector, Explore
from rlkit.rollout.distributed.collector import RayCollector
from rlkit.rollout.durations import Durations
from rlkit.rollout.streaming import StreamingCollector
from rlkit.run.callbacks import Callbacks
from rlkit.run.interrupts import Interrupts
from rlkit.run.resources import TimeSplit

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent


class Stepping:
    """An agent with its collector, whichever kind that is, for one call of `train`."""

    def __init__(self, agent: "Agent", callbacks: Callbacks) -> None:
        self.agent, self.clock, self.callbacks = agent, agent.clock, callbacks
        self.collector, self.split = agent._envs.collector(), TimeSplit()
        if isinstance(self.collector, RayCollector):
            self.collector.attach(AgentPublisher(agent))
        self._collect, self._width = _collecting(agent, self.collector), agent.num_envs

    def launch(self, interrupts: Interrupts) -> None:
        if isinstance(self.collector, RayCollector):
            with interrupts.at_once():  # a cluster may keep its actors waiting for minutes
                self.collector.launch()

    def timed_step(self, explore: Explore) -> None:
        agent, clock, split = self.agent, self.clock, self.split
        updates, acting, began = clock.updates, split.acting, perf_counter()
        transitions = self._collect(explore)
        collected = perf_counter()
        collecting, acting = collected - began, split.acting - acting
        self._store(transitions)
        if self.callbacks.handlers["on_transitions"]:
            paused = perf_counter()
            self.callbacks.fire("on_transitions", agent, transitions)
            collected += perf_counter() - paused
        agent.absorb(transitions)
        split.add_step(collecting, acting, perf_counter() - collected, clock.updates > updates)

    def quick_steps(self, explore: Explore, end: float, interrupts: Interrupts) -> int:
        """Takes steps until `end` or an episode's, timed only as a whole. Returns their number."""
        agent, clock, episodes = self.agent, self.clock, self.collector.episodes
        collect, store, absorb = self._collect, self._store, agent.absorb
        steps, updates, began = clock.steps, clock.updates, perf_counter()
        while clock.steps < end and not episodes and interrupts.caught is None:
            transitions = collect(explore)
            store(transitions)
            absorb(transitions)
        count = (clock.steps - steps) // self._width
        self.split.add_stretch(count, perf_counter() - began, clock.updates > updates)
        return count

    @contextmanager
    def using_envs(self, explore: Explore) -> Iterator[None]:
        """A streaming collector steps its envs between updates, and its last step is awaited."""
        agent, collector, split = self.agent, self.collector, self.split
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

    @contextmanager
    def tidying(self, interrupts: Interrupts) -> Iterator[None]:
        """Leaves no worker behind a `train` call that an error or a signal cuts short."""
        finished = False
        try:
            yield
            finished = interrupts.caught is None
        finally:
            if not finished and isinstance(self.collector, StreamingCollector):
                self.collector.suspend()

    def _store(self, transitions: Transitions) -> None:
        agent, clock = self.agent, self.clock
        try:
            agent._storage.store(transitions)
        except NotStoredError:
            self.collector.put_back(transitions)
            raise
        clock.steps += self._width
        if clock.steps >= agent._recording.due:
            agent._recording.add(transitions, clock.steps)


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
        warnings.warn(fault, RlkitWarning, stacklevel=5)
    durations = collector.durations = collector.durations or Durations(
        agent.num_envs, 2 * agent._backlog_limit
    )
    return lambda explore: durations.weigh(collector.collect(explore))
