"""Rényi state entropy maximisation (Yuan et al. 2022)."""

import numpy as np

from rlkit.common.options import Count
from rlkit.xplore.reward.neighbors import Order
from rlkit.xplore.reward.re3 import RE3


class RISE(RE3):
    """d^(1 − α), where d is RE3's distance and α is the order of the Rényi entropy."""

    k: Count = 5
    alpha: Order = 0.1

    def _from_distance(self, distance: np.ndarray) -> np.ndarray:
        return distance ** (1 - self.alpha)
