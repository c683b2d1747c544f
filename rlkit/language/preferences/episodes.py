"""An agent's own episodes as dialogues, and the choice of which two to compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rlkit.common.transitions import Transitions
from rlkit.language.preferences.features import Turn

_RECENT = 32  # finished episodes that stay, as partners for those of later rollouts


@dataclass(frozen=True, eq=False)
class Played:
    task: str
    texts: tuple[str, ...]  # observations and replies in turn, from the first observation
    features: np.ndarray  # (turns, width)
    total_reward: float = 0.0  # the env's, for simulated labels and for the judge's agreement

    def then(self, reply: str, observation: str, features: np.ndarray, reward: float) -> Self:
        return replace(
            self,
            texts=(*self.texts, reply, observation),
            features=np.vstack([self.features, features]),
            total_reward=self.total_reward + reward,
        )


Pair = tuple[Played, Played]


@dataclass(frozen=True)
class Episodes:
    """What is left of earlier rollouts. It never changes, so a failed step can be taken again."""

    under_way: Mapping[int, Played]  # by env
    recent: Sequence[Played] = ()

    def after(
        self, rows: Transitions, turns: Sequence[Turn], answers: Sequence[str], features: np.ndarray
    ) -> tuple["Episodes", list[Played]]:
        """Itself after these rows, and the episodes that they finish. `answers` are the env's."""
        under_way, finished = dict(self.under_way), []
        for row, (env, (seen, reply)) in enumerate(zip(rows.env.tolist(), turns, strict=True)):
            if rows.first[row]:
                under_way[env] = Played(seen.task, (seen.observation,), features[:0])
            if env in under_way:  # or else its start went with a policy that was swapped out
                step = reply, answers[row], features[row], float(rows.reward[row])
                under_way[env] = under_way[env].then(*step)
                if rows.terminated[row] or rows.truncated[row]:
                    finished.append(under_way.pop(env))
        return Episodes(under_way, [*self.recent, *finished][-_RECENT:]), finished

    def state_dict(self) -> dict[str, Any]:
        return {
            "under_way": {str(env): vars(played) for env, played in self.under_way.items()},
            "recent": [vars(played) for played in self.recent],
        }

    @staticmethod
    def from_state_dict(state: Mapping[str, Any]) -> "Episodes":
        under_way = {int(env): Played(**played) for env, played in state["under_way"].items()}
        return Episodes(under_way, [Played(**played) for played in state["recent"]])


def pair_up(
    new: Sequence[Played], older: Sequence[Played], count: int, rng: np.random.Generator
) -> list[Pair]:
    """Up to `count` pairs of unlike dialogues, each with a new one, and of one task if it can be.

    The choice does not look at rewards.
    """
    pool, pairs = [*new, *older], []
    dialogues = [(played.task, played.texts) for played in pool]
    met = {frozenset([dialogue]) for dialogue in dialogues}
    for one in np.resize(rng.permutation(len(new)), count if new else 0):
        others = [n for n, d in enumerate(dialogues) if frozenset([d, dialogues[one]]) not in met]
        if others := [n for n in others if pool[n].task == pool[one].task] or others:
            other = others[rng.integers(len(others))]
            met.add(frozenset([dialogues[one], dialogues[other]]))
            pairs.append((pool[one], pool[other]))
    return pairs
