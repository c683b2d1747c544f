"""Atari games with the preprocessing of Mnih et al. 2015, on ALE's native vector env."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlkit.common.errors import ConfigError
from rlkit.common.machine import usable_cores
from rlkit.common.options import Count, Fraction, Natural, check_value
from rlkit.env.layers import CLIP_REWARD, EPISODIC_LIFE, FRAME_STACK
from rlkit.env.makers import import_suite, require_spec
from rlkit.env.pools import Pool, PoolEnv, Results
from rlkit.env.suite import RenderMode, SuiteEnvs, checked, suite_envs, with_seed

_STICKY = 0.25  # the chance that a frame repeats the last action, from Machado et al. 2018
_FRAMES = 108_000  # half an hour of play
_SCREEN: dict[str, Any] = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}


def make_atari_env(
    env_id: str = "Alien-v5",
    num_envs: int = 8,
    device: Any = "cpu",
    seed: int = 0,
    frame_stack: int = 4,
    asynchronous: bool = False,
    **options: Any,
) -> SuiteEnvs:
    """Atari games, to give to an agent. With the defaults they are the plain id's.

    Args:
        env_id: Such as "ALE/Pong-v5", "Pong-v5" or "PongNoFrameskip-v4".
        seed: Mixed with the agent's seed, to choose the episodes.
        options: Those of `preprocessed`, such as `sticky_actions` and `episodic_life`.
    """
    env_id = _spec(env_id).id
    if options.get("preprocess") is not False or frame_stack != 4:
        options["frame_stack"] = frame_stack
    how = {"num_envs": num_envs, "device": device, "asynchronous": asynchronous}
    return suite_envs("atari", env_id, **how, env_id=env_id, seed=seed, **options)


def create(
    env_id: str = "Alien-v5",
    *,
    preprocess: bool = True,
    seed: int = 0,
    render_mode: str | None = None,
    **options: Any,
) -> gym.Env:
    """One env. With `preprocess=False` it is ALE's own, and takes ALE's options."""
    spec = _spec(env_id)
    if check_value("preprocess", preprocess, bool):
        return preprocessed(spec.id, seed=seed, render_mode=render_mode, **options)
    return with_seed(gym.make(spec, render_mode=render_mode, **options), seed)


@checked
def preprocessed(
    env_id: str,
    *,
    seed: Natural = 0,
    frame_stack: Count = 4,
    frame_skip: Count = 4,
    screen_size: Count = 84,
    grayscale: bool = True,
    noop_max: Natural = 30,
    fire_reset: bool = True,
    sticky_actions: bool | Fraction | None = None,
    full_action_space: bool = False,
    episodic_life: bool = True,
    clip_reward: bool = True,
    max_episode_steps: Count | None = None,
    num_threads: Count | None = None,
    render_mode: RenderMode = None,
) -> gym.Env:
    """One preprocessed game.

    Args:
        sticky_actions: True, False, or the chance of a repeat. By default, as the id has it.
        episodic_life, clip_reward: Change what is learned from, and never the reported scores.
        max_episode_steps: By default, 108,000 frames.
    """
    settings = _spec(env_id).kwargs
    if isinstance(settings["frameskip"], tuple):
        raise ConfigError(
            f"{env_id} skips a random number of frames, which the standard preprocessing does not. "
            f"Use ALE/{env_id.partition('-')[0]}-v5, or preprocess=False."
        )
    if sticky_actions is None:
        sticky_actions = settings["repeat_action_probability"]
    native = {
        "game": settings["game"],
        "stack_num": frame_stack,
        "frameskip": frame_skip,
        "img_height": screen_size,
        "img_width": screen_size,
        "grayscale": grayscale,
        "noop_max": noop_max,
        "use_fire_reset": fire_reset,
        "repeat_action_probability": _STICKY if sticky_actions is True else float(sticky_actions),
        "full_action_space": full_action_space,
        # ALE's own would hide the score, restart the game for a life, and repeat the last frame.
        "reward_clipping": False,
        "episodic_life": False,
        "max_num_frames_per_episode": 2**31 - 2,
    }
    metadata = {FRAME_STACK: frame_stack, CLIP_REWARD: clip_reward, EPISODIC_LIFE: episodic_life}
    make_pool = partial(
        AtariPool,
        seed=seed,
        metadata={**metadata, "render_fps": 60 / frame_skip},
        native=native,
        max_steps=max_episode_steps or _FRAMES // frame_skip,
        threads=num_threads or usable_cores(),  # ALE would count the whole machine's
        filmed=render_mode is not None,
    )
    return PoolEnv(make_pool, render_mode)


class AtariPool(Pool):
    """The native env shows only what it has preprocessed, so a second plays along for video."""

    reseed_after = 4096  # seeding reloads the ROM, which takes as long as 200 steps

    def __init__(
        self,
        count: int,
        *,
        seed: int,
        metadata: Mapping[str, Any],
        native: Mapping[str, Any],
        max_steps: int,
        threads: int,
        filmed: bool,
    ) -> None:
        from ale_py.vector_env import AtariVectorEnv

        super().__init__(count, seed, metadata)
        make = partial(AtariVectorEnv, num_envs=count, num_threads=min(count, threads), **native)
        self._games: Any = make()
        self._screens: Any = make(**_SCREEN) if filmed else None
        self.observation_space = self._games.single_observation_space
        self.action_space = self._games.single_action_space
        self._lengths, self._max_steps = np.zeros(count, np.int64), max_steps

    def _reset(self, rows: list[int], seeds: list[int | None]) -> np.ndarray:
        chosen = np.zeros(self.count, bool)
        chosen[rows], self._lengths[rows] = True, 0
        numbers = np.array([-1 if seed is None else seed for seed in seeds])
        if self._screens:
            self._frames = self._screens.reset(seed=numbers, options={"reset_mask": chosen})[0]
        obs, info = self._games.reset(seed=numbers, options={"reset_mask": chosen})
        self._lives = info["lives"]
        return obs

    def _step(self, actions: np.ndarray) -> Results:
        if self._screens:
            self._frames = self._screens.step(actions)[0]
        obs, reward, terminated, truncated, info = self._games.step(actions)
        self._lives = info["lives"]
        self._lengths += 1
        return obs, reward, terminated, truncated | (self._lengths >= self._max_steps)

    def render(self) -> np.ndarray:
        return self._frames[0, 0]

    def close(self) -> None:
        self._games = self._screens = None


def _spec(env_id: str) -> EnvSpec:
    env_id = check_value("env_id", env_id, str)
    import_suite("ALE/", env_id)
    if env_id not in gym.registry and "/" not in env_id and "NoFrameskip-" not in env_id:
        env_id = f"ALE/{env_id}" if "-v" in env_id else f"ALE/{env_id}-v5"
    spec = require_spec(env_id)
    if not str(spec.entry_point).startswith("ale_py."):
        raise ConfigError(f"{env_id!r} is not an Atari game. Give the id itself to the agent.")
    return spec
