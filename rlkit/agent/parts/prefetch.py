"""Copies the next replay batch to the GPU while it learns from this one."""

from typing import Any

import torch

from rlkit.common.batch import Batch
from rlkit.common.devices import is_cuda
from rlkit.xploit.storage import Replay


class Prefetcher:
    """Draws one batch ahead, but only within a run of updates between which nothing is stored.

    So every batch comes from the rows that it would have come from anyway, and none is waiting
    when a checkpoint is written. Its priorities are one update old.
    """

    def __init__(self, device: str) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._due = 0
        self._next: tuple[Batch, int] | None = None  # with the replay's length at the time

    def expect(self, batches: int) -> None:
        """Begins a run of that many updates."""
        self._due, self._next = batches, None

    def sample(self, replay: Replay, size: int) -> Batch:
        learning = torch.cuda.current_stream(self._device)
        ready, self._next = self._next, None
        if ready:
            learning.wait_stream(self._stream)
        # A replay that ages its rows may have dropped some of those that were drawn.
        batch = ready[0] if ready and ready[1] == len(replay) else replay.sample(size)
        self._due -= 1
        if self._due > 0:
            # The copy may reuse the memory of an earlier batch, so that one's update must be over.
            self._stream.wait_stream(learning)
            with torch.cuda.stream(self._stream):
                self._next = replay.sample(size), len(replay)
        return batch


def why_no_prefetch(device: str, options: Any, num_envs: int) -> str | None:
    if not is_cuda(device):
        return f"the device is {device}"
    if not options.prefetch:
        return "prefetch=False"
    if options.gradient_steps == 1 and options.train_every >= num_envs:
        return "new rows are stored between any two updates"
    return None
