"""Kernels for networks. B is the batch, A the number of actions, D the action's width.

An input may be a NumPy array or a CPU tensor.
Inputs of another dtype or layout are converted. Arrays written in place must be writable,
contiguous float32. A wrong shape or index raises ValueError.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

_F: TypeAlias = NDArray[np.float32]
_In: TypeAlias = _F | Tensor
_Mask: TypeAlias = NDArray[np.bool_] | Tensor | None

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
    def forward(self, x: _In, threads: int = 1) -> _F: ...
    def forward_saving(self, x: _In, threads: int = 1) -> tuple[_F, _F]:
        """The output, and the activations that `backward` needs."""
    def backward(
        self, x: _In, saved: _In, d_out: _In, grads: Mlp | None, input_grad: bool, threads: int = 1
    ) -> _F | None:
        """Adds the parameters' gradients to `grads`, and returns that of `x` if asked."""

def normalize(x: _In, mean: _In, scale: _In, clip: float) -> _F:
    """clip((x - mean) * scale), for x (B, N) and the others (N,)."""

def categorical_act(logits: _In, uniform: _In | None, mask: _Mask) -> tuple[_F, _F]:
    """The action (B, 1) and its log-probability (B,): by inverse CDF, or the mode without noise."""

def epsilon_greedy_act(q: _In, uniform: _In | None, mask: _Mask, epsilon: float) -> tuple[_F, _F]:
    """Where uniform[:, 0] < epsilon, uniform[:, 1] picks among the allowed; else the best."""

def gaussian_act(mean: _In, log_std: _In, noise: _In | None) -> tuple[_F, _F]: ...
def squashed_act(params: _In, noise: _In | None) -> tuple[_F, _F]:
    """tanh(mean + std * noise), for params (B, 2D): means, then log stds clamped to [-20, 2]."""

def squashed_act_backward(params: _In, noise: _In, d_action: _In, d_log_prob: _In) -> _F: ...
def categorical_score(logits: _In, action: _In, mask: _Mask) -> tuple[_F, _F]:
    """The log-probability and the entropy, both (B,)."""

def categorical_score_backward(
    logits: _In, action: _In, mask: _Mask, d_log_prob: _In, d_entropy: _In
) -> _F: ...
def gaussian_score(mean: _In, log_std: _In, action: _In) -> tuple[_F, _F]: ...
def gaussian_score_backward(
    mean: _In, log_std: _In, action: _In, d_log_prob: _In, d_entropy: _In
) -> tuple[_F, _F]:
    """The gradients of `mean` (B, D) and `log_std` (D,)."""

def ppo_loss(
    log_prob: _In,
    entropy: _In,
    value: _In,
    old_log_prob: _In,
    advantage: _In,
    returns: _In,
    clip_range: float,
    vf_coef: float,
    ent_coef: float,
    normalize_advantage: bool,
    weight: _In | None = None,
    policy_weight: _In | None = None,
) -> tuple[_F, tuple[float, float, float, float, float], _F, _F, _F]:
    """The loss (0-d); (policy loss, value loss, entropy, KL, clip fraction); three gradients.

    `value` and its gradient are (B, 1); all else is (B,).
    """

def q_target(next_q: _In, chooser: _In, mask: _Mask, reward: _In, discount: _In) -> _F:
    """reward + discount * next_q[argmax of chooser among the allowed]."""

def td_loss(
    q: _In, action: _In | None, target: _In, weight: _In, huber: float
) -> tuple[_F, _F, _F]:
    """The loss (0-d), the error per row (B,), and the gradient of `q`.

    With `action` (B, 1), the chosen column is regressed on `target`; without, every column is.
    """

def adam_step(
    params: _In,
    grads: _In,
    mean: _In,
    square: _In,
    step: int,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    max_norm: float,
) -> float:
    """Clips, steps and zeroes `grads`. Returns their norm; if not finite, changes nothing."""

def polyak(target: _In, source: _In, tau: float) -> None: ...
def gae(
    reward: _In,
    value: _In,
    next_value: _In,
    terminated: NDArray[np.bool_],
    successor: NDArray[np.int64],
    gamma: float,
    lam: float,
) -> _F:
    """Advantages. successor[i] > i is the row that continues row i's episode, or -1."""

def vtrace(
    reward: _In,
    value: _In,
    next_value: _In,
    terminated: NDArray[np.bool_],
    successor: NDArray[np.int64],
    log_ratio: _In,
    gamma: float,
    lam: float,
    rho_clip: float,
    c_clip: float,
) -> tuple[_F, _F]:
    """Advantages, not multiplied by the ratio, and value targets."""

def take_rows_backward(d_taken: _In, index: NDArray[np.int64], rows: int) -> _F:
    """The gradient of x[index], for an x of `rows` rows."""

def take_windows(
    tokens: _In, memory: _In | None, lengths: NDArray[np.int64], rows: NDArray[np.int64], size: int
) -> _F:
    """The `size` tokens up to each of `rows`, flattened. `memory` is (runs, size - 1, width)."""

def take_windows_backward(
    d_taken: _In, lengths: NDArray[np.int64], rows: NDArray[np.int64], size: int, count: int
) -> _F:
    """The gradient of the `count` tokens."""

def draw_plans(gaussians: _In, later: NDArray[np.int64], noise: _In) -> tuple[_F, _F, _F, _F]:
    """Means, samples and KLs; and every Gaussian's deviation, for the backward pass."""

def draw_plans_backward(
    gaussians: _In,
    later: NDArray[np.int64],
    noise: _In,
    deviation: _In,
    d_mean: _In,
    d_sample: _In,
    d_kl: _In,
) -> _F: ...
def plan_loss(
    guess: _In,
    kl: _In,
    change: _In,
    reward: _In,
    has_next: _In,
    weight: _In | None,
    prediction_weight: float,
    kl_weight: float,
    free_bits: float,
) -> tuple[_F, tuple[float, float], _F, _F]:
    """The loss (0-d); (mean KL, mean error); the gradients of `guess` and `kl`."""
