"""DrQ-v2 (Yarats et al. 2022)."""

from contextlib import suppress

from torch import Tensor

from rlkit.agent.core.slot import Slot
from rlkit.agent.ddpg import DDPG, DDPGOptions
from rlkit.agent.parts.target import Target
from rlkit.common.codec import Tree
from rlkit.common.errors import SpaceError
from rlkit.common.module import Context
from rlkit.common.network import to_tensor
from rlkit.common.options import Count, Natural, NonNegative, Rate, Scheduled, Widths
from rlkit.common.schedules import Linear
from rlkit.xploit.encoder import Encoder, MnihCnnEncoder, TassaCnnEncoder, default_encoder
from rlkit.xploit.policy import ActorTwinCritic
from rlkit.xplore.augmentation import Augmentation, Shift, default_augmentation
from rlkit.xplore.distribution import ActionNoise, NormalNoise


class DrQv2Options(DDPGOptions):
    lr: Scheduled = 1e-4
    hidden: Widths = (1024, 1024)
    learning_starts: Natural = 2_000
    train_every: Count = 2
    target_every: Count = 2
    tau: Rate = 0.01
    n_step: Count = 3
    noise_clip: NonNegative = 0.3


def _encoder(context: Context) -> Encoder:
    usual = default_encoder(context.obs)
    return TassaCnnEncoder(feature_dim=None) if isinstance(usual, MnihCnnEncoder) else usual


def _shift(context: Context) -> Augmentation | None:
    with suppress(SpaceError):
        if isinstance(usual := default_augmentation(context.obs, context.frame_stack), Shift):
            return usual
    return None


class DrQv2(DDPG):
    """DDPG on shifted images, with two critics, n-step returns and noise that shrinks.

    Only the critics have a target. Both losses rate actions with the exploration noise, clipped.
    """

    Options = DrQv2Options
    options: DrQv2Options
    shares_updates = True
    slots = DDPG.slots | {
        "encoder": Slot(Encoder, _encoder),
        "policy": Slot(ActorTwinCritic, lambda _: ActorTwinCritic(bottleneck=50)),
        "distribution": Slot(ActionNoise, lambda _: NormalNoise(Linear(1.0, 0.1, steps=100_000))),
        "augmentation": Slot(Augmentation, _shift, optional=True),
    }

    def make_target(self) -> Target:
        return Target(critic=self.policy.critic)

    def next_value(self, next_obs: Tree) -> Tensor:
        features = self.actor.features(next_obs)
        return self.target.critic.smaller(features, self._noisy_action(features))

    def policy_loss(self, features: Tensor) -> Tensor:
        return -self.policy.critic.smaller(features, self._noisy_action(features)).mean()

    def _noisy_action(self, features: Tensor) -> Tensor:
        """Within ±1, but with the gradient of the action before its noise."""
        distribution, limit = self.distribution, self.options.noise_clip
        noise = to_tensor(distribution.noise(self.rng, len(features)), self.device)
        action = self.action_of(self.policy(features))
        noisy = (action + distribution.offset(noise).clamp(-limit, limit)).clamp(-1, 1)
        return action + (noisy - action).detach()
