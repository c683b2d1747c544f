"""What the collector asks of a group of environments, wherever they run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import EnvError, SpaceError
from rlkit.common.transitions import Transitions


class Episode(NamedTuple):
    """A finished episode. `success` is None unless its last info says."""

    env: int
    total_reward: float
    length: int
    success: bool | None


@dataclass
class Resumed:
    """How far saved episodes could be taken up again."""

    restarted: dict[int, str] = field(default_factory=dict)  # why an env began a new episode
    doubts: set[str] = field(default_factory=set)  # wrappers whose state came back different


class EnvGroup(ABC):
    """A collector's environments. After an error, only `start` and `close` may be called."""

    #: Set by `start`: each env's action mask, or None if they give none.
    mask: np.ndarray | None

    @abstractmethod
    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        """Takes up the `saved` episodes, or else resets env i with `seed + i`."""

    @abstractmethod
    def save(self) -> list[Any]:
        """What `start` needs to go on from here, as plain data."""

    @abstractmethod
    def close(self) -> None:
        """Releases whatever rlkit made."""

    def has_masks(self) -> bool:
        return self.mask is not None

    def pids(self) -> list[int]:
        """The processes that hold the envs, other than this one."""
        return []


class Stepper(EnvGroup):
    """Environments that step together."""

    #: With `mask`, what the next action is chosen from. A step replaces them, never writes them.
    obs: Leaves
    first: np.ndarray

    @abstractmethod
    def step(
        self, action: Leaves, extras: dict[str, np.ndarray], episodes: list[Episode]
    ) -> Transitions:
        """Steps every env, appends the episodes that ended, and returns the real transitions."""

    def progress(self) -> list[int]:
        """Changes when an env that the user can reach is reset or stepped, as far as that shows."""
        return []

    def saves_live_state(self) -> bool:
        """Whether `save` reads the envs as they are now, and not a record of their episodes."""
        return False

    def forget(self) -> None:
        """Drops what is assumed of the envs, before a `start`, as someone else has used them."""


def failure(env: int | None, step: int, problem: Exception | str) -> EnvError:
    """The error for a `problem` at a step of an episode. Step 0 is the reset."""
    if isinstance(problem, Exception) and not isinstance(problem, SpaceError):
        problem = f"it raised {type(problem).__name__}: {problem}"
    who = "The vector env" if env is None else f"Env {env}"
    when = f"at step {step}" if step else "on reset (step 0)"
    of = "" if env is None or not step else " of its episode"
    return EnvError(f"{who} failed {when}{of}: {str(problem).rstrip('.')}.")
