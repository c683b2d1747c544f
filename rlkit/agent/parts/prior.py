"""Experience that an off-policy agent is given, and did not collect."""

import warnings
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rlkit.common.errors import ConfigError, DataError, RlkitWarning
from rlkit.common.transitions import Transitions
from rlkit.rollout.durations import DURATION
from rlkit.xploit.storage import Replay

if TYPE_CHECKING:
    from rlkit.agent.off_policy import OffPolicyAgent


@dataclass
class Prior:
    """How much of `prior_experience` an agent has taken in, so that no row goes in twice."""

    rows: int = 0
    checksum: int = 0
    observed: int = 0  # by the normalisers, which outlast a replay that is not saved
    stored: int = 0

    def load_into(self, agent: "OffPolicyAgent") -> None:
        """Reads all of it before storing any, so a refusal changes nothing."""
        if self.rows and self.stored == self.rows:
            return
        rows, checksum = _survey(agent.prior_experience())
        if self.observed and (rows, checksum) != (self.rows, self.checksum):
            raise DataError(
                f"This agent was trained on {self.rows:,} rows of data, but the {rows:,} that it "
                "now finds are others. Put the first data back, or go on with finetune()."
            )
        if not rows:
            return
        _check_room(agent.storage, len(agent.storage) + rows - self.stored)
        self.rows, self.checksum, end = rows, checksum, 0
        agent._saved_at = None
        for piece in agent.prior_experience():
            start, end = end, end + len(piece)
            if end > self.stored:
                usual = {DURATION: np.ones(len(piece), np.float32)}
                agent.storage.store(replace(piece, extras=usual | piece.extras))
                self.stored = end
                if end <= self.observed and agent._curiosity:  # its notes went with the replay
                    agent._curiosity.watch(piece, agent.storage)
            if end > self.observed:
                agent._observe(piece)
                agent._recording.add_given(piece, start, rows)
                agent.actor.masked |= piece.mask is not None
                self.observed = end

    def check_swap(self, old: Replay, new: Replay) -> None:
        if self.stored:
            _check_room(new, len(old))

    def warn_of_overwriting(self, replay: Replay, steps: int) -> None:
        if self.stored and len(replay) + steps > replay.capacity:
            warnings.warn(
                f"{type(replay).__name__} holds up to {replay.capacity:,} rows, so new ones will "
                "overwrite the data that it was given. To keep that, set a larger capacity.",
                RlkitWarning,
                stacklevel=2,
            )


def _survey(pieces: Iterable[Transitions]) -> tuple[int, int]:
    rows = checksum = 0
    for piece in pieces:
        rows += len(piece)
        masks = () if piece.mask is None else (piece.mask,)
        ends = piece.terminated, piece.truncated
        for array in (*piece.obs, *piece.action, piece.reward, *piece.next_obs, *ends, *masks):
            checksum = zlib.crc32(array.tobytes(), checksum)
    return rows, checksum


def _check_room(replay: Replay, rows: int) -> None:
    if rows > replay.capacity:
        raise ConfigError(
            f"{type(replay).__name__} has room for {replay.capacity:,} rows, but the agent's data "
            f"takes {rows:,}. Give the storage at least that capacity."
        )
