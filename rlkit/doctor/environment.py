"""`check_env`."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import gymnasium as gym
from gymnasium.utils import env_checker

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.options import Count, Natural, Positive, check_value
from rlkit.doctor import env_rules
from rlkit.doctor.findings import Diagnosis, Finding
from rlkit.doctor.playing import ADVICE, OLD_API, Budget, Play, play_single, play_vector
from rlkit.env import EnvSource
from rlkit.env.layers import layers

_REPEATED = 500  # steps that are played twice


def check_env(
    env: Any,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Any = (),
    steps: int = 2_000,
    seconds: float = 10.0,
    seed: int = 1,
) -> Diagnosis:
    """Plays anything that an agent takes as `env` with random actions, and judges what it returns.

    It plays `steps` steps, and up to ten times as many until 3 episodes have ended, but stops after
    `seconds`. An env that is given as an object is reset and stepped, and left open.
    """
    budget = Budget(check_value("steps", steps, Count), check_value("seconds", seconds, Positive))
    seed = check_value("seed", seed, Natural)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*WARN: ")  # Gymnasium's, which the findings cover
        warnings.filterwarnings("ignore", ".*looks like an action mask")
        try:
            source = EnvSource(env, env_kwargs=env_kwargs, wrappers=wrappers)
        except ConfigError as error:
            if isinstance(error.__cause__, TypeError) and "keyword" in str(error):
                raise  # a wrong env_kwargs, even if it is called seed
            if not OLD_API.search(str(error)):
                raise
            name = env if isinstance(env, str) else getattr(env, "__name__", type(env).__name__)
            old = Finding("problem", "old-gym-api", str(error), ADVICE["old-gym-api"])
            return Diagnosis(name, (old,))
        with closing(source):
            findings = list(_examine(source, budget, seed))
    findings.sort(key=lambda finding: finding.level != "problem")
    return Diagnosis(source.name, tuple(findings))


def _examine(source: EnvSource, budget: Budget, seed: int) -> Iterator[Finding]:
    try:
        codec, actions = Codec(source.observation_space), ActionCodec(source.action_space)
    except SpaceError as error:
        seen, _, advice = str(error).partition(". ")
        yield Finding("problem", "space-unsupported", f"{seen.rstrip('.')}.", advice)
        return
    if any(leaf.kind == "Prose" for leaf in actions.leaves):
        advice = "Train on it, and check the run."
        yield Finding("info", "not-played", "A text task cannot be played at random.", advice)
        return
    yield Finding("info", "spaces", f"It observes {codec} and takes {actions}.")
    yield from env_rules.of_spaces(actions)
    play = _play(source, seed, budget)
    if play.fault:
        yield play.fault
        if play.fault.code == "env-raises":  # perhaps at an action that it meant to forbid
            yield from env_rules.of_masks(source, codec, actions, play)
        return
    whole = source.vector or source.borrow()[0]
    spec = whole.unwrapped.spec
    findings = [
        *env_rules.of_observations(source, codec, play),
        *env_rules.of_rewards(play),
        *env_rules.of_episodes(play, _has_time_limit(whole)),
        *env_rules.of_masks(source, codec, actions, play),
        *env_rules.of_speed(source, play),
    ]
    if spec and spec.nondeterministic:
        findings.append(Finding("info", "not-repeated", "It is registered as nondeterministic."))
    elif source.normalizers and source.maker is None:
        seen = f"{source.normalizers[0]} learns as it goes, so determinism was not checked."
        findings.append(Finding("info", "not-repeated", seen, "Pass a function that makes it."))
    else:
        source.close()  # so that the second play has a new env, where one can be made
        again = _play(source, seed, Budget(min(play.steps, _REPEATED), budget.seconds / 4, 0))
        findings += env_rules.of_repetition(codec, play, again, seed)
    known = any(f.level == "problem" or f.code.startswith("obs-") for f in findings)
    if source.vector is None and not known and not play.masked:  # it would ignore the mask
        findings += _gymnasium_says(source.borrow()[0])
    yield from findings


def _play(source: EnvSource, seed: int, budget: Budget) -> Play:
    if source.vector is None:
        return play_single(source.borrow()[0], seed, budget)
    return play_vector(source, seed, budget)


def _has_time_limit(env: Any) -> bool:
    """Whether it has Gymnasium's, or one of its own as MiniGrid does."""
    if any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(env)):
        return True
    spec = env.unwrapped.spec
    return bool(getattr(env.unwrapped, "max_steps", None) or (spec and spec.max_episode_steps))


def _gymnasium_says(env: gym.Env) -> Iterator[Finding]:
    """Its checker knows rules that rlkit does not depend on, and stops at the first broken one."""
    try:
        env_checker.check_env(env, skip_render_check=True, skip_close_check=True)
    except Exception as error:
        seen = f"Gymnasium's checker objects: {error!s:.400}"
        yield Finding("info", "gymnasium-checker", seen, "rlkit copes, but other tools may not.")
