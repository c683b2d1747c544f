"""Augmentations for any Box, such as a state vector (Laskin et al. 2020)."""

import numpy as np
from torch import Tensor

from rlkit.common.errors import ConfigError
from rlkit.common.options import NonNegative, Positive
from rlkit.xploit.encoder.image import Layout
from rlkit.xplore.augmentation.base import Keys, ValueAugmentation
from rlkit.xplore.augmentation.views import Values


class GaussianNoise(ValueAugmentation):
    """Adds N(0, σ²) to each value, in the units that the encoder gets."""

    def __init__(
        self, sigma: Positive = 0.01, *, keys: Keys = None, layout: Layout = "auto"
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self.sigma = sigma

    def transform(self, batch: Tensor, view: Values) -> Tensor:
        noise = self.rng.standard_normal((len(batch), 1, batch.shape[2]), np.float32)
        return batch.add(self.tensor(noise), alpha=self.sigma)


class AmplitudeScaling(ValueAugmentation):
    """Multiplies by a factor from `low` to `high`: one for a row, or with `per_value`, one each."""

    def __init__(
        self,
        low: NonNegative = 0.6,
        high: Positive = 1.2,
        per_value: bool = False,
        *,
        keys: Keys = None,
        layout: Layout = "auto",
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self.low, self.high, self.per_value = low, high, per_value
        if low >= high:
            raise ConfigError(
                f"AmplitudeScaling's low={low} and high={high} leave nothing to draw from. "
                "Give a low that is below high."
            )

    def transform(self, batch: Tensor, view: Values) -> Tensor:
        shape = len(batch), 1, batch.shape[2] if self.per_value else 1
        return batch * self.tensor(self.rng.uniform(self.low, self.high, shape))
