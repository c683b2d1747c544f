"""Real observations, kept during training, on which an exported file is checked and calibrated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rlkit.common.codec import Codec, Leaves
from rlkit.common.transitions import Transitions

CLIP = 32  # consecutive steps of one env, so that a planner's memory fills
_MOST_CLIPS = 16
_MOST_BYTES = 2**23
_SPACING = 16  # the pause after a clip is this many times shorter than the training so far


class Observations(NamedTuple):
    """Rows in time order. `first` marks each that does not follow on from the row before."""

    obs: Leaves
    mask: np.ndarray | None
    first: np.ndarray

    def take(self, rows: np.ndarray) -> "Observations":
        mask = None if self.mask is None else self.mask[rows]
        return Observations([leaf[rows] for leaf in self.obs], mask, self.first[rows])


class Recording:
    """The latest clips, from the envs in turn. They span about the last 60% of a long training.

    Call `add` whenever the step count has reached `due`.
    """

    def __init__(self, codec: Codec, num_envs: int) -> None:
        size = sum(leaf.size * leaf.dtype.itemsize for leaf in codec.leaves)
        self._capacity = CLIP * max(1, min(_MOST_CLIPS, _MOST_BYTES // (CLIP * size)))
        self._codec, self._num_envs = codec, num_envs
        self._rows: list[tuple[Leaves, np.ndarray | None, bool]] = []
        self._env = self.due = 0

    def add(self, transitions: Transitions, steps: int) -> None:
        for row in (transitions.env == self._env).nonzero()[0].tolist():
            if self._keep(transitions, row):
                self._env, self.due = (self._env + 1) % self._num_envs, steps + steps // _SPACING
                return

    def add_given(self, piece: Transitions, start: int, total: int) -> None:
        """Takes clips evenly from a data set of `total` rows, in which `piece` is at `start`."""
        clips = self._capacity // CLIP
        clip, place = np.divmod(np.arange(start, start + len(piece)), max(CLIP, total // clips))
        for row in np.flatnonzero((place < CLIP) & (clip < clips)).tolist():
            self._keep(piece, row)

    def observations(self) -> Observations | None:
        if not self._rows:
            return None
        obs, masks, first = zip(*self._rows, strict=True)
        mask = next((mask for mask in masks if mask is not None), None)
        if mask is not None:  # the agent may have moved between envs with and without masks
            mask = np.stack([np.ones_like(mask) if own is None else own for own in masks])
        return Observations(list(map(np.stack, zip(*obs, strict=True))), mask, np.array(first))

    def state_dict(self) -> dict[str, Any]:
        kept = self.observations()
        return {"env": self._env, "due": self.due, "rows": kept._asdict() if kept else None}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._env, self.due, self._rows = int(state["env"]), int(state["due"]), []
        if state["rows"] is not None:
            obs, masks, first = Observations(**state["rows"])
            obs = self._codec.batch(self._codec.unflatten(obs), len(first))
            for row, starts in enumerate(first.tolist()):
                mask = None if masks is None else masks[row]
                self._rows.append(([leaf[row] for leaf in obs], mask, starts))

    def _keep(self, transitions: Transitions, row: int) -> bool:
        """Whether the row ends a clip."""
        rows, masks = self._rows, transitions.mask
        obs = [leaf[row].copy() for leaf in transitions.obs]
        first = not len(rows) % CLIP or bool(transitions.first[row])
        rows.append((obs, None if masks is None else masks[row].copy(), first))
        if len(rows) % CLIP:
            return False
        del rows[: -self._capacity]
        return True
