"""EchoRL's latent planner."""

from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.network import Kernel, to_tensor
from rlkit.common.options import Count, NonNegative, Range, Widths
from rlkit.kernels.gather import join, take_windows
from rlkit.kernels.mlp import Mlp
from rlkit.kernels.plans import draw_plans, plan_loss
from rlkit.xploit.planner.base import Planner, Plans, State
from rlkit.xploit.planner.history import History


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
        wanted = np.arange(len(x)) if history.wanted is None else history.wanted
        if history.reward is None or not torch.is_grad_enabled():
            return Plans(self._gaussians(x, history, wanted)[:, : self.plan_dim])
        assert history.action is not None

        # A row with no follower in its run is its own, and is left out of the terms that need one.
        followed = np.ones(len(x), bool)
        followed[history.lengths.cumsum() - 1] = False
        followed = followed[wanted]
        following = wanted + followed
        features, device = x.detach()[:, : self.context.feature_dim], self.context.device
        if history.wanted is None:
            needed, later, here = wanted, following, features
        else:
            needed, later = np.append(wanted, following), len(wanted) + np.arange(len(wanted))
            here = self.rows(features, wanted)

        noise = to_tensor(
            self.rng.standard_normal((len(wanted), self.plan_dim), np.float32), device
        )
        mean, sample, kl = draw_plans(self._gaussians(x, history, needed), later, noise)
        loss, stats = plan_loss(
            self.predict(join(sample, here, history.action)),
            kl,
            self.rows(features, following) - here,
            history.reward,
            to_tensor(followed.astype(np.float32), device),
            history.weight,
            prediction_weight=self.prediction_weight,
            kl_weight=self.kl_weight,
            free_bits=self.free_bits,
        )
        return Plans(mean, loss, stats._asdict())

    def _tokens(self, x: Tensor) -> Tensor:
        """What is kept of a step. Its 1 tells it from the zeros before an episode's start."""
        return self.embed(x) if self.embed else join(x, torch.ones_like(x[:, :1]))

    def _gaussians(self, x: Tensor, history: History, rows: np.ndarray) -> Tensor:
        """The mean and the raw spread of p(τ) at `rows`."""
        memory = None if history.memory is None else history.memory["window"]
        windows = take_windows(self._tokens(x), memory, history.lengths, rows, self.window)
        return self.gaussian(windows)
