"""The collector: the only code that turns environments into experience."""

import copy
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import CheckpointError, EnvError, RlkitWarning
from rlkit.common.options import Natural, Positive, check_value
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.rollout.backlog import top_up
from rlkit.rollout.reader import Reader, mask_comes_and_goes
from rlkit.rollout.serial import SerialStepper
from rlkit.rollout.stepper import Episode, Resumed, Stepper
from rlkit.rollout.vector import VectorStepper
from rlkit.rollout.workers import WorkerStepper, check_workers

#: (obs, mask, first) to (action, extras). It must return new arrays each time.
Explore = Callable[[Leaves, np.ndarray | None, np.ndarray], tuple[Leaves, dict[str, np.ndarray]]]


class Collector:
    """Steps a source's envs together, and yields real transitions whatever their autoreset mode.

    Nothing starts until the first `collect`. After an error or `close`, the next one starts new
    episodes. `timeout` is the seconds that a worker may take over one step.
    """

    def __init__(
        self, source: EnvSource, *, seed: int, num_workers: int = 0, timeout: float = 60.0
    ) -> None:
        self.source = source
        self.num_envs = source.num_envs
        self.num_workers: int = check_value("num_workers", num_workers, Natural)
        self.timeout: float = check_value("timeout", timeout, Positive)
        if self.num_workers:
            check_workers(source, self.num_workers)
        #: Finished episodes, for the caller to read and clear.
        self.episodes: list[Episode] = []
        #: Whether the envs give action masks. None until that is known.
        self.masked: bool | None = None
        self._seed = seed
        self._starts = 0  # how often envs were seeded, so that no start repeats an earlier one
        self._stepper: Stepper | None = None
        self._running: Stepper | None = None  # the stepper, while its episodes can go on
        self._finalizer: weakref.finalize | None = None
        self._saved: list[Any] | None = None  # episodes to take up at the next `collect`
        self._waiting: Transitions | None = None

    def collect(self, explore: Explore) -> Transitions:
        """Exactly `num_envs` real transitions, with the actions that `explore` chooses."""
        stepper = self._running or self._start()
        self._running = None  # stays so if the step is cut short
        while True:
            action, extras = explore(stepper.obs, stepper.mask, stepper.first)
            rows = stepper.step(action, extras, self.episodes)
            if self._waiting is None and len(rows.reward) == self.num_envs:
                break
            ready, self._waiting = top_up(self._waiting, rows, self.num_envs)
            if ready is not None:
                rows = ready
                break
        self._running = stepper
        return rows

    def state_dict(self) -> dict[str, Any]:
        """JSON scalars and arrays, from which any number of workers can go on."""
        waiting = None if self._waiting is None else self._waiting.state_dict()
        return {
            "starts": self._starts,
            "masked": self.masked,
            "num_envs": self.num_envs,
            "envs": self._save_envs(),
            "waiting": waiting,
            "episodes": [list(episode) for episode in self.episodes],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Takes a state. The envs are left alone until the next `collect`."""
        try:
            state = copy.deepcopy(dict(state))
            starts, masked, saved = int(state["starts"]), state["masked"], state["envs"]
            episodes = [Episode(*episode) for episode in state["episodes"]]
            waiting = None
            if state["waiting"] is not None and state["num_envs"] == self.num_envs:
                waiting = Transitions.from_state_dict(state["waiting"])
            if saved is not None and not all(isinstance(env, Mapping) for env in saved):
                raise TypeError("envs must be a list of dicts")
        except (KeyError, TypeError, ValueError) as error:
            raise CheckpointError(f"This is not a collector's state: {error!r}.") from error
        self._starts, self.masked, self._saved, self._waiting = starts, masked, saved, waiting
        self._running, self.episodes[:] = None, episodes

    def close(self) -> None:
        """Stops the workers and closes the envs that rlkit made, but not the user's objects."""
        self._stepper = self._running = None
        if self._finalizer is not None:
            self._finalizer()
        self.source.close()

    def _start(self) -> Stepper:
        if self._stepper is None:
            self._stepper = self._open()
            self._finalizer = weakref.finalize(self, self._stepper.close)
        stepper, saved = self._stepper, self._saved
        seed = derive_seed(self._seed, "envs", self._starts)
        if saved is None:
            self._starts += 1
            resumed = stepper.start(seed, None)
        elif len(saved) == self.num_envs:
            resumed = stepper.start(seed, saved)
        else:
            stepper.start(seed, None)
            reason = f"the run was saved with {len(saved)} envs, and now has {self.num_envs}"
            resumed = Resumed(dict.fromkeys(range(self.num_envs), reason))
        self._starts += bool(resumed.restarted)
        masked = stepper.mask is not None
        if self.masked not in (None, masked):
            raise EnvError(f"{self.source.name} has changed: {mask_comes_and_goes(masked)}")
        self.masked, self._saved, self._running = masked, None, stepper
        self._report(resumed)
        return stepper

    def _open(self) -> Stepper:
        source = self.source
        if self.num_workers:
            return WorkerStepper(source, self.num_workers, self.timeout)
        reader = Reader(source.observation_space, source.action_space)
        if source.vector is not None:
            return VectorStepper(source.vector, reader, replayable=source.replayable)
        return SerialStepper(source.take(), reader, owned=source.maker is not None)

    def _save_envs(self) -> list[Any] | None:
        stepper = self._running
        if stepper is None:
            return copy.deepcopy(self._saved)
        try:
            return stepper.save()
        except EnvError as error:  # a worker was lost, but the rest of the run is worth saving
            self._running = None
            _warn(f"{error} The state is saved without the episodes under way.")
            return None
        except KeyboardInterrupt:
            self._running = None
            raise

    def _report(self, resumed: Resumed) -> None:
        if resumed.restarted:
            index, reason = next(iter(resumed.restarted.items()))
            _warn(
                f"{len(resumed.restarted)} of {self.num_envs} envs of {self.source.name} start new "
                f"episodes, so the run does not go on exactly as it would have. Env {index}: "
                f"{reason}."
            )
        if resumed.doubts:
            _warn(
                f"The wrapper {', '.join(sorted(resumed.doubts))} holds other data than when it "
                "was saved, so the run may not go on exactly as it would have. Give it "
                "state_dict and load_state_dict."
            )


def _warn(message: str) -> None:
    warnings.warn(message, RlkitWarning, stacklevel=4)
