"""Steps a vector environment as a whole, in any of Gymnasium's autoreset modes."""

import itertools
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from gymnasium.vector.async_vector_env import AsyncState

from rlkit.common.codec import Leaves
from rlkit.common.errors import EnvError, SpaceError
from rlkit.common.transitions import Transitions
from rlkit.env.layers import LIFE_LOST, autoreset_mode_of, layers
from rlkit.rollout import env_state
from rlkit.rollout.backlog import select
from rlkit.rollout.infos import info_of, plain_masks
from rlkit.rollout.plain import from_plain, to_plain
from rlkit.rollout.player import NotResumedError
from rlkit.rollout.reader import (
    LARGEST,
    MASK,
    Reader,
    bad_step,
    read_reset,
    read_reward,
    read_success,
)
from rlkit.rollout.shaping import Shaping
from rlkit.rollout.stepper import Episode, Resumed, Stepper, failure

_PENDING_WAIT = 10.0  # seconds for an interrupted step to finish


class VectorStepper(Stepper):
    """In next-step mode an env spends a step on each reset. That row is left out of the result.

    Its envs cannot be replayed one by one, so a resume replays all steps since the seeded reset.
    """

    def __init__(self, env: VectorEnv, reader: Reader, *, replayable: bool) -> None:
        self._env, self._reader, self._count = env, reader, env.num_envs
        self._mode, self._shaping = autoreset_mode_of(env), Shaping.of(env.metadata)
        self._index = np.arange(self._count, dtype=np.int64)
        self._none = np.zeros(self._count, bool)
        self._kinds = [type(layer).__name__ for layer in layers(env)]
        self._saves_itself = env_state.has_state_dict(env) or type(env) is CartPoleVectorEnv
        self._replays = replayable and not self._saves_itself
        self._actions: deque[Leaves] = deque(maxlen=env_state.REPLAY_LIMIT if self._replays else 0)
        self._seed = self._steps = 0
        self._totals = np.zeros(self._count)
        self._lengths = np.zeros(self._count, np.int64)
        self._idle: np.ndarray | None = None  # the envs that will spend the next step on a reset

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        restarted = {}
        if saved is not None:
            try:
                self._resume(saved[0], seed)
                return Resumed()
            except NotResumedError as reason:
                restarted = dict.fromkeys(range(self._count), str(reason))
            except Exception as error:
                why = f"restoring it raised {type(error).__name__}: {error}"
                restarted = dict.fromkeys(range(self._count), why)
        self._reset(seed)
        return Resumed(restarted)

    def step(
        self, action: Leaves, extras: dict[str, np.ndarray], episodes: list[Episode]
    ) -> Transitions:
        idle, self._idle = self._idle, None
        self._steps += 1
        self._lengths += 1
        if idle is not None:
            self._lengths[idle] = 0
        if self._replays:
            self._actions.append([leaf.copy() for leaf in action])
        obs, reward, terminated, truncated, infos = self._step_env(action)
        self._totals += reward
        if idle is not None:
            self._totals[idle] = 0
        done = terminated | truncated
        ended = done.nonzero()[0].tolist()
        rows = Transitions(
            self.obs,
            action,
            reward.astype(np.float32),
            obs,
            terminated,
            truncated,
            self._index,
            self.first,
            self.mask,
            None,
            extras,
        )
        same_step = bool(ended) and self._mode is AutoresetMode.SAME_STEP
        last_infos = infos
        if same_step:
            rows.next_obs, last_infos = self._finals(obs, infos, ended)
        self._check(rows.next_obs)
        rows.next_mask = self._masks(last_infos, done)
        finished = [self._episode(last_infos, row) for row in ended]

        self.obs, self.mask = rows.next_obs, rows.next_mask
        self.first = self._none if idle is None else idle
        if ended and self._mode is AutoresetMode.NEXT_STEP:
            self._idle = done
        elif ended:
            self._totals[done], self._lengths[done] = 0, 0
            if not same_step:
                obs, infos = self._reset_env(options={"reset_mask": done.copy()})
            self._begin(obs, infos, done)
        episodes += finished
        if self._shaping:
            lost = [bool(info_of(last_infos, row).get(LIFE_LOST)) for row in range(self._count)]
            self.first = self._shaping.apply(rows, np.array(lost), self.first)
        return rows if idle is None else select(rows, (~idle).nonzero()[0])

    def progress(self) -> list[int]:
        return [env_state.progress(self._env)]

    def saves_live_state(self) -> bool:
        return self._saves_itself

    def forget(self) -> None:
        self._idle = None

    def save(self) -> list[Any]:
        saved: dict[str, Any] = {"kinds": list(self._kinds)}
        progress = [self.obs, self.mask, self.first, self._idle, self._totals, self._lengths]
        saved |= {"progress": to_plain(progress), "seed": self._seed, "steps": self._steps}
        if self._saves_itself:
            saved["state"] = env_state.get_state(self._env)
            saved["generator"] = to_plain(env_state.get_generator(self._env))
        elif self._replays and len(self._actions) == self._steps:
            saved["actions"] = [np.array(leaf) for leaf in zip(*self._actions, strict=True)]
        return [saved, *({} for _ in range(1, self._count))]

    def close(self) -> None:
        """A vector env is always the user's, so it stays open."""
        self._settle()

    def pids(self) -> list[int]:
        core: Any = self._env.unwrapped
        processes = core.processes if type(core) is AsyncVectorEnv else []
        return [process.pid for process in processes if process.pid]

    def _settle(self) -> None:
        """Finishes what an AsyncVectorEnv has under way, which its `reset` would not."""
        core, idle, self._idle = self._env.unwrapped, self._idle, None
        if type(core) is not AsyncVectorEnv or core.closed:
            return
        with suppress(Exception):  # if it is broken, its next reset says so
            if core._state is AsyncState.WAITING_STEP:
                core.step_wait(_PENDING_WAIT)
            elif idle is not None and not core.shared_memory:
                # Without shared memory, a pending autoreset outlives a reset and eats a real step.
                for pipe in itertools.compress(core.parent_pipes, idle):
                    pipe.send(("step", None))
                    if pipe.poll(_PENDING_WAIT):
                        pipe.recv()

    def _resume(self, saved: Mapping[str, Any], seed: int) -> None:
        if saved.get("kinds") != self._kinds:
            raise NotResumedError("it is not the env that was saved, or has other wrappers")
        progress = from_plain(saved["progress"])
        if self._saves_itself:
            self._reset(seed)
            env_state.set_generator(self._env, from_plain(saved["generator"]))
            env_state.set_state(self._env, saved["state"])
            self.obs, self.mask, self.first, self._idle, self._totals, self._lengths = progress
            self._seed, self._steps = saved["seed"], saved["steps"]
            return
        if "actions" not in saved or not self._replays:
            raise NotResumedError(env_state.TOO_LONG if self._replays else env_state.UNKNOWN)
        self._reset(saved["seed"])
        for step in range(saved["steps"]):
            self.step([leaf[step] for leaf in saved["actions"]], {}, [])
        if not all(map(np.array_equal, self.obs, progress[0])):
            raise NotResumedError(env_state.DIVERGED)

    def _reset(self, seed: int) -> None:
        self._settle()
        self._seed, self._steps = seed, 0
        self._totals[:], self._lengths[:] = 0, 0
        self._actions.clear()
        self.obs, infos = self._reset_env(seed=seed)
        self._check(self.obs)
        self.mask, self.first = self._masks(infos, self._none), ~self._none

    def _begin(self, obs: Leaves, infos: Any, new: np.ndarray) -> None:
        """Takes the observations and masks of the `new` episodes, and keeps the others'."""
        self.obs, self.first = [leaf.copy() for leaf in self.obs], new
        for leaf, values in zip(self.obs, obs, strict=True):
            leaf[new] = values[new]
        self._check(self.obs)
        masks = self._masks(infos, ~new)
        if self.mask is not None and masks is not None:
            self.mask = np.where(new[:, None], masks, self.mask)

    def _reset_env(self, **arguments: Any) -> tuple[Leaves, Any]:
        try:
            obs, infos = read_reset(self._env.reset(**arguments))
            return self._reader.codec.batch(obs, self._count), infos
        except Exception as error:
            raise failure(None, 0, error) from error

    def _step_env(self, action: Leaves) -> tuple[Leaves, np.ndarray, np.ndarray, np.ndarray, Any]:
        reader = self._reader
        try:
            result = self._env.step(reader.actions.rows([leaf.copy() for leaf in action]))
            if not isinstance(result, tuple) or len(result) != 5:
                raise bad_step(result)
            obs = reader.codec.batch(result[0], self._count)
            reward = self._column("reward", result[1], float)
            terminated = self._column("terminated", result[2], bool)
            truncated = self._column("truncated", result[3], bool)
        except Exception as error:
            raise failure(None, self._steps, error) from error
        if (row := (np.abs(reward) <= LARGEST).tobytes().find(0)) >= 0:
            try:
                read_reward(reward[row])
            except SpaceError as error:
                raise self._failure(row, error) from None
        return obs, reward, terminated, truncated, result[4]

    def _column(self, name: str, values: Any, dtype: type) -> np.ndarray:
        array: np.ndarray = np.array(values, dtype)
        if array.shape != (self._count,):
            raise SpaceError(f"{name} has shape {array.shape}, but must be ({self._count},).")
        return array

    def _finals(self, obs: Leaves, infos: Any, ended: list[int]) -> tuple[Leaves, list[Any]]:
        """In same-step mode: each env's observation and info from before any reset."""
        finals = [leaf.copy() for leaf in obs]
        last_infos = [info_of(infos, row) for row in range(self._count)]
        for row in ended:
            info = last_infos[row]
            if info.get("final_obs") is None:
                problem = "it declares same-step autoreset, but gave no info['final_obs']"
                raise self._failure(row, problem)
            try:
                final = self._reader.thaw([self._reader.freeze(info["final_obs"])])
            except SpaceError as error:
                raise self._failure(row, error) from None
            for leaf, value in zip(finals, final, strict=True):
                leaf[row] = value[0]
            last_infos[row] = info.get("final_info") or {}
        return finals, last_infos

    def _masks(self, infos: Any, final: np.ndarray) -> np.ndarray | None:
        reader = self._reader
        if reader.masked is False and isinstance(infos, dict) and MASK not in infos:
            return None
        if reader.masked and (masks := plain_masks(infos, reader.actions, self._count)) is not None:
            return masks
        frozen = []
        for row in range(self._count):
            try:
                frozen.append(reader.freeze_mask(info_of(infos, row), final[row]))
            except SpaceError as error:
                raise self._failure(row, error) from None
        return reader.thaw_masks(frozen)

    def _episode(self, infos: Any, row: int) -> Episode:
        success = read_success(info_of(infos, row)) if infos else None
        return Episode(row, float(self._totals[row]), int(self._lengths[row]), success)

    def _check(self, obs: Leaves) -> None:
        if fault := self._reader.find_fault(obs):
            raise self._failure(*fault)

    def _failure(self, row: int, problem: Exception | str) -> EnvError:
        return failure(row, int(self._lengths[row]), problem)
