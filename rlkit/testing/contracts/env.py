"""The contract of an env."""

import copy
import numbers
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np

from rlkit.testing.compare import expect_same, snapshot
from rlkit.testing.contracts import shared
from rlkit.testing.generators import expect_repeatable
from rlkit.testing.report import BreachError
from rlkit.testing.runs import new_env
from rlkit.testing.subject import Subject

_STEPS = 60


def spaces(subject: Subject) -> None:
    """Observations are in its space, rewards finite numbers, the ends bools and info a dict."""
    env = _make(subject)
    for step in islice(_play(env, seed=1), _STEPS):
        obs, reward, where = step["obs"], step.get("reward", 0.0), step["call"]
        if not env.observation_space.contains(obs):
            dtype = f" ({obs.dtype})" if isinstance(obs, np.ndarray) else ""
            raise BreachError(
                f"{where} gave {obs!r:.200}{dtype}, which is not in {env.observation_space}.",
                "The space's bounds, shape or dtype are not those of the observations.",
            )
        is_number = isinstance(reward, numbers.Real) and np.isfinite(float(reward))
        ends = [step.get(name, False) for name in ("terminated", "truncated")]
        faults = {
            f"the reward {reward!r}": not is_number,
            f"the ends {ends}": not all(isinstance(end, bool | np.bool_) for end in ends),
            f"the info {step['info']!r:.80}": not isinstance(step["info"], Mapping),
        }
        for fault in filter(faults.get, faults):
            raise BreachError(
                f"{where} gave {fault}.", "Return obs, float(reward), two bools and a dict."
            )


def inputs(subject: Subject) -> None:
    """`step` leaves the action as it was."""
    for step in islice(_play(_make(subject), seed=1), _STEPS):
        expect_same(
            {"action": step.get("chosen")},
            {"action": step.get("action")},
            "After step",
            "It clips or scales the action in place, and the agent learns from it. Copy it.",
        )


def seeded(subject: Subject) -> None:
    """A seed and the actions decide the episodes, and no global generator is used or changed."""
    expect_repeatable(
        lambda: _record(_play(_make(subject), seed=1)),
        "self.np_random, after super().reset(seed=seed)",
    )


def separate(subject: Subject) -> None:
    """Two envs that are stepped in turn do not affect each other."""
    alone = _record(_play(_make(subject), seed=1))
    pairs = zip(_play(_make(subject), seed=1), _play(_make(subject), seed=2), strict=True)
    expect_same(
        alone,
        _record(ours for ours, _ in pairs),
        "With a second env stepping beside it",
        "They share state, in a class attribute or a global. Make it in `__init__` or `reset`.",
    )


def resumes(subject: Subject) -> None:
    """An agent that is saved in the middle of an episode goes on as if it had not stopped."""
    try:
        shared.resumes(subject)
    except BreachError as breach:
        raise BreachError(
            breach.found,
            "The env's state is not restored. Give it `state_dict` and `load_state_dict` that hold "
            "all of it, or if a seed and the actions decide it, set metadata['replayable'] = True.",
        ) from None


def _make(subject: Subject) -> gym.Env:
    return subject.closing(new_env(subject.agent()))


def _play(env: gym.Env, seed: int) -> Iterator[dict[str, Any]]:
    """Random, allowed actions without end. Yields each call's results."""
    actions, over = copy.deepcopy(env.action_space), False
    actions.seed(seed)
    obs, info = env.reset(seed=seed)
    yield {"call": "reset", "obs": copy.deepcopy(obs), "info": info}
    while True:
        if over:
            (obs, info), over = env.reset(), False
            yield {"call": "reset", "obs": copy.deepcopy(obs), "info": info}
        chosen = _choose(actions, info)
        obs, reward, terminated, truncated, info = env.step(action := copy.deepcopy(chosen))
        result = {"reward": reward, "terminated": terminated, "truncated": truncated, "info": info}
        yield {
            "call": "step",
            "chosen": chosen,
            "action": action,
            "obs": copy.deepcopy(obs),
        } | result
        over = terminated or truncated


def _choose(actions: gym.Space, info: Any) -> Any:
    mask = info.get("action_mask") if isinstance(info, Mapping) else None
    if mask is not None and isinstance(actions, gym.spaces.Discrete):
        return actions.sample(np.asarray(mask, np.int8))
    if mask is not None and isinstance(actions, gym.spaces.MultiDiscrete):
        flags = np.concatenate([np.ravel(part) for part in mask]).astype(np.int8)
        return actions.sample(tuple(np.split(flags, np.cumsum(actions.nvec)[:-1])))
    return actions.sample()


def _record(steps: Iterator[dict[str, Any]]) -> dict[str, Any]:
    """All but the infos, which may hold timings."""
    return snapshot([step | {"info": None} for step in islice(steps, _STEPS)], "step")


CLAUSES = [shared.builds, spaces, inputs, seeded, separate, shared.trains, resumes]
