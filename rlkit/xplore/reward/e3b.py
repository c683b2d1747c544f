"""Exploration via elliptical episodic bonuses (Henaff et al. 2022)."""

import numpy as np
import torch

from rlkit.common.module import Context
from rlkit.common.options import Count, Positive, Scheduled
from rlkit.common.transitions import Transitions
from rlkit.xplore.reward.dynamics import InverseDynamicsReward
from rlkit.xplore.reward.episodes import Episodes


class E3B(InverseDynamicsReward):
    """φ(s′)ᵀ C⁻¹ φ(s′), where C = λI + Σ φφᵀ over the episode's states so far.

    Args:
        ridge: λ.
    """

    note_width = 1

    # The inverse model needs only a few directions of φ. A wide φ that learns slowly keeps the
    # others, and a small ridge lets them count.
    latent_dim: Count = 64
    lr: Scheduled = 1e-4
    ridge: Positive = 1e-3

    def setup(self, context: Context) -> None:
        super().setup(context)
        self._optimize(self.embedding, self.inverse)
        self.ellipses = self.keep("ellipses", _Ellipses(context.num_envs, self.ridge))

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        raw = self.ellipses.visit(rows, self._points).astype(np.float32)
        return raw, raw[:, None]

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        return notes[:, 0]


class _Ellipses(Episodes):
    """Keeps R, with RᵀR = C. C itself would lose λ to rounding once φ is large."""

    def __init__(self, num_envs: int, ridge: float) -> None:
        super().__init__(num_envs)
        self.ridge = ridge

    def begin(self, env: int, start: np.ndarray) -> None:
        self.kept[env] = self.ridge**0.5 * np.eye(start.shape[1])
        self.extend(env, start)

    def extend(self, env: int, states: np.ndarray) -> np.ndarray:
        """A state multiplies det C by 1 + its bonus, so one factorisation gives every bonus.

        Those factors are the squared diagonal of the triangular root of I + Φ C⁻¹ Φᵀ.
        """
        root, phi = torch.from_numpy(self.kept[env]), torch.from_numpy(states).double()
        whitened = torch.linalg.solve_triangular(root, phi, upper=True, left=False)
        gains = _root(torch.eye(len(phi), dtype=phi.dtype), whitened.T).diagonal() ** 2
        self.kept[env] = _root(root, phi).contiguous().numpy()
        return np.maximum(gains.numpy() - 1, 0)


def _root(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """The upper triangular R with RᵀR = aᵀa + bᵀb."""
    return torch.linalg.qr(torch.cat([a, b]), mode="r").R
