"""Kernels for networks. B is the batch, A the number of actions, D the action's width.

Inputs of another dtype or layout are converted. Arrays written in place must be writable,
contiguous float32. A wrong shape or index raises ValueError.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_F: TypeAlias = NDArray[np.float32]
_Mask: TypeAlias = NDArray[np.bool_] | None

def instruction_sets() -> list[str]:
    """Those this CPU can run, best first, out of avx512, avx2, neon and scalar."""

def instruction_set() -> str: ...
def set_instruction_set(name: str) -> None: ...

class Mlp:
    """A view of linear layers, weights (out, in) as in torch. It copies and caches nothing."""

    def __init__(
        self, weights: list[_F], biases: list[_F], activation: str, activate_last: bool
    ) -> None:
        """`activation` is "relu" or "tanh"."""
    def forward(self, x: _F, threads: int = 1) -> _F: ...
    def forward_saving(self, x: _F, threads: int = 1) -> tuple[_F, _F]:
        """The output, and the activations that `backward` needs."""
    def backward(
        self, x: _F, saved: _F, d_out: _F, grads: Mlp | None, input_grad: bool, threads: int = 1
    ) -> _F | None:
        """Adds the parameters' gradients to `grads`, and returns that of `x` if asked."""

def normalize(x: _F, mean: _F, scale: _F, clip: float) -> _F:
    """clip((x - mean) * scale), for x (B, N) and the others (N,)."""

def categorical_act(logits: _F, uniform: _F | None, mask: _Mask) -> tuple[_F, _F]:
    """The action (B, 1) and its log-probability (B,): by inverse CDF, or the mode without noise."""

def epsilon_greedy_act(q: _F, uniform: _F | None, mask: _Mask, epsilon: float) -> tuple[_F, _F]:
    """Where uniform[:, 0] < epsilon, uniform[:, 1] picks among the allowed; else the best."""

def gaussian_act(mean: _F, log_std: _F, noise: _F | None) -> tuple[_F, _F]: ...
def squashed_act(params: _F, noise: _F | None) -> tuple[_F, _F]:
    """tanh(mean + std * noise), for params (B, 2D): means, then log stds clamped to [-20, 2]."""

def squashed_act_backward(params: _F, noise: _F, d_action: _F, d_log_prob: _F) -> _F: ...
def categorical_score(logits: _F, action: _F, mask: _Mask) -> tuple[_F, _F]:
    """The log-probability and the entropy, both (B,)."""

def categorical_score_backward(
    logits: _F, action: _F, mask: _Mask, d_log_prob: _F, d_entropy: _F
) -> _F: ...
def gaussian_score(mean: _F, log_std: _F, action: _F) -> tuple[_F, _F]: ...
def gaussian_score_backward(
    mean: _F, log_std: _F, action: _F, d_log_prob: _F, d_entropy: _F
) -> tuple[_F, _F]:
    """The gradients of `mean` (B, D) and `log_std` (D,)."""

def ppo_loss(
    log_prob: _F,
    entropy: _F,
    value: _F,
    old_log_prob: _F,
    advantage: _F,
    returns: _F,
    clip_range: float,
    vf_coef: float,
    ent_coef: float,
    normalize_advantage: bool,
) -> tuple[_F, tuple[float, float, float, float, float], _F, _F, _F]:
    """The loss (0-d); (policy loss, value loss, entropy, KL, clip fraction); three gradients.

    `value` and its gradient are (B, 1); all else is (B,).
    """

def q_target(next_q: _F, chooser: _F, mask: _Mask, reward: _F, discount: _F) -> _F:
    """reward + discount * next_q[argmax of chooser among the allowed]."""

def td_loss(
    q: _F, action: _F | None, target: _F, weight: _F, huber: float
) -> tuple[_F, _F, _F]:
    """The loss (0-d), the error per row (B,), and the gradient of `q`.

    With `action` (B, 1), the chosen column is regressed on `target`; without, every column is.
    """

def adam_step(
    params: _F,
    grads: _F,
    mean: _F,
    square: _F,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    max_norm: float,
) -> float:
    """Clips, steps and zeroes `grads`. Returns their norm; if not finite, changes nothing."""

def polyak(target: _F, source: _F, tau: float) -> None: ...
def gae(
    reward: _F,
    value: _F,
    next_value: _F,
    terminated: NDArray[np.bool_],
    successor: NDArray[np.int64],
    gamma: float,
    lam: float,
) -> _F:
    """Advantages. successor[i] > i is the row that continues row i's episode, or -1."""
