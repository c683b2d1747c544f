"""What every planner is."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from rlkit.common.network import Network
from rlkit.kernels.gather import take_rows
from rlkit.xploit.planner.actions import ActionFeatures
from rlkit.xploit.planner.history import History

State: TypeAlias = dict[str, Tensor]


class Plans(NamedTuple):
    """A plan for each wanted row. The agent adds `loss` to its own, and logs `figures`."""

    plan: Tensor
    loss: Tensor | None = None
    figures: Mapping[str, float] = {}


class Planner(Network):
    """Turns an episode so far into a plan (B, plan_dim).

    Its input at each step, `x`, is the encoder's features joined to the previous action. A subclass
    sets the four attributes below and writes `step`. The other methods follow from that, and may
    be overridden for speed or to add a loss. `kernel`, if given, is `step` on NumPy arrays.
    """

    kind = "planner"
    plan_dim: int
    memory_shapes: dict[str, tuple[int, ...]]  # float32, and zeros when an episode starts
    window: int | None = None  # how many steps a plan depends on; None is the whole episode
    span: int = 16  # how many steps it learns from in one piece

    @property
    def input_dim(self) -> int:
        return self.context.feature_dim + ActionFeatures(self.context.action).width

    def step(self, x: Tensor, memory: State) -> tuple[Tensor, State]:
        """The plan after one more input (B, input_dim), and the memory to go on from."""
        raise NotImplementedError

    def unroll(self, x: Tensor, memory: State) -> tuple[Tensor, State]:
        """`step` along the middle axis of (B, steps, input_dim)."""
        plans = []
        for inputs in x.unbind(1):
            plan, memory = self.step(inputs, memory)
            plans.append(plan)
        return torch.stack(plans, 1), memory

    def advance(self, x: Tensor, memory: State) -> State:
        """The memory that `unroll` ends with."""
        return self.unroll(x, memory)[1]

    def forward(self, x: Tensor, history: History) -> Plans:
        """The plans of a history's wanted rows, from the inputs (N, input_dim) of all its rows."""
        runs, steps = len(history.lengths), int(history.lengths.max())
        run, position = history.places()
        cells = run * steps + position
        source = np.zeros(runs * steps, np.int64)  # what pads a run comes after all that is read
        source[cells] = np.arange(len(cells))
        memory = history.memory or {
            name: x.new_zeros(runs, *shape) for name, shape in self.memory_shapes.items()
        }
        plans, _ = self.unroll(self.rows(x, source).reshape(runs, steps, -1), memory)
        wanted = cells if history.wanted is None else cells[history.wanted]
        return Plans(self.rows(plans.flatten(0, 1), wanted))

    def rows(self, x: Tensor, index: np.ndarray) -> Tensor:
        """`x[index]`, with a quicker gradient."""
        return take_rows(x, index)
