"""Gymnasium's normalising wrappers, whose running statistics lie outside the agent."""

import copy
import warnings
from collections.abc import Collection
from typing import Any

import gymnasium as gym
from gymnasium import wrappers

from rlkit.common.errors import RlkitWarning
from rlkit.env.layers import KEEP_OBSERVATIONS, layers, name_of

OBSERVATION, REWARD = "NormalizeObservation", "NormalizeReward"
_STATISTICS = {OBSERVATION: "obs_rms", REWARD: "return_rms"}
_HARM = {
    OBSERVATION: "Its statistics are not part of the policy, so training, evaluation and an "
    "exported file may each score differently. Remove it, and give the agent normalize_obs=True.",
    REWARD: "The returns that are logged and evaluated are therefore scaled, and not the env's "
    "own. Remove it, and give the agent normalize_reward=True.",
}


def normalizers_in(stack: list[Any]) -> list[str]:
    """The kinds of normaliser, single or vector, among an env's layers."""
    return [kind for kind in _STATISTICS if _find(kind, stack)]


def warn_of(name: str, kinds: Collection[str]) -> None:
    """One warning for each kind, addressed to the line that makes the agent."""
    for kind, harm in _HARM.items():
        if kind in kinds:
            warnings.warn(f"{name} is wrapped in {kind}. {harm}", RlkitWarning, stacklevel=4)


def freeze_statistics(env: gym.Env, trained: list[Any]) -> None:
    """Makes the normalisers in `env` scale as those among the `trained` layers do now."""
    for kind, name in _STATISTICS.items():
        ours = _find(kind, layers(env))
        for layer, source in zip(ours, _find(kind, trained) or ours, strict=False):
            if getattr(source, name).count >= 1:
                setattr(layer, name, copy.deepcopy(getattr(source, name)))
                layer.update_running_mean = False
            else:
                warnings.warn(
                    f"{name_of(env)} is wrapped in {kind}, whose statistics from training "
                    "are not at hand, so evaluation starts them afresh. Use the agent's "
                    "normalize_obs and normalize_reward, which are saved and exported with it.",
                    RlkitWarning,
                    stacklevel=3,
                )


def normalized_alike(env: gym.Env, trained: list[Any]) -> gym.Env:
    """Adds the NormalizeObservation that `env` lacks, if it plainly belongs on the outside."""
    last = next((layer for layer in trained if not isinstance(layer, KEEP_OBSERVATIONS)), None)
    if last is None or not _find(OBSERVATION, [last]) or _find(OBSERVATION, layers(env)):
        return env
    raw = getattr(last.env, "single_observation_space", last.env.observation_space)
    return wrappers.NormalizeObservation(env, last.epsilon) if env.observation_space == raw else env


def _find(kind: str, stack: list[Any]) -> list[Any]:
    classes = getattr(wrappers, kind), getattr(wrappers.vector, kind)
    return [layer for layer in stack if isinstance(layer, classes)]
