"""The linear system in an S5 layer: x′ = Λx + Bu and y = 2 Re(Cx) + Du, with Λ diagonal.

Its modes come in conjugate pairs, of which one each is kept: hence the 2. Parameters and states are
real, with a vector's real parts followed by its imaginary parts.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


def hippo_n(modes: int) -> tuple[Tensor, Tensor]:
    """The eigenvalues above the real axis of HiPPO-N, of size 2 × `modes`, and their vectors."""
    root = (torch.arange(2 * modes, dtype=torch.float64) + 0.5).sqrt()
    products = root.outer(root)
    # It is −½ I plus a skew-symmetric matrix, and −i times that is Hermitian.
    frequencies, vectors = torch.linalg.eigh(-1j * (products.triu(1) - products.tril(-1)))
    return (-0.5 + 1j * frequencies[modes:]).to(torch.cfloat), vectors[:, modes:].to(torch.cfloat)


def scan(factor: Tensor, terms: Tensor) -> Tensor:
    """x[t] = factor × x[t − 1] + terms[t] along axis 1, from zero, in log₂(steps) passes."""
    reach = 1  # each x[t] holds the sum over this many steps
    while reach < terms.shape[1]:
        terms = torch.cat([terms[:, :reach], terms[:, reach:] + factor * terms[:, :-reach]], 1)
        factor, reach = factor * factor, 2 * reach
    return terms


class StateSpace(nn.Module):
    """Maps `width` inputs to `width` outputs through one complex state of `modes` numbers."""

    def __init__(self, width: int, modes: int, blocks: int, dt_min: float, dt_max: float) -> None:
        super().__init__()
        values, vectors = hippo_n(modes // blocks)
        values, vectors = values.repeat(blocks), torch.block_diag(*[vectors] * blocks)
        b = vectors.mH @ (torch.randn(2 * modes, width) / math.sqrt(width)).to(torch.cfloat)
        c = (torch.randn(width, 2 * modes) / math.sqrt(2 * modes)).to(torch.cfloat) @ vectors
        self.log_decay = nn.Parameter((-values.real).log())  # so that learning keeps Re Λ < 0
        self.frequency = nn.Parameter(values.imag.clone())
        self.log_dt = nn.Parameter(torch.empty(modes).uniform_(math.log(dt_min), math.log(dt_max)))
        self.b = nn.Parameter(torch.cat([b.real, b.imag]))
        self.c = nn.Parameter(torch.cat([c.real, -c.imag], 1))  # Re(Cx) is then one real product
        self.d = nn.Parameter(torch.randn(width))

    def step(self, u: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step without complex numbers, which ONNX and TensorRT lack."""
        factor, gain = self.hold()
        state = _times(factor, state) + _times(gain, u @ self.b.T)
        return 2 * state @ self.c.T + self.d * u, state

    def unroll(self, u: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`step` along the middle axis of (B, steps, width)."""
        factor, gain = map(_complex, self.hold())
        terms = gain * _complex(u @ self.b.T)
        first = terms[:, :1] + factor * _complex(state)[:, None]
        states = scan(factor, torch.cat([first, terms[:, 1:]], 1))
        states = torch.cat([states.real, states.imag], 2)
        return 2 * states @ self.c.T + self.d * u, states[:, -1]

    def hold(self) -> tuple[Tensor, Tensor]:
        """The zero-order hold: exp(ΛΔ) for the state, and (exp(ΛΔ) − 1) / Λ for Bu."""
        real, imag, dt = -self.log_decay.exp(), self.frequency, self.log_dt.exp()
        radius, angle = (real * dt).exp(), imag * dt
        cos, sin = radius * angle.cos(), radius * angle.sin()
        inverse = torch.cat([real, -imag]) / (real * real + imag * imag).repeat(2)
        return torch.cat([cos, sin]), _times(inverse, torch.cat([cos - 1, sin]))

    def kernel(self) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """`step` on NumPy arrays. It reads the weights in place, and so follows their learning."""
        log_decay, frequency, log_dt, b, c, d = (p.detach().numpy() for p in self.parameters())
        modes = len(frequency)

        def step(u: np.ndarray, state: Any) -> tuple[np.ndarray, np.ndarray]:
            values, drive = 1j * frequency - np.exp(log_decay), u @ b.T
            factor = np.exp(values * np.exp(log_dt))
            state = factor * (state[:, :modes] + 1j * state[:, modes:])
            state += (factor - 1) / values * (drive[:, :modes] + 1j * drive[:, modes:])
            state = np.concatenate([state.real, state.imag], 1)
            return 2 * state @ c.T + d * u, state

        return step


def _complex(x: Tensor) -> Tensor:
    return torch.complex(*x.chunk(2, -1))


def _times(x: Tensor, y: Tensor) -> Tensor:
    """The complex product, in real arithmetic."""
    (a, b), (c, d) = x.chunk(2, -1), y.chunk(2, -1)
    return torch.cat([a * c - b * d, a * d + b * c], -1)
