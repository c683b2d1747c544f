"""Episodes that share a start, and their advantages over one another."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlkit.agent.core.slot import Slot
from rlkit.agent.parts.on_policy_slots import ON_POLICY
from rlkit.common.transitions import Transitions
from rlkit.xploit.policy import ActorCritic, DecoupledActorCritic
from rlkit.xploit.scheduler import Scheduler


def _policy_fault(policy: ActorCritic) -> str | None:
    if isinstance(policy, DecoupledActorCritic):
        return "it trains no critic, so the critic's own encoder would idle. Use ActorCritic."
    usual = ON_POLICY["policy"].fault
    return usual(policy) if usual else None


def _scheduler_fault(scheduler: Scheduler) -> str:
    return "asynchronous collection needs a critic, for V-trace and priorities. Use num_workers."


#: The slots of an algorithm that trains no critic.
CRITIC_FREE = {
    "policy": replace(ON_POLICY["policy"], fault=_policy_fault),
    "scheduler": Slot(Scheduler, optional=True, fault=_scheduler_fault),
}


class Groups:
    """Holds rows until their group is complete: `size` episodes in a row from one env."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.oldest = 0  # a group with a row from an earlier version of the policy is dropped
        self._held: Transitions | None = None

    def hold(self, rows: Transitions) -> None:
        self._held = rows if self._held is None else Transitions.concatenate([self._held, rows])

    def take(self) -> Transitions | None:
        """The rows of the complete groups, episode after episode. None if there are none."""
        rows, taken, kept = self._held, [], []
        if rows is None:
            return None
        for env in np.unique(rows.env):
            *complete, unfinished = self._split(rows, np.flatnonzero(rows.env == env))
            taken += [
                group for group in complete if rows.extras["version"][group[0]] >= self.oldest
            ]
            kept.append(unfinished)
        self._held = rows[np.concatenate(kept)] if any(map(len, kept)) else None
        return rows[np.concatenate(taken)] if taken else None

    def state_dict(self) -> dict[str, Any]:
        return {"oldest": self.oldest, "held": self._held.state_dict() if self._held else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.oldest = int(state["oldest"])
        self._held = Transitions.from_state_dict(state["held"]) if state["held"] else None

    def _split(self, rows: Transitions, own: np.ndarray) -> Iterator[np.ndarray]:
        """One env's complete groups, and then the rest of its rows.

        An env that had to be restarted begins a new group, and the one before is dropped.
        """
        ended = rows.terminated | rows.truncated
        group: list[np.ndarray] = []
        for episode in np.split(own, np.flatnonzero(rows.first[own[1:]]) + 1):
            if group and not (ended[group[-1][-1]] and _same_obs(rows, group[0][0], episode[0])):
                group = []
            group.append(episode)
            if len(group) == self.size and ended[episode[-1]]:
                yield np.concatenate(group)
                group = []
        yield np.concatenate(group or [own[:0]])


def episode_returns(rows: Transitions, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """For whole episodes laid end to end: Σ γ^t r_t of each, and the episode of each row."""
    episode = np.cumsum(rows.first) - 1
    step = np.arange(len(rows)) - np.flatnonzero(rows.first)[episode]
    return np.bincount(episode, rows.reward * gamma**step), episode


def group_advantages(returns: np.ndarray, *, scaled: bool) -> np.ndarray:
    """(R − mean R) / std R along each row of (groups, size), or without `scaled`, R − mean R.

    Returns that differ only by float32's rounding count as equal, and give zeros.
    """
    centred, spread = returns - returns.mean(1, keepdims=True), returns.std(1, ddof=1)[:, None]
    differ = spread > np.finfo(np.float32).eps * np.abs(returns).max(1, keepdims=True)
    return np.divide(centred, spread if scaled else 1, np.zeros_like(centred), where=differ)


def _same_obs(rows: Transitions, one: int, other: int) -> bool:
    return all(np.array_equal(leaf[one], leaf[other]) for leaf in rows.obs)
