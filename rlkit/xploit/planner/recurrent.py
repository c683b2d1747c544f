"""A recurrent network as a planner."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.options import Count
from rlkit.xploit.planner.base import Planner, State


class RecurrentPlanner(Planner):
    """The plan is the output of a GRU or an LSTM, which only the agent's losses train.

    Args:
        cell: "gru" or "lstm".
        plan_dim: The width of its state.
        span: The steps that gradients go back through, and that rebuild a replayed row's state.
    """

    def __init__(
        self, cell: Literal["gru", "lstm"] = "gru", plan_dim: Count = 64, span: Count = 16
    ) -> None:
        super().__init__()
        self.cell, self.plan_dim, self.span = cell, plan_dim, span
        self.memory_shapes = dict.fromkeys("h" if cell == "gru" else "hc", (plan_dim,))

    def setup(self, context: Context) -> None:
        layer = nn.GRU if self.cell == "gru" else nn.LSTM
        self.rnn = layer(self.input_dim, self.plan_dim, batch_first=True)
        for name, parameter in self.rnn.named_parameters():
            if name.startswith("bias"):
                nn.init.zeros_(parameter)
            else:
                for gate in parameter.detach().split(self.plan_dim):
                    nn.init.orthogonal_(gate)

    def step(self, x: Tensor, memory: State) -> tuple[Tensor, State]:
        return _cell(x, memory, list(self.rnn.parameters()), torch.tanh)

    def unroll(self, x: Tensor, memory: State) -> tuple[Tensor, State]:
        if self.cell == "gru":
            plans, h = self.rnn(x, memory["h"][None])
            return plans, {"h": h[0]}
        plans, (h, c) = self.rnn(x, (memory["h"][None], memory["c"][None]))
        return plans, {"h": h[0], "c": c[0]}

    def kernel(self) -> Kernel:
        weights = [parameter.detach().numpy() for parameter in self.rnn.parameters()]
        return lambda x, memory: _cell(x, memory, weights, np.tanh)


def _cell(
    x: Any, memory: dict[str, Any], weights: Sequence[Any], tanh: Callable[[Any], Any]
) -> tuple[Any, dict[str, Any]]:
    """One step of torch's GRU or LSTM, on tensors or arrays, in operations that export anywhere."""

    def sigmoid(z: Any) -> Any:
        return 0.5 * tanh(0.5 * z) + 0.5

    h, (w_input, w_hidden, b_input, b_hidden) = memory["h"], weights
    new, old, n = x @ w_input.T + b_input, h @ w_hidden.T + b_hidden, w_hidden.shape[1]
    if "c" not in memory:
        gates = sigmoid(new[:, : 2 * n] + old[:, : 2 * n])  # reset, update
        candidate = tanh(new[:, 2 * n :] + gates[:, :n] * old[:, 2 * n :])
        h = candidate + gates[:, n:] * (h - candidate)
        return h, {"h": h}
    total = new + old
    gates = sigmoid(total)  # input, forget, unused, output
    c = gates[:, n : 2 * n] * memory["c"] + gates[:, :n] * tanh(total[:, 2 * n : 3 * n])
    h = gates[:, 3 * n :] * tanh(c)
    return h, {"h": h, "c": c}
