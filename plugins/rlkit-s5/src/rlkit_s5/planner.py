"""S5 (Smith, Warrington and Linderman 2023) as an agent's memory (Lu et al. 2023)."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor, nn

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.options import Count, Positive
from rlkit.xploit.planner import Planner, State
from rlkit_s5.ssm import StateSpace


class S5Planner(Planner):
    """The plan is the output of a stack of S5 layers, which only the agent's losses train.

    Args:
        plan_dim: The width of each layer's input and output.
        modes: The complex numbers in each layer's state.
        layers: How many are stacked.
        blocks: The HiPPO-N matrices, of equal size, that a layer's state matrix starts from.
        dt_min: The least initial time step. A mode starts by remembering about 2 / dt steps.
        dt_max: The greatest.
        span: The steps that gradients go back through, and that rebuild a replayed row's state.
    """

    def __init__(
        self,
        plan_dim: Count = 32,
        modes: Count = 16,
        *,
        layers: Count = 1,
        blocks: Count = 1,
        dt_min: Positive = 0.001,
        dt_max: Positive = 0.1,
        span: Count = 32,
    ) -> None:
        super().__init__()
        if modes % blocks:
            raise ConfigError(
                f"S5Planner cannot split modes={modes} into blocks={blocks} of equal size. "
                "Give a multiple of blocks as modes."
            )
        if dt_min > dt_max:
            raise ConfigError(
                f"S5Planner's dt_min={dt_min} and dt_max={dt_max} leave no time step to draw. "
                "Give a dt_min that is at most dt_max."
            )
        self.plan_dim, self.modes, self.blocks, self.span = plan_dim, modes, blocks, span
        self.dt_min, self.dt_max = dt_min, dt_max
        self.memory_shapes = {f"x{layer}": (2 * modes,) for layer in range(layers)}

    def setup(self, context: Context) -> None:
        sizes = self.plan_dim, self.modes, self.blocks, self.dt_min, self.dt_max
        self.embed = nn.Linear(self.input_dim, self.plan_dim)
        self.stack = nn.ModuleDict({name: Layer(StateSpace(*sizes)) for name in self.memory_shapes})

    def step(self, x: Tensor, memory: State) -> tuple[Tensor, State]:
        x, after = self.embed(x), {}
        for name, layer in self.stack.items():
            x, after[name] = layer(x, memory[name])
        return x, after

    def unroll(self, x: Tensor, memory: State) -> tuple[Tensor, State]:
        return self.step(x, memory)  # a layer scans when it is given a sequence

    def kernel(self) -> Kernel:
        weight, bias = _arrays(self.embed)
        layers = {name: m.kernel() for name, m in self.stack.items() if isinstance(m, Layer)}

        def step(x: np.ndarray, memory: dict[str, np.ndarray]) -> tuple[np.ndarray, Any]:
            x, after = x @ weight.T + bias, {}
            for name, layer in layers.items():
                x, after[name] = layer(x, memory[name])
            return x, after

        return step


class Layer(nn.Module):
    """Adds y × sigmoid(Wy + b) to its input u, where y = GELU(system(LayerNorm(u)))."""

    def __init__(self, system: StateSpace) -> None:
        super().__init__()
        width = len(system.d)
        self.norm, self.system, self.gate = nn.LayerNorm(width), system, nn.Linear(width, width)

    def forward(self, u: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """For one step (B, width), or a sequence (B, steps, width)."""
        run = self.system.step if u.dim() == 2 else self.system.unroll
        y, state = run(self.norm(u), state)
        y = nn.functional.gelu(y, approximate="tanh")
        return u + y * self.gate(y).sigmoid(), state

    def kernel(self) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        (scale, shift), (weight, bias) = _arrays(self.norm), _arrays(self.gate)
        system, eps = self.system.kernel(), self.norm.eps

        def step(u: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            centred = u - u.mean(1, keepdims=True)
            spread = np.sqrt((centred * centred).mean(1, keepdims=True) + eps)
            y, state = system(centred / spread * scale + shift, state)
            y = 0.5 * y * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y * y * y)))
            return u + y * (0.5 + 0.5 * np.tanh(0.5 * (y @ weight.T + bias))), state

        return step


def _arrays(module: nn.Module) -> list[np.ndarray]:
    return [parameter.detach().numpy() for parameter in module.parameters()]
