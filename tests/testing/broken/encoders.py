"""Encoders, which also stand for every kind in the clauses that the kinds share."""

import numpy as np
import torch
from torch import nn

from rlkit.xploit.encoder import Encoder
from tests.testing.broken import breaks


class Linear(Encoder):
    def setup(self, context):
        self.layer = nn.Linear(self.input_dim, 4)

    def forward(self, obs):
        return self.layer(obs)


@breaks("encoder", "builds", "must return one float32 tensor.*give env=")
class Doubles(Linear):
    def forward(self, obs):
        return self.layer(obs).double()


@breaks("encoder", "builds", "No registered agent takes.*base class")
class Stranger:
    pass


@breaks("encoder", "config", "After it was built, width is 8, not 4.*as they were given")
class RewritesAnOption(Linear):
    def __init__(self, width: int = 4):
        super().__init__()

    def setup(self, context):
        super().setup(context)
        self.config["width"] *= 2


@breaks("encoder", "config", "The option activation is .* cannot be saved")
class TakesAFunction(Linear):
    def __init__(self, activation=torch.tanh):
        super().__init__()


@breaks("encoder", "shapes", r"batch of 1.*shape \(4,\), not .* \(1, 4\).*squeeze")
class Squeezes(Linear):
    def forward(self, obs):
        return self.layer(obs).squeeze()


@breaks("encoder", "rows", "row 0 alone.*batch axis")
class Centers(Linear):
    def forward(self, obs):
        return self.layer(obs - obs.mean(0))


@breaks("encoder", "inputs", "After forward, obs is.*in place")
class ScalesInPlace(Linear):
    def forward(self, obs):
        return self.layer(obs.div_(3))


@breaks("encoder", "gradients", "No gradient reaches spare.weight, spare.bias")
class HasASpareLayer(Linear):
    def setup(self, context):
        super().setup(context)
        self.spare = nn.Linear(2, 2)


@breaks("encoder", "gradients", "layer.bias is not finite.*square root")
class RootsZero(Linear):
    def forward(self, obs):
        return self.layer(obs) + (0 * self.layer(obs)).sqrt()


@breaks("encoder", "kernel", "another function")
class KernelForgetsTheBias(Linear):
    def kernel(self):
        weight = self.layer.weight.detach().numpy()
        return lambda x: x @ weight.T


@breaks("encoder", "kernel", "after the weights changed.*keeps copies")
class KernelCopies(Linear):
    def kernel(self):
        weight, bias = (p.detach().numpy().copy() for p in self.layer.parameters())
        return lambda x: x @ weight.T + bias


@breaks("encoder", "kernel", "'float64', not 'float32'")
class KernelWidens(Linear):
    def kernel(self):
        weight, bias = (p.detach().numpy() for p in self.layer.parameters())
        return lambda x: x.astype(float) @ weight.T + bias


@breaks("encoder", "trains", "no weight has changed.*detach")
class Detaches(Linear):
    def forward(self, obs):
        return self.layer(obs).detach()


@breaks("encoder", "trains", "The metric .*ratio is nan")
class LogsNan(Linear):
    def metrics(self):
        return {"ratio": float("nan")}


@breaks("encoder", "determinism", "global generator of numpy.random.*self.rng")
class DrawsFromNumPy(Linear):
    def setup(self, context):
        super().setup(context)
        self.register_buffer("phase", torch.tensor(np.random.rand()))


@breaks("encoder", "determinism", "second run with the same seed.*without a seed")
class HasNoSeed(Linear):
    def setup(self, context):
        super().setup(context)
        self.register_buffer("phase", torch.tensor(np.random.default_rng().random()))


@breaks("encoder", "resumes", "After loading and training on.*make it a buffer")
class WarmsUp(Linear):
    updates = 0

    def forward(self, obs):
        self.updates += self.training
        return self.layer(obs) * min(1, (1 + self.updates) / 50)


@breaks("encoder", "export", "NumPy")
class LeavesTorch(Linear):
    def forward(self, obs):
        return self.layer(torch.from_numpy(np.sin(obs.numpy())))
