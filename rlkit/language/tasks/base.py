"""What every text task is: a Gymnasium env that keeps the dialogue and reads the replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from rlkit.common.dialogue import SEPARATOR, Situation, dialogue_space
from rlkit.common.errors import ConfigError, EnvError, RlkitError, SpaceError, suggest
from rlkit.common.options import Natural, check_value
from rlkit.common.prose import Prose, clipped, to_bytes
from rlkit.common.replies import action_in, is_thought, match_choice
from rlkit.env.layers import EVALUATION_OPTIONS

_GENERATED = 2**30  # how many tasks a split has if they are made as needed


class Scene(NamedTuple):
    """How an episode starts. Put what episodes share first in `task`, where it is cached once."""

    task: str
    observation: str
    choices: Sequence[str] = ()  # single lines; none if the agent has to write its action


class Outcome(NamedTuple):
    """What an action led to."""

    observation: str
    choices: Sequence[str] = ()
    reward: float = 0.0
    done: bool = False
    success: bool = False


@dataclass(frozen=True)
class Sizes:
    """The most bytes of each text. Storage holds that many for every step."""

    task: int = 2_048
    history: int = 16_384
    observation: int = 2_048
    choices: int = 4_096
    action: int = 1_024  # the whole reply, with any reasoning before the action


class InvalidActionError(RlkitError):
    """Raised by `respond`, before anything has changed. The agent is shown the message."""


class TextEnv(gym.Env):
    """A subclass gives `begin` and `respond`, and `count` if its tasks are a fixed set.

    A reply that is not understood costs a step, earns nothing, and gets feedback.

    Args:
        max_steps: The replies after which an episode is truncated.
        history: How many earlier turns an observation holds. None is all that fit.
        split: The tasks to play. Left out, training plays the first of `splits`, and evaluation
            the last.
    """

    splits: ClassVar[tuple[str, ...]] = ("train", "test")

    def __init__(
        self,
        *,
        max_steps: int,
        history: int | None = None,
        split: str | None = None,
        sizes: Sizes = Sizes(),
    ) -> None:
        self.max_steps, self.history = max_steps, history
        self.split = self._known(self.splits[0] if split is None else split)
        self.sizes = sizes = replace(sizes, history=1) if history == 0 else sizes
        self.observation_space = dialogue_space(
            task=sizes.task,
            history=sizes.history,
            observation=sizes.observation,
            choices=sizes.choices,
        )
        self.action_space = Prose(sizes.action)
        evaluated = {"split": self.splits[-1] if split is None else split}
        self.metadata = {"render_modes": [], "replayable": True, EVALUATION_OPTIONS: evaluated}
        self._now: Situation | None = None

    # What a task fills in.

    def count(self, split: str) -> int:
        """How many tasks the split has."""
        return _GENERATED

    def begin(self, split: str, number: int) -> Scene:
        """Starts a task. The same arguments always give the same one."""
        raise NotImplementedError

    def respond(self, action: str) -> Outcome:
        """Plays one of the choices or, where there are none, whatever the agent wrote."""
        raise NotImplementedError

    def solution(self) -> str:
        """The next action of a winning plan, from the task's own answers."""
        raise NotImplementedError

    def understand(self, action: str, choices: Sequence[str]) -> str:
        """The choice that an action names. An override may accept other wordings.

        It must depend on nothing but its arguments, as agents use it to sort proposals.
        """
        if (choice := match_choice(action, choices)) is None:
            raise InvalidActionError("That is not one of the admissible actions.")
        return choice

    # Gymnasium's calls.

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Consecutive seeds give different tasks. `options` may name a "split" and a "task"."""
        super().reset(seed=seed)
        options = options or {}
        if unknown := options.keys() - {"split", "task"}:
            raise ConfigError(f"reset has no option {min(unknown)!r}. Give split or task.")
        split = self._known(options.get("split", self.split))
        count = self.count(split)
        if "task" in options:
            number = check_value("task", options["task"], Natural)
            if number >= count:
                raise ConfigError(f"There is no task {number}: the split {split} has {count}.")
        elif seed is None:
            number = int(self.np_random.integers(count))
        else:
            number = seed % count if count >= _GENERATED else int(_shuffled(count)[seed % count])
        self._now = None
        scene = self.begin(split, number)
        self._steps, self._scene = 0, scene.observation
        self._now = self._fitted(scene.task, (), scene.observation, scene.choices)
        return self._now.to_obs(), {"split": split, "task": number}

    def step(self, action: str) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        before = self._now
        if before is None:
            raise EnvError("There is no episode under way. Call reset first.")
        if not isinstance(action, str):
            raise SpaceError(f"An action must be text, but is {action!r:.80}.")
        reply, invalid = _clean(action, None), False
        try:
            wanted = wanted_action(reply, before.choices)
            outcome = self.respond(
                self.understand(wanted, before.choices) if before.choices else wanted
            )
            self._scene = outcome.observation
        except InvalidActionError as feedback:
            again = f"\n{self._scene}" if self.history is not None else ""
            outcome, invalid = Outcome(f"{feedback}{again}", before.choices), True
        self._steps += 1
        turns = (*before.turns, (before.observation, _clean(reply, self.sizes.action)))
        now = self._fitted(before.task, turns, outcome.observation, outcome.choices, invalid)
        truncated = not outcome.done and self._steps >= self.max_steps
        self._now = None if outcome.done or truncated else now
        info = {"is_success": outcome.success, "invalid_action": invalid}
        return now.to_obs(), float(outcome.reward), outcome.done, truncated, info

    def _known(self, split: str) -> str:
        if split not in self.splits:
            raise ConfigError(f"There is no split {split!r}. {suggest(str(split), self.splits)}")
        return split

    def _fitted(
        self,
        task: str,
        turns: tuple[tuple[str, str], ...],
        observation: str,
        choices: Sequence[str],
        invalid: bool = False,
    ) -> Situation:
        """Texts lose their ends. A history that overflows loses its older half."""
        sizes = self.sizes
        if self.history is not None:
            turns = turns[max(len(turns) - self.history, 0) :]
        while sum(len(to_bytes(text)) + 1 for turn in turns for text in turn) > sizes.history:
            turns = turns[-(-len(turns) // 2) :]
        if isinstance(choices, str):
            raise EnvError(f"choices is the text {choices!r:.80}. Give a list of texts.")
        listed = tuple(dict.fromkeys(choices))
        if bad := [c for c in listed if not c or "\n" in c or len(to_bytes(c)) > sizes.action]:
            raise EnvError(
                f"A choice must be one line of 1 to {sizes.action} bytes, but got {bad[0]!r:.80}."
            )
        if (needed := len(to_bytes("\n".join(listed)))) > sizes.choices:
            raise EnvError(f"The choices take {needed:,} bytes. Raise sizes.choices to hold them.")
        task, observation = _clean(task, sizes.task), _clean(observation, sizes.observation)
        return Situation(task, turns, observation, listed, invalid)


def wanted_action(reply: str, choices: Sequence[str]) -> str:
    """What a reply asks for, before `understand` matches that to a choice."""
    action = reply.strip() if reply.strip() in choices else action_in(reply)
    if is_thought(action) and action not in choices:
        raise InvalidActionError("That is only a thought. Add 'Action:' and your action.")
    return action


def _clean(text: str, max_bytes: int | None) -> str:
    text = text.replace(SEPARATOR, " ")
    return text if max_bytes is None else clipped(text, max_bytes)


@cache
def _shuffled(count: int) -> np.ndarray:
    """So that a run of seeds covers every kind of task. RandomState's stream never changes."""
    return np.random.RandomState(0).permutation(count)
