"""Policies and distributions."""

import math

import torch
from gymnasium import spaces
from torch import nn

from rlkit.common.noise import Noise
from rlkit.xploit.policy import ActorCritic
from rlkit.xploit.text import Reply, TextPolicy
from rlkit.xplore.distribution import Categorical, DiagonalGaussian
from tests.testing.broken import breaks
from tests.testing.broken.backbones import Echo

BOX = {"action_space": spaces.Box(-1, 1, (2,))}


@breaks("policy", "shapes", r"output of value is .* \(1,\), not .* \(1, 1\)")
class FlatValue(ActorCritic):
    def value(self, features):
        return self.critic(features)[:, 0]


@breaks("policy", "rows", "output.forward is.*batch axis")
class SoftmaxOverRows(ActorCritic):
    def forward(self, features):
        return self.actor(features).log_softmax(0)


@breaks("policy", "inputs", "features is.*relu_")
class RectifiesInPlace(ActorCritic):
    def forward(self, features):
        return self.actor(features.relu_())


@breaks("policy", "scoring", "log_prob is.*temperature", backbone=Echo())
class ScoresHotter(TextPolicy):
    def reply(self, cue, noise):
        return [Reply("red", [0], math.log(0.5)) for _ in cue.seen]

    def score(self, cue, samples):
        return torch.full((len(samples),), math.log(0.4)), torch.zeros(len(samples))


@breaks("policy", "gradients", "left auxiliary.weight, auxiliary.bias unchanged")
class HasAnIdleHead(ActorCritic):
    def setup(self, context):
        super().setup(context)
        self.auxiliary = nn.Linear(2, 2)


@breaks("policy", "kernel", "another function")
class KernelLacksTheScale(ActorCritic):
    def forward(self, features):
        return 30 * self.actor(features)

    def kernel(self):
        return lambda x: self.actor(torch.from_numpy(x)).numpy()


@breaks("distribution", "shapes", r"the entropy is .* \(1, 2\).*sum over", **BOX)
class EntropyByColumn(DiagonalGaussian):
    def score(self, params, action, mask=None):
        return super().score(params, action)[0], self.log_std.expand_as(params)


@breaks("distribution", "rows", "row 1 alone.*output.action is", **BOX)
class SharesItsNoise(DiagonalGaussian):
    def forward(self, params, noise=None, mask=None):
        return super().forward(params, None if noise is None else noise[[0] * len(noise)])


@breaks("distribution", "inputs", "params is.*in place")
class MasksInPlace(Categorical):
    def forward(self, params, noise=None, mask=None):
        return super().forward(params if mask is None else params.masked_fill_(~mask, -1e9), noise)


@breaks("distribution", "scoring", "under a mask, log_prob is.*ratio")
class ScoresWithoutTheMask(Categorical):
    def score(self, params, action, mask=None):
        return super().score(params, action)


@breaks("distribution", "entropy", "The entropy is .* samples give.*noise_columns", **BOX)
class DrawsUniformNoise(DiagonalGaussian):
    def setup(self, context):
        super().setup(context)
        self.noise_columns = [Noise("uniform", self.head_dim)]


@breaks("distribution", "kl", "The divergence is .* samples give", **BOX)
class ForgetsTheHalf(DiagonalGaussian):
    def kl(self, p, q):
        return 2 * super().kl(p, q)


@breaks("distribution", "masks", r"A sample is choice \d, but the mask is.*ignores `mask`")
class IgnoresTheMask(Categorical):
    def forward(self, params, noise=None, mask=None):
        return super().forward(params, noise)


@breaks("distribution", "gradients", "No gradient reaches params", **BOX)
class ScoresAConstantMean(DiagonalGaussian):
    def score(self, params, action, mask=None):
        return super().score(params.detach(), action)


@breaks("distribution", "kernel", r"sample\.0 is.*another function", **BOX)
class KernelNeverExplores(DiagonalGaussian):
    def kernel(self):
        return lambda params, noise, mask: [x.numpy() for x in self(torch.from_numpy(params))]
