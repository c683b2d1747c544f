"""Actions as a planner sees them."""

from typing import Any

import numpy as np

from rlkit.common.actions import NUMPY, ActionCodec, Arrays


class ActionFeatures:
    """Maps the leaves of environment actions to floats: choices one-hot, a Box in policy units."""

    def __init__(self, codec: ActionCodec) -> None:
        self._codec = codec
        sizes = [n for leaf in codec.leaves for n in leaf.choices or [0] * leaf.size]
        columns = [(i, value, n > 0) for i, n in enumerate(sizes) for value in range(max(n, 1))]
        self.width = len(columns)
        self._column = [column for column, _, _ in columns]
        self._value, self._is_choice = np.array(columns, np.float32).T[1:]

    def __call__(self, leaves: list[Any], xp: Arrays = NUMPY) -> Any:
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
