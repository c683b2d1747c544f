"""What every collector does: start envs, take up saved episodes, save and close."""

import copy
import warnings
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from rlkit.common.actions import ActionCodec
from rlkit.common.errors import CheckpointError, ClusterError, EnvError, RlkitWarning
from rlkit.common.internal import internal
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.rollout.backlog import join
from rlkit.rollout.durations import Durations
from rlkit.rollout.reader import mask_comes_and_goes
from rlkit.rollout.stepper import EnvGroup, Episode, Resumed

Group = TypeVar("Group", bound=EnvGroup)


class BaseCollector(ABC, Generic[Group]):
    """All collectors share one kind of state, so each can go on from any other's."""

    def __init__(self, source: EnvSource, seed: int) -> None:
        self.source = source
        self.num_envs = source.num_envs
        #: Finished episodes, for the caller to read and clear.
        self.episodes: list[Episode] = []
        #: Whether the envs give action masks. None until that is known.
        self.masked: bool | None = None
        #: For a caller that weights rows by duration, and so needs one for each collector.
        self.durations: Durations | None = None
        self._seed = seed
        self._starts = 0  # how often envs were seeded, so that no start repeats an earlier one
        self._group: Group | None = None
        self._running: Group | None = None  # the group, while its episodes can go on
        self._finalizer: weakref.finalize | None = None
        self._saved: list[Any] | None = None  # episodes to take up at the next `collect`
        self._waiting: Transitions | None = None
        self._ended: deque[Episode] = deque()  # episodes whose last rows are still waiting

    @abstractmethod
    def _open(self) -> Group:
        """The envs, not yet started."""

    @internal
    def pids(self) -> list[int]:
        """The processes that hold the envs, other than this one."""
        return self._group.pids() if self._group else []

    def metrics(self) -> dict[str, float]:
        """Figures for the run's log."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """JSON scalars and arrays, from which any number of workers can go on."""
        waiting = None if self._waiting is None else self._waiting.state_dict()
        return {
            "starts": self._starts,
            "masked": self.masked,
            "num_envs": self.num_envs,
            "envs": self._save_envs(),
            "waiting": waiting,
            "episodes": [list(episode) for episode in (*self.episodes, *self._ended)],
            "unreported": len(self._ended),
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
            reported = len(episodes) - (int(state["unreported"]) if waiting else 0)
            if saved is not None and not all(isinstance(env, Mapping) for env in saved):
                raise TypeError("envs must be a list of dicts")
        except (KeyError, TypeError, ValueError) as error:
            raise CheckpointError(f"This is not a collector's state: {error!r}.") from error
        self._starts, self.masked, self._saved, self._waiting = starts, masked, saved, waiting
        self._running, self.episodes[:] = None, episodes[:reported]
        self._ended = deque(episodes[reported:])

    @internal
    def take_up(self, seed: int, saved: list[Any] | None) -> tuple[Resumed, bool]:
        """Starts as part of a larger collector, which reports the result. Tells if it has masks."""
        group = self._opened()
        resumed = group.start(seed, saved)
        self.masked, self._running = group.has_masks(), group
        return resumed, self.masked

    @internal
    def put_back(self, rows: Transitions) -> None:
        """Undoes the latest `collect`, whose `episodes` are unread. The next gives them again."""
        self._waiting = rows if self._waiting is None else join(rows, self._waiting)
        self._ended.extendleft(reversed(self.episodes))
        self.episodes.clear()

    def close(self) -> None:
        """Stops the workers and closes the envs that rlkit made, but not the user's objects."""
        self._group = self._running = None
        if self._finalizer is not None:
            self._finalizer()
        self.source.close()

    def _report_ended(self, rows: Transitions) -> None:
        """Reports the episodes that end in `rows`, which are being handed over."""
        if self._ended:
            ends = min(int((rows.terminated | rows.truncated).sum()), len(self._ended))
            self.episodes += [self._ended.popleft() for _ in range(ends)]

    def _opened(self) -> Group:
        if self._group is None:
            self._group = self._open()
            self._finalizer = weakref.finalize(self, self._group.close)
        return self._group

    def _start(self) -> Group:
        group, saved = self._opened(), self._saved
        seed = derive_seed(self._seed, "envs", self._starts)
        if saved is None:
            self._starts += 1
            resumed = group.start(seed, None)
        elif len(saved) == self.num_envs:
            resumed = group.start(seed, saved)
        else:
            group.start(seed, None)
            reason = f"the run was saved with {len(saved)} envs, and now has {self.num_envs}"
            resumed = Resumed(dict.fromkeys(range(self.num_envs), reason))
        self._starts += bool(resumed.restarted)
        masked = group.has_masks()
        if self.masked not in (None, masked):
            raise EnvError(f"{self.source.name} has changed: {mask_comes_and_goes(masked)}")
        self.masked, self._saved, self._running = masked, None, group
        self._report(resumed)
        if self.source.has_mask_method and not masked:
            warn(_unread_masks(self.source))
        return group

    def _save_envs(self) -> list[Any] | None:
        group = self._running
        if group is None:
            return copy.deepcopy(self._saved)
        try:
            return group.save()
        except (EnvError, ClusterError) as error:  # the rest of the run is still worth saving
            self._running = None
            warn(f"{error} The state is saved without the episodes under way.")
            return None
        except KeyboardInterrupt:
            self._running = None
            raise

    def _report(self, resumed: Resumed) -> None:
        if resumed.restarted:
            index, reason = next(iter(resumed.restarted.items()))
            warn(
                f"{len(resumed.restarted)} of {self.num_envs} envs of {self.source.name} start new "
                f"episodes, so the run does not go on exactly as it would have. Env {index}: "
                f"{reason}."
            )
        if resumed.doubts:
            warn(
                f"The wrapper {', '.join(sorted(resumed.doubts))} holds other data than when it "
                "was saved, so the run may not go on exactly as it would have. Give it "
                "state_dict and load_state_dict."
            )


def _unread_masks(source: EnvSource) -> str:
    advice = (
        "A vector env hides it. Pass a function that makes one env, wrap each sub-env in "
        "rlkit.env.MaskFromMethod, or give info['action_mask']"
        if source.vector is not None and ActionCodec(source.action_space).mask_width
        else "Have it return a mask, and use Discrete or MultiDiscrete actions"
    )
    return (
        f"{source.name} has action_masks(), but no mask is read from it, so forbidden actions may "
        f"be chosen. {advice}."
    )


def warn(message: str) -> None:
    warnings.warn(message, RlkitWarning, stacklevel=4)
