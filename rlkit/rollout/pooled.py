"""Steps a suite's native pool, with the same results and state as its envs give one by one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import EnvError, SpaceError
from rlkit.common.transitions import Transitions
from rlkit.env.pools import Pool, PoolEnv
from rlkit.rollout.plain import from_plain, to_plain
from rlkit.rollout.reader import LARGEST, Reader, read_reward
from rlkit.rollout.shaping import Shaping
from rlkit.rollout.stepper import Episode, Resumed, Stepper, failure

_KINDS = [PoolEnv.__name__]


class PoolStepper(Stepper):
    """Hands on the pool's arrays without a copy. Only envs whose episodes end are reset."""

    def __init__(self, make_pool: Callable[[int], Pool], count: int, reader: Reader) -> None:
        self._make_pool, self._pool, self._reader = make_pool, make_pool(count), reader
        self._shaping = Shaping.of(self._pool.metadata)
        self._index = np.arange(count, dtype=np.int64)
        self._totals, self._lengths = np.zeros(count), np.zeros(count, np.int64)
        self.mask = None

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        if self._pool.obs is not None:  # a step that was cut short may have left results behind
            self._pool.close()
            self._pool = self._make_pool(self._pool.count)
        resumed = Resumed()
        if saved is not None:
            try:
                self._resume(saved)
                return resumed
            except Exception as error:
                raised = f"restoring it raised {type(error).__name__}: {error}"
                reason = str(error) if type(error) is EnvError else raised
                resumed.restarted = dict.fromkeys(range(len(saved)), reason)
        self._totals[:], self._lengths[:] = 0, 0
        self._reset(self._pool.start, seed)
        self.first = np.ones(self._pool.count, bool)
        return resumed

    def step(
        self, action: Leaves, extras: dict[str, np.ndarray], episodes: list[Episode]
    ) -> Transitions:
        self._lengths += 1
        try:
            obs, reward, terminated, truncated, life_lost = self._pool.step(action[0])
        except Exception as error:
            raise failure(None, int(self._lengths.max()), error) from error
        if (row := (np.abs(reward) <= LARGEST).tobytes().find(0)) >= 0:
            try:
                read_reward(reward[row])
            except SpaceError as error:
                raise failure(row, int(self._lengths[row]), error) from None
        self._totals += reward
        rows = Transitions(
            self.obs,
            action,
            reward.astype(np.float32),
            self._read(obs),
            terminated,
            truncated,
            self._index,
            self.first,
            None,
            None,
            extras,
        )
        self.obs, self.first = rows.next_obs, terminated | truncated
        if ended := self.first.nonzero()[0].tolist():
            totals, lengths = self._totals, self._lengths
            finished = [Episode(row, float(totals[row]), int(lengths[row]), None) for row in ended]
            totals[ended], lengths[ended] = 0, 0
            self._reset(self._pool.restart, ended)
            episodes += finished
        if self._shaping:
            self.first = self._shaping.apply(rows, life_lost, self.first)
        return rows

    def save(self) -> list[Any]:
        """As a `Player` saves a PoolEnv, so that workers can go on from it."""
        return [
            {
                "kinds": list(_KINDS),
                "sight": [np.concatenate([x[row : row + 1].ravel().view("u1") for x in self.obs])],
                "total": float(self._totals[row]),
                "length": int(self._lengths[row]),
                "first": bool(self.first[row]),
                "wrappers": [],
                "fingerprints": [],
                "state": to_plain(state),
            }
            for row, state in enumerate(self._pool.save())
        ]

    def close(self) -> None:
        self._pool.close()

    def _resume(self, saved: list[Any]) -> None:
        if any(env.get("kinds") != _KINDS for env in saved):
            raise EnvError("it is not the env that was saved, or has other wrappers")
        self._pool.restore([from_plain(env["state"]) for env in saved])
        self._totals[:] = [env["total"] for env in saved]
        self._lengths[:] = [env["length"] for env in saved]
        self.obs, self.first = self._read(self._pool.obs), np.array([x["first"] for x in saved])

    def _reset(self, reset: Callable[[Any], None], argument: Any) -> None:
        try:
            reset(argument)
        except Exception as error:
            raise failure(None, 0, error) from error
        self.obs = self._read(self._pool.obs)

    def _read(self, obs: Any) -> Leaves:
        codec = self._reader.codec
        as_it_is = not codec.nested and obs.dtype == codec.leaves[0].dtype
        leaves = [obs] if as_it_is else codec.batch(obs, self._pool.count)
        if fault := self._reader.find_fault(leaves):
            raise failure(fault[0], int(self._lengths[fault[0]]), fault[1])
        return leaves
