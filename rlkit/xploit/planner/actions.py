"""Actions as a planner sees them."""

import hashlib
from typing import Any

import numpy as np

from rlkit.common.actions import NUMPY, ActionCodec, Arrays

_TEXT_BYTES = 2  # of a text's hash


class ActionFeatures:
    """Maps the leaves of environment actions to floats: choices one-hot, a Box in policy units.

    A text becomes the bits of its hash, which tell one command from another.
    """

    def __init__(self, codec: ActionCodec) -> None:
        self._codec, self._is_text = codec, codec.leaves[0].kind == "Prose"
        if self._is_text:
            self.width = 8 * _TEXT_BYTES
            return
        sizes = [n for leaf in codec.leaves for n in leaf.choices or [0] * leaf.size]
        columns = [(i, value, n > 0) for i, n in enumerate(sizes) for value in range(max(n, 1))]
        self.width = len(columns)
        self._column = [column for column, _, _ in columns]
        self._value, self._is_choice = np.array(columns, np.float32).T[1:]

    def __call__(self, leaves: list[Any], xp: Arrays = NUMPY) -> Any:
        if self._is_text:
            hashes = [hashlib.shake_128(row.tobytes()).digest(_TEXT_BYTES) for row in leaves[0]]
            bits = np.unpackbits(np.frombuffer(b"".join(hashes), np.uint8))
            return bits.reshape(-1, self.width).astype(np.float32) - 0.5
        return self.of_encoded(self._codec.encode(leaves, xp), xp)

    def of_encoded(self, action: Any, xp: Arrays = NUMPY) -> Any:
        """The same, for actions in policy units."""
        if not self._is_choice.any():
            return action
        if self._codec.width > 1:
            action = action[:, self._column]
        hit = xp.cast(action == xp.constant(self._value), np.dtype(np.float32))
        if self._is_choice.all():
            return hit
        return hit * xp.constant(self._is_choice) + action * xp.constant(1 - self._is_choice)
