"""Simulators that step many envs in C++, and one such env in Gymnasium's form.

Workers and evaluation use a pool of one, so they see what a whole pool would.
"""

import itertools
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlkit.common.errors import ConfigError, EnvError
from rlkit.common.seeding import derive_seed
from rlkit.env.layers import LIFE_LOST, REPLAY_LIMIT

#: Observations, rewards, terminated and truncated, each with a row for each env.
Results = tuple[Any, np.ndarray, np.ndarray, np.ndarray]


class Pool(ABC):
    """Envs that step together and are reset on request. Every array it returns is new.

    These simulators cannot save themselves, so an env's state is its seed and the actions since.
    """

    observation_space: gym.Space  # of one env
    action_space: gym.Space
    #: Where one env can be seeded alone: after how many steps it is, to keep its state short.
    reseed_after: int | None = None

    def __init__(self, count: int, seed: int, metadata: Mapping[str, Any]) -> None:
        self.count, self.metadata, self._maker_seed = count, dict(metadata), seed
        self.obs: Any = None
        self.seeds = [0] * count
        self._lives = np.zeros(count, np.int64)
        self._ages = np.zeros(count, np.int64)  # steps since each env was seeded
        self._actions: deque[np.ndarray] = deque(maxlen=REPLAY_LIMIT)

    @abstractmethod
    def _reset(self, rows: list[int], seeds: list[int | None]) -> Any:
        """Starts episodes in `rows`, and returns the observations of all envs."""

    @abstractmethod
    def _step(self, actions: np.ndarray) -> Results:
        """Steps every env. Like `_reset`, it replaces `_lives` if the game has any."""

    @abstractmethod
    def render(self) -> np.ndarray:
        """Env 0 in RGB."""

    @abstractmethod
    def close(self) -> None:
        """Stops its threads."""

    def adjust(self, options: Mapping[str, Any]) -> None:
        """Takes the options of a reset, from the next `start` on."""
        raise ConfigError(f"This env's reset takes no options, but got {options!r:.80}.")

    def start(self, seed: int) -> None:
        """Resets env i with `seed + i`, mixed with the maker's seed unless that is 0."""
        seeds = [seed + row for row in range(self.count)]
        if self._maker_seed:
            seeds = [derive_seed(own, "maker", self._maker_seed) for own in seeds]
        self._begin(range(self.count), [own % 2**31 for own in seeds])

    def restart(self, rows: Sequence[int]) -> None:
        """Starts the next episodes of envs whose episodes have ended."""
        due = [self.reseed_after and self._ages[row] >= self.reseed_after for row in rows]
        seeds = [derive_seed(self.seeds[r]) if d else None for r, d in zip(rows, due, strict=True)]
        self._begin(rows, seeds)

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        """The results, and then which envs lost a life that was not their last."""
        lives = self._lives
        self._actions.append(actions.copy())
        self._ages += 1
        results = self._step(actions)
        self.obs = results[0]
        return *results, (self._lives < lives) & (self._lives > 0)

    def save(self) -> list[dict[str, Any]]:
        """Each env's state. One that was seeded too long ago has no actions."""
        ages = self._ages.tolist()
        needed = max((age for age in ages if age <= len(self._actions)), default=0)
        latest = np.array(list(itertools.islice(reversed(self._actions), needed)))
        states = []
        for row, age in enumerate(ages):
            own = latest[:age, row][::-1].copy() if 0 < age <= needed else np.zeros(0)
            actions = own if age <= needed else None
            states.append({"seed": self.seeds[row], "actions": actions, "seen": self._seen(row)})
        return states

    def restore(self, states: Sequence[Mapping[str, Any]]) -> None:
        """Replays the envs so that all finish together. Raises EnvError if that cannot be done."""
        if any(state["actions"] is None for state in states):
            raise EnvError(f"replay would take more than {REPLAY_LIMIT:,} steps")
        longest = max((state["actions"] for state in states), key=len)
        starts = [len(longest) - len(state["actions"]) for state in states]
        if any(starts) and not self.reseed_after:
            raise EnvError("these envs step together, but were saved at different steps")
        actions = np.repeat(longest[:, None], self.count, 1)  # any valid action fills the wait
        for row, state in enumerate(states):
            if len(state["actions"]):
                actions[starts[row] :, row] = state["actions"]
        self._begin(range(self.count), [state["seed"] for state in states])
        for step, action in enumerate(actions, 1):
            _, _, terminated, truncated, _ = self.step(action)
            if ended := (terminated | truncated).nonzero()[0].tolist():
                self.restart(ended)
            if late := [row for row, start in enumerate(starts) if start == step]:
                self._begin(late, [states[row]["seed"] for row in late])
        if any(self._seen(row) != state["seen"] for row, state in enumerate(states)):
            raise EnvError("replaying its actions gave another observation")

    def _begin(self, rows: Sequence[int], seeds: Sequence[int | None]) -> None:
        self.obs = self._reset(list(rows), list(seeds))
        for row, seed in zip(rows, seeds, strict=True):
            if seed is not None:
                self.seeds[row], self._ages[row] = seed, 0

    def _seen(self, row: int) -> int:
        parts: list[bytes] = []
        map_arrays(lambda array: parts.append(array[row].tobytes()), self.obs)
        return zlib.crc32(b"".join(parts))


class PoolEnv(gym.Env):
    """A pool of one. Its rewards and episodes are the game's own."""

    def __init__(self, make_pool: Callable[[int], Pool], render_mode: str | None) -> None:
        self.make_pool, self.render_mode = make_pool, render_mode
        self._pool = pool = make_pool(1)
        self.observation_space, self.action_space = pool.observation_space, pool.action_space
        self.metadata = {"render_modes": ["rgb_array"], "replayable": True, **pool.metadata}
        self._ended = False

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        pool = self._pool
        if options:
            pool.adjust(options)
        if seed is not None:
            pool.start(seed)
        elif pool.obs is None:
            pool.start(int(self.np_random.integers(2**31)))
        elif self._ended:
            pool.restart([0])
        else:  # a replay of the actions would not show this reset
            pool.start(derive_seed(pool.seeds[0], "cut short"))
        self._ended = False
        return _first_row(pool.obs), {}

    def step(self, action: Any) -> Any:
        if self._ended or self._pool.obs is None:
            raise gym.error.ResetNeeded("Call reset before step, and after an episode's end.")
        obs, *columns = self._pool.step(np.array([action], self.action_space.dtype))
        reward, terminated, truncated, lost = (column.item() for column in columns)
        self._ended = terminated or truncated
        info = {LIFE_LOST: True} if lost else {}
        return _first_row(obs), float(reward), terminated, truncated, info

    def render(self) -> Any:
        return self._pool.render() if self.render_mode else None

    def close(self) -> None:
        self._pool.close()

    def state_dict(self) -> dict[str, Any]:
        return self._pool.save()[0]

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._pool.restore([state])
        self._ended = False


def map_arrays(function: Callable[..., Any], *values: Any) -> Any:
    """Applies `function` to arrays, or to the matching arrays in dicts."""
    if isinstance(values[0], dict):
        return {key: map_arrays(function, *(value[key] for value in values)) for key in values[0]}
    return function(*values)


def _first_row(obs: Any) -> Any:
    return map_arrays(lambda array: array[0], obs)
