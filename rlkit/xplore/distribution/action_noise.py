"""Exploration for deterministic policies: the action is tanh(output) plus noise, within ±1."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.noise import Noise
from rlkit.common.options import Range, Rate, Scheduled
from rlkit.common.schedules import Schedule
from rlkit.kernels.backend import why_not_native
from rlkit.xplore.distribution.base import Distribution


class ActionNoise(Distribution):
    """A subclass shapes the noise, which `sigma` scales. No log-probability is kept: it is 0."""

    sigma: float | Schedule

    def setup(self, context: Context) -> None:
        self.require_bounds()
        self.head_dim = context.action.width
        self.noise_columns = [Noise("normal", self.head_dim)]

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        action = params.tanh()
        if noise is not None:
            action = (action + self.offset(noise)).clamp(-1, 1)
        return action, torch.zeros_like(params[:, 0])

    def offset(self, noise: Tensor) -> Tensor:
        """What is added to the action."""
        return self.now(self.sigma) * noise

    def kernel(self) -> Kernel | None:
        def act(params: np.ndarray, noise: np.ndarray | None, mask: None) -> Sequence[np.ndarray]:
            action = np.tanh(np.asarray_chkfinite(params))
            if noise is not None:
                action = (action + self.offset(torch.from_numpy(noise)).numpy()).clip(-1, 1)
            return action, np.zeros(len(params), np.float32)

        return None if why_not_native() else act

    def metrics(self) -> dict[str, float]:
        return {"sigma": self.now(self.sigma)}


class NormalNoise(ActionNoise):
    """Independent Gaussian noise at each step."""

    def __init__(self, sigma: Scheduled = 0.1) -> None:
        super().__init__()
        self.sigma = sigma


class TruncatedNormalNoise(ActionNoise):
    """Gaussian noise without its tails: it is drawn from within ±`limit` × `sigma`."""

    def __init__(
        self,
        sigma: Scheduled = 0.1,
        limit: Annotated[float, Range(0, 3, exclude_low=True)] = 2.0,
    ) -> None:
        super().__init__()
        self.sigma, self._mass = sigma, math.erf(limit / math.sqrt(2))

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.noise_columns = [Noise("uniform", self.head_dim)]

    def offset(self, noise: Tensor) -> Tensor:
        return super().offset(math.sqrt(2) * _erfinv((2 * noise - 1) * self._mass))


class OrnsteinUhlenbeckNoise(ActionNoise):
    """Noise that persists, as in Lillicrap et al. 2016: x ← (1 − θ) x + σ ε at each step.

    Each episode starts from the process's long-run distribution. Outside training, samples are
    independent draws from that.
    """

    persistent = True

    def __init__(self, sigma: Scheduled = 0.2, theta: Rate = 0.15) -> None:
        super().__init__()
        self.sigma, self._kept = sigma, 1 - theta
        self._renewed = math.sqrt(1 - self._kept**2)

    def next_noise(self, previous: np.ndarray, age: np.ndarray) -> np.ndarray:
        new = self.noise(self.rng, len(age))
        return np.where(age[:, None] > 0, self._kept * previous + self._renewed * new, new)

    def offset(self, noise: Tensor) -> Tensor:
        return super().offset(noise / self._renewed)  # the noise has variance 1


def _erfinv(y: Tensor) -> Tensor:
    """ONNX has no such operator, so this takes Newton steps from Pólya's approximation."""
    x = y.sign() * (-math.pi / 4 * (1 - y * y).log()).abs().sqrt()
    for _ in range(3):
        x = x - (x.erf() - y) * (x * x).exp() * (math.sqrt(math.pi) / 2)
    return x
