"""An agent's learners, as the agent sees them."""

import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rlkit.agent.learners import launching, torchrun
from rlkit.agent.learners.checks import Audit, Rerun, check_algorithm, check_layers
from rlkit.agent.learners.link import Link, LinkError
from rlkit.agent.learners.part import Outcome, Part, Task, holding_records
from rlkit.agent.learners.splitting import divide, join_figures, join_rows, rows_of
from rlkit.agent.learners.state import Mirror, Snapshot, State
from rlkit.agent.replica import Replica
from rlkit.common.devices import is_cuda
from rlkit.common.errors import ClusterError, ConfigError, RlkitWarning, TrainingError
from rlkit.common.ranks import torchrun_ranks
from rlkit.kernels.share import SHARE
from rlkit.rollout.cluster import Cluster
from rlkit.xploit.planner import Plans

if TYPE_CHECKING:
    from rlkit.agent.base import Agent

_MOST_LOSSES = 3  # of followers, with no shared update between
_RESEND_EVERY = 1_000  # updates; unlike processors may round a step differently


class Team:
    """Shares out each update. One that cannot be finished together is undone, and made alone."""

    def __init__(self, agent: "Agent") -> None:
        check_algorithm(agent)
        self._agent, self._size = agent, agent.options.num_learners
        self._ranks = torchrun_ranks()
        self._link: Link | None = None
        self._cluster: Cluster | None = None
        self._followers, self._connection = ExitStack(), ExitStack()
        self._training = False
        for stack in (self._connection, self._followers):
            weakref.finalize(self, stack.close)

    def follow(self) -> dict[str, float]:
        """`train` on torchrun's later ranks. It ends with rank 0's networks and metrics."""
        self._prepare()
        assert self._ranks is not None
        snapshot, metrics = torchrun.follow(self._ranks)
        self._state.load(snapshot)
        self._agent.actor.inputs.load_statistics(snapshot.settings["normalizer"])
        return metrics

    def lead(self, run: Callable[[], dict[str, float]]) -> dict[str, float]:
        """Calls the training loop with followers at hand."""
        agent = self._agent
        self._prepare()
        self._replica, self._losses = Replica.of(agent), 0
        self._audits: dict[str, Audit] = defaultdict(Audit)
        try:
            if self._ranks:
                self._adopt(torchrun.lead(self._ranks, agent.device))
            self._gather()
            self._training = True
            metrics = run()
            if self._ranks:
                self._release(metrics)
            return metrics
        except BaseException:
            self.close()
            raise
        finally:
            self._training = False

    def update(self, update: Callable[[Any], Any], batch: Any) -> tuple[Any, Plans | None]:
        """What `agent._update_here` would do and return."""
        agent = self._agent
        shares = divide(batch, self._size) if self._training else None
        if shares and self._link is None and not self._ranks:
            self._gather()
        if not shares or self._link is None:
            return agent._update_here(update, batch)
        method = getattr(update, "__name__", "")
        if getattr(agent, method, None) != update:
            raise ConfigError(f"With num_learners, {update!r} must be a method of the agent.")
        if agent.updates % _RESEND_EVERY == 0:
            self._mirror = Mirror()
        news = Snapshot(self._state.settings(), self._mirror.catch_up(self._state.tensors()))
        before = Snapshot(news.settings, dict(self._mirror.tensors))
        try:
            outcome = self._share(method, batch, shares, news, before)
        except BaseException as error:
            self._state.load(before)
            self._dismiss()
            if isinstance(error, LinkError):
                self._note_loss(error)
            elif not isinstance(error, TrainingError):
                raise
            outcome = None
        if outcome is None:
            return agent._update_here(update, batch)
        self._losses = 0
        for figures in outcome.records:
            agent.record(**figures)
        return outcome.result, outcome.plans

    def close(self) -> None:
        """Ends the followers. The next `train` starts others."""
        self._dismiss()
        self._connection.close()
        self._cluster = None

    def _prepare(self) -> None:
        agent, options = self._agent, self._agent.options
        self._state = State(agent)
        check_algorithm(agent)
        check_layers(self._state.layers)
        if self._ranks and options.ray_address and not options.num_actors:
            raise ConfigError(
                "ray_address would be ignored, as torchrun has started the learners. Leave it out."
            )

    def _share(
        self, method: str, batch: Any, shares: list[slice], news: Snapshot, before: Snapshot
    ) -> Outcome | None:
        """None, with the update undone, if it has failed its audit."""
        agent, link, total, audit = self._agent, self._link, shares[-1].stop, self._audits[method]
        assert link is not None
        tasks = [Task(method, rows_of(batch, s, total), s, total, agent._rescores) for s in shares]
        for rank in range(1, link.size):
            link.send(rank, ("update", (news, tasks[rank])))
        part, gradients = Part(agent, self._state, link, tasks[0]), list[Tensor]()
        if audit.due:
            part.on_gradient = lambda grads: gradients.append(grads.clone())
        outcomes = [part.run(), *(link.receive(rank) for rank in range(1, link.size))]
        self._mirror.catch_up(self._state.tensors())
        outcome = _joined(outcomes, shares)
        if audit.due:
            self._state.load(before)
            agreed = self._repeats(method, batch, Rerun(agent, total, gradients))
            audit.note(agreed, f"{type(agent).__name__}.{method}")
            if not agreed:
                self._state.load(before)
                return None
        return outcome

    def _repeats(self, method: str, batch: Any, rerun: Rerun) -> bool:
        """Whether the update, made alone, is the one that the learners made."""
        token = SHARE.set(rerun)
        try:
            with holding_records(self._agent):
                self._agent._update_here(getattr(self._agent, method), batch)
        finally:
            SHARE.reset(token)
        return rerun.agrees(self._state.tensors(), self._mirror.tensors)

    def _gather(self) -> None:
        """Starts followers if there are none, and gives each a replica of the agent."""
        while self._link is not None or not self._ranks:
            try:
                link = self._link or self._adopt(self._launch())
                for rank in range(1, link.size):
                    link.send(rank, ("become", self._replica))
                faults = [link.receive(rank) for rank in range(1, link.size)]
            except LinkError as error:
                self._dismiss()
                self._note_loss(error)
                continue
            for fault in filter(None, faults):
                raise ClusterError(f"Another learner cannot build this agent: {fault}")
            self._mirror = Mirror()
            return

    def _launch(self) -> Link:
        options, how = self._agent.options, (self._size, self._agent.device, self._followers)
        if not (options.num_actors or options.ray_address):
            return launching.start_processes(*how)
        if self._cluster is None or not self._cluster.connected:
            self._connection.close()
            self._cluster = Cluster(options.ray_address)
            self._connection.callback(self._cluster.close)
        if self._cluster.is_private and is_cuda(self._agent.device):
            return launching.start_processes(*how)  # Ray would hand out the chief's GPU first
        return launching.start_actors(*how, self._cluster)

    def _adopt(self, link: Link) -> Link:
        self._link = link
        self._followers.callback(link.close)
        return link

    def _dismiss(self) -> None:
        self._link = None
        self._followers.close()

    def _note_loss(self, error: LinkError) -> None:
        self._losses += 1
        if self._losses >= _MOST_LOSSES:
            raise ClusterError(
                f"Learners were lost {self._losses} times in a row, so no more are started. See "
                f"what they printed, or go on with num_learners=1. {error}"
            ) from None
        cure = "This one goes on alone" if self._ranks else "New ones take over"
        warnings.warn(
            f"A learner was lost at step {self._agent.steps:,}. {cure}, and no update is missed.",
            RlkitWarning,
            stacklevel=2,
        )

    def _release(self, metrics: dict[str, float]) -> None:
        """Lets torchrun's other ranks return from `train`, with the networks as they are here."""
        settings = self._state.settings() | {"normalizer": self._agent.actor.inputs.statistics()}
        last = Snapshot(settings, self._state.tensors())
        with suppress(LinkError):
            for rank in range(1, self._size):
                if self._link:
                    self._link.send(rank, ("end", (last, metrics)))
        self._dismiss()


def _joined(outcomes: list[Outcome], shares: list[slice]) -> Outcome:
    results, plans, records = zip(*outcomes, strict=True)
    whole = None
    if plans[0] is not None:
        plan = join_rows([part.plan for part in plans], shares)
        assert plan is not None
        whole = Plans(plan, None, join_figures([part.figures for part in plans], shares))
    figures = [
        join_figures([own[turn] if turn < len(own) else {} for own in records], shares)
        for turn in range(max(map(len, records)))
    ]
    return Outcome(join_rows(results, shares), whole, figures)
