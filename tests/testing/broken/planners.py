from dataclasses import replace

import torch
from torch import nn

from rlkit.xploit.planner import Planner
from tests.testing.broken import breaks


class Leaky(Planner):
    plan_dim = 4

    def setup(self, context):
        self.memory_shapes = {"h": (4,)}
        self.layer = nn.Linear(self.input_dim, 4)

    def step(self, x, memory):
        h = 0.5 * memory["h"] + self.layer(x)
        return h, {"h": h}


@breaks("planner", "shapes", r"the plan is .* \(1, 4\), not .* \(1, 5\).*plan_dim")
class MisstatesItsWidth(Leaky):
    plan_dim = 5


@breaks("planner", "shapes", "In the memory, c is unexpected")
class HidesAMemory(Leaky):
    def step(self, x, memory):
        plan, memory = super().step(x, memory)
        return plan, memory | {"c": plan}


@breaks("planner", "rows", "row 0 alone.*batch axis")
class SharesItsMemory(Leaky):
    def step(self, x, memory):
        return super().step(x, {"h": memory["h"].mean(0)})


@breaks("planner", "inputs", "After step, memory.h is.*assignment into a dict")
class WritesToTheMemory(Leaky):
    def step(self, x, memory):
        memory["h"] = 0.5 * memory["h"] + self.layer(x)
        return memory["h"], memory


@breaks("planner", "unroll", "plans is.*ignores the memory")
class UnrollsFromNothing(Leaky):
    def unroll(self, x, memory):
        return super().unroll(x, {"h": torch.zeros_like(memory["h"])})


@breaks("planner", "advance", "After 2 steps.*memory.h is.*off by one")
class AdvancesOnce(Leaky):
    def advance(self, x, memory):
        return self.step(x[:, 0], memory)[1]


@breaks("planner", "forward", "with history.memory.*ignores `history.memory`")
class LearnsWithoutItsMemory(Leaky):
    def forward(self, x, history):
        return super().forward(x, replace(history, memory=None))


@breaks("planner", "causal", "from step 5 on, unroll's plan is.*mean over time")
class LooksAhead(Leaky):
    def unroll(self, x, memory):
        return super().unroll(x - x.mean(1, keepdim=True), memory)


@breaks("planner", "window", "before the last 3.*too small")
class ClaimsToForget(Leaky):
    window = 3


@breaks("planner", "gradients", "No gradient reaches decay")
class ReadsItsDecayAsANumber(Leaky):
    def setup(self, context):
        super().setup(context)
        self.decay = nn.Parameter(torch.tensor(0.5))

    def step(self, x, memory):
        return super().step(x, {"h": self.decay.item() * memory["h"]})


@breaks("planner", "kernel", "plan is.*another function")
class KernelForgets(Leaky):
    def kernel(self):
        weight, bias = (p.detach().numpy() for p in self.layer.parameters())
        return lambda x, memory: (h := x @ weight.T + bias, {"h": h})
