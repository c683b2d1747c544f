"""EchoRL's latent planner."""

from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.network import Kernel, to_tensor
from rlkit.common.options import Count, NonNegative, Range, Widths
from rlkit.kernels.mlp import Mlp
from rlkit.xploit.planner.base import Planner, Plans, State
from rlkit.xploit.planner.history import History

_LOWEST_LOG_STD = -3.0  # and the highest is 0, or a wide Gaussian would make the KL term free


class LatentPlanner(Planner):
    """A Gaussian p(τ_t) over the last `window` steps. The heads see its mean.

    Beside the agent's losses, a sample of τ_t learns to predict the reward and the change in the
    features, and KL[p(τ_t+1) ‖ p(τ_t)] keeps plans steady.

    Args:
        window: The steps that a plan depends on, the current one included.
        plan_dim: The width of τ.
        token_dim: Each step is projected to this width, if it is wider.
        hidden: The layers from a window to τ, and from τ to its predictions.
        kl_weight: The weight of the KL term.
        free_bits: The KL, in nats for each dimension, that costs nothing.
        prediction_weight: The weight of the prediction's error.
    """

    window: int

    def __init__(
        self,
        window: Annotated[int, Range(2)] = 8,
        plan_dim: Count = 32,
        *,
        token_dim: Count = 32,
        hidden: Widths = (64,),
        kl_weight: NonNegative = 0.1,
        free_bits: NonNegative = 0.5,
        prediction_weight: NonNegative = 1.0,
    ) -> None:
        super().__init__()
        self.window = self.span = window
        self.plan_dim, self.token_dim, self.hidden = plan_dim, token_dim, hidden
        self.kl_weight, self.free_bits = kl_weight, free_bits
        self.prediction_weight = prediction_weight

    def setup(self, context: Context) -> None:
        inputs, width = self.input_dim, min(self.input_dim + 1, self.token_dim)
        self.embed = Mlp((inputs, width), "tanh", activate_last=True) if inputs >= width else None
        self.memory_shapes = {"window": (self.window - 1, width)}
        widths = (self.window * width, *self.hidden, 2 * self.plan_dim)
        self.gaussian = Mlp(widths, "tanh", activate_last=True).orthogonal(last_gain=1)
        self.predict = Mlp((self.plan_dim + inputs, *self.hidden, context.feature_dim + 1), "relu")

    def step(self, x: Tensor, memory: State) -> tuple[Tensor, State]:
        window = torch.cat([memory["window"], self._tokens(x).unsqueeze(1)], 1)
        return self.gaussian(window.flatten(1))[:, : self.plan_dim], {"window": window[:, 1:]}

    def advance(self, x: Tensor, memory: State) -> State:
        tokens = self._tokens(x.flatten(0, 1)).unflatten(0, x.shape[:2])
        return {"window": torch.cat([memory["window"], tokens], 1)[:, 1 - self.window :]}

    def kernel(self) -> Kernel | None:
        gaussian, embed = self.gaussian.kernel(), self.embed.kernel() if self.embed else None
        if gaussian is None or (self.embed and embed is None):
            return None

        def step(x: np.ndarray, memory: dict[str, np.ndarray]) -> tuple[np.ndarray, Any]:
            window = np.ones((len(x), self.window, memory["window"].shape[2]), np.float32)
            token = embed(x) if embed else x
            window[:, :-1], window[:, -1, : token.shape[1]] = memory["window"], token
            plan = gaussian(window.reshape(len(x), -1))[:, : self.plan_dim]
            return plan, {"window": window[:, 1:]}

        return step

    def forward(self, x: Tensor, history: History) -> Plans:
        run, position = history.places()
        wanted = np.arange(len(run)) if history.wanted is None else history.wanted
        if history.reward is None or not torch.is_grad_enabled():
            return Plans(self._gaussians(x, history, run, position, wanted)[:, : self.plan_dim])

        # A row with no follower in its run is its own, and is left out of the terms that need one.
        followed = position[wanted] + 1 < history.lengths[run[wanted]]
        needed = np.union1d(wanted, wanted + followed)
        gaussians = self._gaussians(x, history, run, position, needed)
        now = self.rows(gaussians, np.searchsorted(needed, wanted))
        later = self.rows(gaussians, np.searchsorted(needed, wanted + followed))
        features = x.detach()[:, : self.context.feature_dim]
        here, there = self.rows(features, wanted), self.rows(features, wanted + followed)
        has_next = to_tensor(followed.astype(np.float32), self.context.device)
        return self._with_loss(now, later, here, there - here, has_next, history)

    def _tokens(self, x: Tensor) -> Tensor:
        """What is kept of a step. Its 1 tells it from the zeros before an episode's start."""
        return self.embed(x) if self.embed else torch.cat([x, torch.ones_like(x[:, :1])], 1)

    def _gaussians(
        self, x: Tensor, history: History, run: np.ndarray, position: np.ndarray, rows: np.ndarray
    ) -> Tensor:
        """The mean and the raw spread of p(τ) at `rows`, whose windows are gathered by index."""
        tokens, back = self._tokens(x), np.arange(1 - self.window, 1)
        inside = position[rows, None] + back
        if history.memory is None:
            earlier, before = tokens.new_zeros(1, tokens.shape[1]), 0
        else:
            earlier = history.memory["window"].flatten(0, 1)
            before = (run[rows, None] + 1) * (self.window - 1) + inside
        index = np.where(inside < 0, before, len(earlier) + rows[:, None] + back)
        windows = self.rows(torch.cat([earlier, tokens]), index.reshape(-1))
        return self.gaussian(windows.reshape(len(rows), -1))

    def _with_loss(
        self,
        now: Tensor,
        later: Tensor,
        features: Tensor,
        change: Tensor,
        has_next: Tensor,
        history: History,
    ) -> Plans:
        assert history.reward is not None
        assert history.action is not None
        (mean, log_std), (next_mean, next_log_std) = self._split(now), self._split(later)
        std, log_ratio = log_std.exp(), next_log_std - log_std
        kl = ((2 * log_ratio).exp() + ((next_mean - mean) / std).square() - 1) / 2 - log_ratio
        kl = kl.mean(1)

        noise = self.rng.standard_normal(tuple(mean.shape), np.float32)
        sample = mean + std * to_tensor(noise, self.context.device)
        guess = self.predict(torch.cat([sample, features, history.action], 1))
        target = torch.cat([_unit(change), _unit(history.reward[:, None])], 1)
        error = (guess - target).square()
        error = error[:, :-1].mean(1) * has_next + error[:, -1]

        excess = (kl - self.free_bits).clamp(min=0) * has_next
        loss = self.prediction_weight * error + self.kl_weight * excess
        loss = loss.mean() if history.weight is None else (loss * history.weight).mean()
        plan_kl = kl.detach().sum().item() / max(has_next.sum().item(), 1)
        return Plans(mean, loss, {"plan_kl": plan_kl, "plan_error": error.detach().mean().item()})

    def _split(self, gaussian: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = gaussian.chunk(2, 1)  # both between −1 and 1
        return mean, (1 - spread) * (_LOWEST_LOG_STD / 2)


def _unit(targets: Tensor) -> Tensor:
    """Each column at about unit size, so that the loss weighs the same in any environment."""
    size = targets.square().mean(0).sqrt()
    return targets / (size + 0.05 * size.mean() + 1e-8)
