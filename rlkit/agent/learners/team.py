"""An agent's learners at work, for one `train` call."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from torch import Tensor

from rlkit.agent.core.replica import Replica
from rlkit.agent.learners import torchrun
from rlkit.agent.learners.checks import Audit, Rerun, check_algorithm, check_layers
from rlkit.agent.learners.crew import Crew
from rlkit.agent.learners.link import LinkError
from rlkit.agent.learners.part import Outcome, Part, Task, holding_records
from rlkit.agent.learners.splitting import divide, join_figures, join_rows, rows_of
from rlkit.agent.learners.state import Mirror, Snapshot, State
from rlkit.common.errors import ConfigError, TrainingError
from rlkit.kernels.share import SHARE
from rlkit.xploit.planner import Plans

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent

_RESEND_EVERY = 1_000  # updates; unlike processors may round a step differently


class Team:
    """Shares out each update. One that cannot be finished together is undone, and made alone."""

    def __init__(self, agent: "Agent", crew: Crew) -> None:
        self._agent, self._crew, self._state = agent, crew, State(agent)
        self._audits: dict[str, Audit] = defaultdict(Audit)
        check_algorithm(agent)
        check_layers(self._state.layers)
        if crew.ranks and agent.options.ray_address and not agent.options.num_actors:
            raise ConfigError(
                "ray_address would be ignored, as torchrun has started the learners. Leave it out."
            )

    def follow(self) -> dict[str, float]:
        """`train` on torchrun's later ranks. It ends with rank 0's networks and metrics."""
        assert self._crew.ranks is not None
        snapshot, metrics = torchrun.follow(self._crew.ranks)
        self._state.load(snapshot)
        self._agent.actor.inputs.load_statistics(snapshot.settings["normalizer"])
        return metrics

    def lead(self, run: Callable[[], dict[str, float]]) -> dict[str, float]:
        """Calls the training loop with followers at hand."""
        agent, crew = self._agent, self._crew
        self._replica = Replica.of(agent)
        try:
            crew.meet(agent.device)
            self._gather()
            agent._team = self
            metrics = run()
            if crew.ranks:
                self._release(metrics)
            return metrics
        except BaseException:
            crew.close()
            raise
        finally:
            agent._team = None

    def update(self, update: Callable[[Any], Any], batch: Any) -> tuple[Any, Plans | None]:
        """What `agent._update_here` would do and return."""
        agent, crew = self._agent, self._crew
        shares = divide(batch, crew.size)
        if shares and crew.link is None and not crew.ranks:
            self._gather()
        if not shares or crew.link is None:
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
            crew.dismiss()
            if isinstance(error, LinkError):
                crew.note_loss(error)
            elif not isinstance(error, TrainingError):
                raise
            outcome = None
        if outcome is None:
            return agent._update_here(update, batch)
        crew.losses = 0
        for figures in outcome.records:
            agent.record(**figures)
        return outcome.result, outcome.plans

    def _share(
        self, method: str, batch: Any, shares: list[slice], news: Snapshot, before: Snapshot
    ) -> Outcome | None:
        """None, with the update undone, if it has failed its audit."""
        agent, link = self._agent, self._crew.link
        total, audit = shares[-1].stop, self._audits[method]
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
        self._crew.gather(self._replica, self._agent.device)
        self._mirror = Mirror()

    def _release(self, metrics: dict[str, float]) -> None:
        """Lets torchrun's other ranks return from `train`, with the networks as they are here."""
        settings = self._state.settings() | {"normalizer": self._agent.actor.inputs.statistics()}
        last = Snapshot(settings, self._state.tensors())
        if link := self._crew.link:
            with suppress(LinkError):
                for rank in range(1, link.size):
                    link.send(rank, ("end", (last, metrics)))
        self._crew.dismiss()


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
