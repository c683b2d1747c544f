"""Replayed sequences for an on-policy agent, to learn from beside its fresh rollout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlkit.agent.parts.curiosity import Curiosity
from rlkit.common.transitions import Transitions
from rlkit.rollout.durations import DURATION
from rlkit.xploit.planner.history import spans, starts_of
from rlkit.xploit.storage import Replay

_DECAY = 0.9  # for each update


@dataclass(slots=True)
class Lesson:
    """The rows of one update. Each replayed sequence counts as an env of its own."""

    rows: Transitions
    lead_in: np.ndarray  # bool: there only to rebuild a planner's memory
    weight: np.ndarray | None = None  # for the critic and the planner; None is all ones
    policy_weight: np.ndarray | None = None  # before the policy's own ratio; 0 past the lag bound
    index: np.ndarray | None = None  # the replay's name for each fresh or drawn row, or else −1

    def by_duration(self) -> "Lesson":
        """With each row's weights multiplied by its duration, where the rows have one."""
        if (duration := self.rows.extras.get(DURATION)) is None:
            return self
        weight, policy_weight = (
            duration if own is None else own * duration for own in (self.weight, self.policy_weight)
        )
        return replace(self, weight=weight, policy_weight=policy_weight)


class Rehearsal:
    """Draws sequences, and scales their importance weights to count as fresh rows do.

    A replay's weights are at most 1, and the smallest go to the newest rows, which it favours. So
    they are divided by their running mean: over all draws for the critic, and over those within
    the lag bound for the policy.
    """

    def __init__(self) -> None:
        self._sums = np.zeros((2, 2))  # of weights and of rows, for the critic and the policy

    def add(
        self,
        fresh: Transitions,
        replay: Replay,
        count: int,
        length: int,
        lead: int,
        recent: range,
        curiosity: Curiosity | None = None,
    ) -> Lesson:
        """`fresh`, then about `count` replayed rows. `recent` are the versions within the bound."""
        index, weight = replay.draw(max(1, round(count / length)))
        runs = replay.runs(index, lead, length - 1)
        if (found := int((runs.after + 1).sum())) < count * 3 // 4:  # episodes are short
            more = replay.draw(round(len(index) * (count / found - 1)) + 1)
            index, weight = np.append(index, more[0]), np.append(weight, more[1])
            runs = replay.runs(index, lead, length - 1)
        lengths = runs.before + 1 + runs.after
        run = np.repeat(np.arange(len(index)), lengths)
        lead_in = spans(-runs.before, lengths) < 0
        version = runs.rows.extras["version"]
        weight = weight[run] * ~lead_in
        counted = np.stack(
            [~lead_in, ~lead_in & (version >= recent.start) & (version < recent.stop)]
        )
        self._sums = _DECAY * self._sums + [(counted * weight).sum(1), counted.sum(1)]
        scale = self._sums[1] / np.maximum(self._sums[0], 1e-30)
        critic, policy = (counted * weight * scale[:, None]).astype(np.float32)

        names, newest = np.full(len(fresh) + len(run), -1), replay.newest(len(fresh))
        names[len(fresh) - len(newest) : len(fresh)] = newest
        names[len(fresh) + starts_of(lengths) + runs.before] = index
        ones = np.ones(len(fresh), np.float32)
        replayed = curiosity.recall(runs) if curiosity else runs.rows
        replayed = replace(replayed, env=run + replay.context.num_envs)
        fresh = replace(fresh, extras={name: fresh.extras[name] for name in replayed.extras})
        return Lesson(
            Transitions.concatenate([fresh, replayed]),
            np.append(np.zeros(len(fresh), bool), lead_in),
            np.append(ones, critic),
            np.append(ones, policy),
            names,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"sums": self._sums}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._sums = np.array(state["sums"], np.float64).reshape(2, 2)
