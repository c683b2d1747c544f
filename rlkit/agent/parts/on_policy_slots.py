"""The slots of on-policy algorithms, in sets that combine with `|`."""

from dataclasses import replace

from rlkit.agent.core.base import Agent
from rlkit.agent.core.slot import Slot
from rlkit.xploit.encoder import Encoder, learned_encoder
from rlkit.xploit.policy import ActorCritic, DecoupledActorCritic
from rlkit.xploit.storage import Replay
from rlkit.xploit.storage.rollout import RolloutStorage
from rlkit.xplore.augmentation import Augmentation, default_augmentation
from rlkit.xplore.distribution import Stochastic, default_distribution


def _lacks_weights(encoder: Encoder) -> str | None:
    if not list(encoder.parameters()):
        return "its auxiliary loss trains the encoder, and this has no weights. Use MlpEncoder."
    return None


def _cannot_learn(policy: ActorCritic) -> str | None:
    return None if getattr(policy, "learns", True) else "it only prompts, and has no weights."


def _lacks_kl(distribution: Stochastic) -> str | None:
    if type(distribution).kl is Stochastic.kl:
        return "it compares policies, and this has no `statistics` and `kl`. Add them."
    return None


#: Those of every one.
ON_POLICY = {slot: kind for slot, kind in Agent.slots.items() if slot != "scheduler"} | {
    "policy": Slot(ActorCritic, fault=_cannot_learn),
    "distribution": Slot(Stochastic, lambda context: default_distribution(context.action)),
    "storage": Slot(RolloutStorage),
}
#: Of one that can learn from rows that an older policy chose.
OFF_POLICY = {"storage": Slot(RolloutStorage, also=Replay), "scheduler": Agent.slots["scheduler"]}
#: Of one whose critic has its own encoder, and whose actor's encoder has an auxiliary loss.
DECOUPLED = {
    "encoder": Slot(Encoder, lambda context: learned_encoder(context.obs), fault=_lacks_weights),
    "policy": Slot(DecoupledActorCritic),
}
#: Of one that needs the divergence between two policies.
COMPARABLE = {"distribution": replace(ON_POLICY["distribution"], fault=_lacks_kl)}
#: Of one that holds its networks to their outputs on clean observations.
REGULARIZED = COMPARABLE | {
    "augmentation": Slot(Augmentation, lambda c: default_augmentation(c.obs, c.frame_stack))
}
