"""Plays an env with random allowed actions, and keeps what it returned."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import gymnasium as gym
import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import EnvError, SpaceError
from rlkit.doctor.findings import Finding
from rlkit.env import EnvSource, MaskFromMethod
from rlkit.env.layers import layers
from rlkit.env.masks import mask_method
from rlkit.rollout import Collector
from rlkit.rollout.reader import Reader, bad_step, read_reset, read_reward

_KEPT_BYTES = 2**26  # of observations; later ones are checked, but not kept
#: How rlkit, Gymnasium and its wrappers each stumble over the old API.
OLD_API = re.compile(
    r"shimmy|Gym is incompatible|must inherit from the gymnasium|expected 5, got 4"
    r"|`env.reset\(\)` was not a tuple|unexpected keyword argument '(seed|options)'"
)
ADVICE = {
    "old-gym-api": (
        "Derive it from gymnasium.Env, return (obs, info) from reset(*, seed, options), and "
        "(obs, reward, terminated, truncated, info) from step. Or convert it with shimmy."
    ),
    "obs-invalid": "Make observation_space describe what reset and step return.",
    "not-finite": "Look for a division by zero or an unstable simulation, and end such episodes.",
    "reward-invalid": "Return the reward as one float.",
    "mask-invalid": "Give one flag for each action, at least one set, at every reset and step.",
    "env-raises": "Every action in action_space must be taken. Mend that, or give an action mask.",
}


@dataclass(frozen=True)
class Budget:
    """Play lasts `steps`, or up to ten times that to see 3 episodes end, but `seconds` at most."""

    steps: int
    seconds: float
    episodes: int = 3


@dataclass
class Play:
    """What was seen until the budget ran out or there was a `fault`."""

    obs: list[Leaves] = field(default_factory=list)  # each a batch
    steps_of: list[int] = field(default_factory=list)  # the step that gave each of `obs`
    ages: list[np.ndarray] = field(default_factory=list)  # each row's step in its episode
    rewards: list[float] = field(default_factory=list)
    endings: list[tuple[int, bool]] = field(default_factory=list)  # length, and `terminated`
    seconds: list[float] = field(default_factory=list)  # of one env's step
    longest: int = 0  # episode, ended or not
    masked: bool = False
    info_keys: set[Any] = field(default_factory=set)
    dtypes: dict[str, tuple[str, int]] = field(default_factory=dict)  # if not the space's
    reused: tuple[str, int] | None = None
    fault: Finding | None = None

    @property
    def steps(self) -> int:
        return len(self.rewards)

    def keep(self, obs: Leaves, ages: np.ndarray) -> None:
        if len(self.obs) * sum(leaf.nbytes for leaf in obs) < _KEPT_BYTES:
            self.obs.append(obs)
            self.steps_of.append(self.steps)
            self.ages.append(ages)

    def goes_on(self, budget: Budget, began: float) -> bool:
        wanted = budget.steps * (10 if len(self.endings) < budget.episodes else 1)
        return not self.steps or (self.steps < wanted and perf_counter() - began < budget.seconds)


class _FaultError(Exception):
    """Its arguments are a code and a sentence."""


def play_single(env: gym.Env, seed: int, budget: Budget) -> Play:
    reader, play = Reader(env.observation_space, env.action_space), Play()
    env = MaskFromMethod(env) if mask_method(layers(env)) else env
    actions, rng, began = reader.actions, np.random.default_rng(seed), perf_counter()
    held: list[tuple[Any, np.ndarray]] = []  # the last observation's arrays, and their copies
    age, ended, step = 0, True, 0

    def look(obs: Any, info: Any, final: bool) -> np.ndarray | None:
        with _blaming("obs-invalid"):
            leaves = reader.thaw([reader.freeze(obs)])
        _check_values(reader, leaves)
        play.keep(leaves, np.array([age]))
        given = reader.codec.flatten(obs)
        for leaf, (array, copy) in zip(reader.codec.leaves, held, strict=False):
            if not play.reused and type(array) is np.ndarray and (array != copy).any():
                play.reused = leaf.key, step
        held[:] = [(array, np.array(array)) for array in given]
        for leaf, (_, copy) in zip(reader.codec.leaves, held, strict=True):
            if leaf.kind == "Box" and copy.dtype != leaf.dtype:
                play.dtypes.setdefault(leaf.key, (f"{copy.dtype}, not {leaf.dtype}", step))
        if not isinstance(info, dict):
            raise _FaultError("old-gym-api", f"info is {info!r:.80}, and no dict.")
        play.info_keys.update(info)
        with _blaming("mask-invalid"):
            return reader.thaw_masks([reader.freeze_mask(info, final)])

    try:
        while play.goes_on(budget, began):
            if ended:
                age = 0
                with _blaming("env-raises"):
                    obs, info = read_reset(env.reset(seed=None if play.steps else seed))
                mask = look(obs, info, False)
            action = actions.row(actions.decode(actions.uniform(rng, 1, mask)), 0)
            step, age, before = step + 1, age + 1, perf_counter()
            with _blaming("env-raises"):
                result = env.step(action)
                play.seconds.append(perf_counter() - before)
                if not isinstance(result, tuple | list) or len(result) != 5:
                    raise bad_step(result)
                obs, reward, terminated, truncated, info = result
                ended = bool(terminated) or bool(truncated)
            with _blaming("reward-invalid"):
                play.rewards.append(read_reward(reward))
            mask, play.longest = look(obs, info, ended), max(play.longest, age)
            if ended:
                play.endings.append((age, bool(terminated)))
    except _FaultError as fault:
        code, seen = fault.args
        where = f"At step {step:,}" if age else f"On reset, after {step:,} steps"
        play.fault = Finding("problem", code, f"{where}: {seen}", ADVICE[code], step=step)
    play.masked = bool(reader.masked)
    return play


def play_vector(source: EnvSource, seed: int, budget: Budget) -> Play:
    """For a vector env that only steps as a whole, through the collector that training uses."""
    actions = Reader(source.observation_space, source.action_space).actions
    collector, play = Collector(source, seed=seed), Play()
    rng, began = np.random.default_rng(seed), perf_counter()
    ages = np.zeros(source.num_envs, np.int64)

    def explore(_obs: Leaves, mask: Any, first: np.ndarray) -> tuple[Leaves, dict[str, Any]]:
        return actions.decode(actions.uniform(rng, len(first), mask)), {}

    try:
        while play.goes_on(budget, began):
            before = perf_counter()
            rows = collector.collect(explore)
            play.seconds.append((perf_counter() - before) / len(rows))
            play.rewards += rows.reward.tolist()
            own = np.zeros(len(rows), np.int64)
            for row, env in enumerate(rows.env):
                own[row] = ages[env] = ages[env] + 1
                if rows.terminated[row] or rows.truncated[row]:
                    play.endings.append((int(ages[env]), bool(rows.terminated[row])))
                    ages[env] = 0
            play.keep(rows.next_obs, own)
            play.longest = max(play.longest, int(own.max()))
    except EnvError as error:
        marks = {"it raised": "env-raises", "finite": "not-finite", "mask": "mask-invalid"}
        marks |= {"reward": "reward-invalid", "": "obs-invalid"}
        code = next(code for mark, code in marks.items() if mark in str(error))
        code = "old-gym-api" if OLD_API.search(str(error)) else code
        play.fault = Finding("problem", code, str(error), ADVICE[code], step=play.steps)
    finally:
        play.masked = bool(collector.masked)
        collector.close()
    return play


def _check_values(reader: Reader, leaves: Leaves) -> None:
    if fault := reader.find_fault(leaves):
        raise _FaultError("not-finite" if "finite" in fault[1] else "obs-invalid", f"{fault[1]}.")


@contextmanager
def _blaming(code: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        seen = str(error)
        if not isinstance(error, SpaceError):
            seen = f"it raised {type(error).__name__}: {seen:.400}"
        if OLD_API.search(seen):
            code = "old-gym-api"
        elif code == "reward-invalid" and "finite" in seen:
            code = "not-finite"
        elif code == "env-raises" and "The obs returned by" in seen:  # Gymnasium's passive checker
            code = "obs-invalid"
        raise _FaultError(code, seen) from error
