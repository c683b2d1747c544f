"""Plays a fixed number of episodes with a policy."""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rlkit.common.codec import Leaves
from rlkit.common.dialogue import Situation
from rlkit.common.errors import ConfigError, EnvError, RlkitWarning
from rlkit.common.options import Count, Natural, check_value
from rlkit.common.prose import Prose
from rlkit.common.seeding import derive_seed
from rlkit.env import EnvSource
from rlkit.env.layers import EVALUATION_OPTIONS, autoreset_mode_of, layers
from rlkit.rollout import env_state
from rlkit.rollout.collector import Collector
from rlkit.rollout.stepper import Episode

Act = Callable[[Leaves, np.ndarray | None, np.ndarray], Leaves]
OnFrame = Callable[[np.ndarray], object]

_MOST_COPIES = 16
_RESTING = Situation("", (), "")


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One return and length an episode. `success_rate` is None if the env reports no success."""

    returns: np.ndarray
    lengths: np.ndarray
    success_rate: float | None = None
    invalid_actions: int = 0  # the steps with info["invalid_action"]
    usage: Mapping[str, float] = field(default_factory=dict)  # a backbone's tokens and cost
    #: Each agent's return in each episode, if an episode's last info has "agent_returns".
    agent_returns: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def mean_return(self) -> float:
        return float(self.returns.mean())

    @property
    def std_return(self) -> float:
        return float(self.returns.std())

    def __str__(self) -> str:
        success = "" if self.success_rate is None else f", success {self.success_rate:.0%}"
        spread = f"{self.mean_return:.4g} ± {self.std_return:.3g}"
        return f"return {spread} over {len(self.returns)} episodes{success}"


def evaluate(
    act: Act,
    source: EnvSource,
    *,
    episodes: int,
    seed: int,
    own: bool = False,
    on_frame: OnFrame | None = None,
    max_steps: int = 30_000,
) -> Evaluation:
    """Plays `episodes` episodes on copies of the source's env or, if `own`, on its own envs.

    Of n envs, env i plays episodes i, i + n, … however long the others take, since keeping the
    first to finish would favour short ones. With `on_frame`, one env plays them all. An env
    without a TimeLimit is cut off after `max_steps` steps, with a warning.
    """
    episodes = check_value("The number of episodes", episodes, Count)
    seed = derive_seed(check_value("seed", seed, Natural), "evaluation")
    examined: list[_Examined]
    if own and source.vector is not None:
        played, examined = _play_vector(act, source, episodes, seed, on_frame, max_steps), []
    else:
        with ExitStack() as stack:
            if own:
                envs = source.borrow()[: 1 if on_frame else episodes]
            else:
                envs = _copies(source, episodes, on_frame is not None, stack)
            played, examined = _play_singles(act, envs, episodes, seed, on_frame, max_steps)
    successes = [episode.success for episode in played]
    return Evaluation(
        np.array([episode.total_reward for episode in played]),
        np.array([episode.length for episode in played]),
        None if set(successes) == {None} else successes.count(True) / episodes,
        sum(env.invalid for env in examined),
        agent_returns=_by_agent(examined),
    )


class _Examined(gym.Wrapper):
    """Seeds each episode by its number, so that results do not depend on how many envs play.

    A text task rests once it has played its share, as every further turn would cost tokens.
    """

    def __init__(self, env: gym.Env, seeds: range, max_steps: float, filmed: bool) -> None:
        super().__init__(env)
        self.metadata = {**env.metadata, "replayable": False}  # no need to log actions
        self.frames: list[Any] = []
        self.cut = self.invalid = 0
        self.agent_returns: dict[int, Mapping[str, float]] = {}  # by the episode's seed
        self._seeds, self._filmed = iter(seeds), filmed
        self._counts, self._steps, self._episode = False, 0, 0
        limited = any(isinstance(layer, gym.wrappers.TimeLimit) for layer in layers(env))
        self._max_steps = math.inf if limited else max_steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        seed = next(self._seeds, None)
        self._counts, self._steps, self._episode = seed is not None, 0, seed or 0
        if self._rests():
            return _RESTING.to_obs(), {}
        if env_state.keeps_world(self.unwrapped):
            env_state.renew_world(self.unwrapped)
        options = self.metadata.get(EVALUATION_OPTIONS)
        result = self.env.reset(seed=seed, **({"options": options} if options else {}))
        self._film()
        return result

    def step(self, action: Any) -> Any:
        if self._rests():
            return _RESTING.to_obs(), 0.0, False, False, {}
        result = self.env.step(action)
        self._steps += 1
        self.invalid += self._counts and bool(result[4].get("invalid_action"))
        if self._counts and "agent_returns" in result[4]:
            self.agent_returns[self._episode] = result[4]["agent_returns"]
        self._film()
        if self._steps < self._max_steps or result[2] or result[3]:
            return result
        self.cut += self._counts
        return *result[:3], True, result[4]

    def _rests(self) -> bool:
        return not self._counts and isinstance(self.action_space, Prose)

    def _film(self) -> None:
        if self._filmed and self._counts:
            self.frames.append(np.array(self.env.render()))


def _by_agent(examined: list[_Examined]) -> dict[str, np.ndarray]:
    """In the order of the episodes. An agent that one of them does not name has 0 there."""
    by_seed = {seed: found for env in examined for seed, found in env.agent_returns.items()}
    episodes = [by_seed[seed] for seed in sorted(by_seed)]
    agents = dict.fromkeys(agent for episode in episodes for agent in episode)
    return {agent: np.array([episode.get(agent, 0.0) for episode in episodes]) for agent in agents}


def _copies(source: EnvSource, episodes: int, filmed: bool, stack: ExitStack) -> list[gym.Env]:
    """Several copies of a simulator, but only one of an env that may be scarce or on screen."""
    envs = [stack.enter_context(closing(source.fresh("rgb_array" if filmed else None)))]
    if source.replayable and not filmed and envs[0].render_mode != "human":
        rounds = math.ceil(episodes / _MOST_COPIES)
        for _ in range(1, math.ceil(episodes / rounds)):
            envs.append(stack.enter_context(closing(source.fresh())))
    return envs


def _play_singles(
    act: Act,
    envs: list[gym.Env],
    episodes: int,
    seed: int,
    on_frame: OnFrame | None,
    max_steps: int,
) -> tuple[list[Episode], list[_Examined]]:
    """The episodes, and the envs with what else they noted."""
    if on_frame:
        _check_renders(envs[0])
    examined = [
        _Examined(env, range(seed + i, seed + episodes, len(envs)), max_steps, bool(on_frame))
        for i, env in enumerate(envs)
    ]
    frames = examined[0].frames

    def show(last: bool) -> None:
        while on_frame and frames:
            on_frame(frames.pop(0))

    played = _play(act, EnvSource(examined), episodes, len(envs), seed, show, math.inf)
    if cut := sum(env.cut for env in examined):
        warnings.warn(
            f"{cut} of {episodes} evaluation episodes had not ended after {max_steps:,} steps and "
            "were cut there. Wrap the env in a TimeLimit to choose the length.",
            RlkitWarning,
            stacklevel=3,
        )
    return played, examined


def _play_vector(
    act: Act,
    source: EnvSource,
    episodes: int,
    seed: int,
    on_frame: OnFrame | None,
    max_steps: int,
) -> list[Episode]:
    vector: Any = source.vector
    if on_frame:
        _check_renders(vector)

    def show(last: bool) -> None:
        # In the other modes the env has been reset by now, and its last frame is gone.
        if on_frame and (not last or autoreset_mode_of(vector) is AutoresetMode.NEXT_STEP):
            on_frame(np.array(vector.render()[0]))

    players = 1 if on_frame else min(episodes, source.num_envs)
    return _play(act, source, episodes, players, seed, show, max_steps)


def _play(
    act: Act,
    source: EnvSource,
    episodes: int,
    players: int,
    seed: int,
    show: Callable[[bool], None],
    patience: float,
) -> list[Episode]:
    """The episodes in order, of which number k is played by env k % players.

    `show(last)` is called before each step, and once more after the last.
    """
    collector = Collector(source, seed=seed)
    played: dict[int, Episode] = {}
    playing = list(range(players))  # the number of each env's episode
    waited = 0

    def tally() -> None:
        nonlocal waited
        for episode in collector.episodes:
            if episode.env < players and playing[episode.env] < episodes:
                played[playing[episode.env]], waited = episode, 0
                playing[episode.env] += players
                if len(played) == episodes:
                    show(True)
        collector.episodes.clear()

    def explore(obs: Leaves, mask: np.ndarray | None, first: np.ndarray) -> tuple[Leaves, dict]:
        tally()  # one `collect` may take several steps
        if len(played) < episodes:
            show(False)
        return act(obs, mask, first), {}

    with closing(collector):
        while len(played) < episodes:
            if waited > patience:
                raise EnvError(
                    f"No evaluation episode of {source.name} has ended in {patience:,} steps, and "
                    "a vector env's episodes cannot be cut short. Give its envs a TimeLimit."
                )
            collector.collect(explore)
            waited += 1
            tally()
    return [played[number] for number in range(episodes)]


def _check_renders(env: Any) -> None:
    if env.render_mode != "rgb_array":
        raise ConfigError(
            f"Frames need an evaluation env made with render_mode='rgb_array', but {env} has "
            f"{env.render_mode!r}."
        )
