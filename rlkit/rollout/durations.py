"""Weights that make up for the steps that slow envs do not take."""

import math
from dataclasses import replace

import numpy as np

from rlkit.common.transitions import Transitions

DURATION = "duration"  # the name of the weight among a row's extras
_LONGEST = 32.0  # so that an env that was away does not swamp a batch when it is back


class Durations:
    """Gives each row the time that its env takes over a step, as a multiple of the usual.

    Time is counted in rows, from about the last `horizon`. An env that gave half an equal share of
    them takes twice as long, and waits for the learner or a save count for nothing.
    """

    def __init__(self, num_envs: int, horizon: int) -> None:
        self._decay = math.exp(-num_envs / horizon)  # for each batch
        self._counts = np.full(num_envs, 1 / (1 - self._decay))

    def weigh(self, rows: Transitions) -> Transitions:
        counts = self._counts
        counts *= self._decay
        counts += np.bincount(rows.env, minlength=len(counts))
        weight = np.minimum(counts.mean() / counts[rows.env], _LONGEST).astype(np.float32)
        return replace(rows, extras={**rows.extras, DURATION: weight})
