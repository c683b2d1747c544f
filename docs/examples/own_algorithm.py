"""A new algorithm and a new encoder, each usable by name once registered."""

import torch
from torch import Tensor, nn

import rlkit
from rlkit.agent import Minibatch, OnPolicyAgent, OnPolicyOptions
from rlkit.common.module import Context
from rlkit.common.options import Count, NonNegative
from rlkit.xploit.encoder import Encoder


class FourierEncoder(Encoder):
    """Sines and cosines of learned projections."""

    def __init__(self, width: Count = 32) -> None:
        super().__init__()
        self.width = width

    def setup(self, context: Context) -> None:
        self.project = nn.Linear(self.input_dim, self.width)

    def forward(self, obs: Tensor) -> Tensor:
        angle = self.project(obs.flatten(1))
        return torch.cat([angle.sin(), angle.cos()], 1)


class PolicyGradientOptions(OnPolicyOptions):
    num_steps: Count = 16
    num_epochs: Count = 1
    vf_coef: NonNegative = 0.5


class PolicyGradient(OnPolicyAgent):
    """The plain policy gradient, with a learned baseline."""

    Options = PolicyGradientOptions

    def setup(self) -> None:
        self.optimizer = self.adam(self.actor)

    def update(self, batch: Minibatch) -> None:
        features = self.actor.features(batch.obs)
        log_prob, _ = self.distribution.score(self.policy(features), batch.action, batch.mask)
        value = self.actor.value(batch.obs, features).squeeze(1)
        value_loss = (value - batch.returns).square().mean()
        loss = -(log_prob * batch.advantage).mean() + self.options.vf_coef * value_loss
        self.optimizer.minimize(loss)
        self.record(value_loss=value_loss.item())


@rlkit.hookimpl
def rlkit_register(registry: rlkit.plugin.Registry) -> None:
    registry.add("encoder", "fourier", FourierEncoder)
    registry.add("agent", "policy_gradient", PolicyGradient)


if __name__ == "__main__":
    rlkit_register(rlkit.registry)  # in a package, an entry point does this
    agent = PolicyGradient("CartPole-v1", encoder="fourier", normalize_reward=True)
    print(agent.train(50_000)["episode_return"])
