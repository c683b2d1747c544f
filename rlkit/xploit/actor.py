"""The actor: the whole function from a raw observation to an environment's action."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.codec import Leaves, Tree
from rlkit.common.dialogue import Situation, situations
from rlkit.common.errors import ConfigError, TrainingError
from rlkit.common.network import Kernel, Lean, Tensors, kernel_of, to_tensor
from rlkit.kernels.gather import join
from rlkit.xploit.body import Planned
from rlkit.xploit.encoder import Encoder
from rlkit.xploit.inputs import Inputs
from rlkit.xploit.planner import History, Planner, Plans
from rlkit.xploit.planner.actions import ActionFeatures
from rlkit.xploit.policy import DecoupledActorCritic, Policy
from rlkit.xploit.text import Cue
from rlkit.xplore.distribution import Distribution

__all__ = ["Actor"]


class Trace:
    """What passes between an update and the actor's passes within it."""

    augment: Callable[[Tree], Tree] | None = None  # applied to every observation
    plans: Plans | None = None  # from the latest pass, for the optimiser and the replay to pick up
    active = False

    def take_loss(self) -> Tensor | None:
        """The planner's own loss, once."""
        if self.plans is None:
            return None
        loss, self.plans = self.plans.loss, self.plans._replace(loss=None)
        return loss

    def __deepcopy__(self, memo: dict[int, Any]) -> "Trace":
        return Trace()


class Actor(Lean):
    """Normalisation, encoder, planner, policy, mask, distribution and rescaling, as one module.

    Acting, evaluating, saving and exporting all use this object. `step` defines it, and a `Pilot`
    runs the same function on NumPy arrays, with native kernels where they exist.
    """

    body: nn.Module  # the encoder, and the planner if there is one: all that the heads share

    def __init__(
        self,
        inputs: Inputs,
        encoder: Encoder,
        policy: Policy,
        distribution: Distribution,
        planner: Planner | None = None,
    ) -> None:
        super().__init__()
        self.inputs, self.encoder, self.planner = inputs, encoder, planner
        self.policy, self.distribution = policy, distribution
        # Not as a submodule, or its weights would be saved twice.
        vars(self)["body"] = encoder if planner is None else Planned(encoder, planner)
        self.obs_codec, self.action_codec = inputs.codec, distribution.context.action
        self.action_features = ActionFeatures(self.action_codec)
        self.device = distribution.context.device
        self.masked = False  # whether the environment has been seen to give action masks
        self.trace = Trace()
        #: The arrays that `step` carries from one call to the next, without their batch axis.
        self.memory_shapes: dict[str, tuple[int, ...]] = {}
        if planner is not None:
            if "action" in planner.memory_shapes:
                name = type(planner).__name__
                raise ConfigError(f"{name} has a memory named 'action', which is the actor's own.")
            self.memory_shapes = {"action": (self.action_features.width,), **planner.memory_shapes}

    def forward(self, obs: Tree, mask: Tensor | None = None, noise: Tensor | None = None) -> Tree:
        """A batch of raw observations to environment actions, for an actor without memory."""
        if self.planner is not None:
            raise ConfigError("This actor has a planner. Call step(obs, memory, first), or act.")
        return self.action_codec.unflatten(self._act(self.encoder(self.inputs(obs)), mask, noise))

    def step(
        self,
        obs: Tree,
        memory: Mapping[str, Tensor],
        first: Tensor,
        mask: Tensor | None = None,
        noise: Tensor | None = None,
    ) -> tuple[Tree, dict[str, Tensor]]:
        """Environment actions, and the memory for the next call. `first` (B,) clears a row's."""
        if self.planner is None:
            return self.forward(obs, mask, noise), {}
        kept = {
            name: memory[name].masked_fill(first.reshape(-1, *[1] * len(shape)), 0)
            for name, shape in self.memory_shapes.items()
        }
        features = self.encoder(self.inputs(obs))
        plan, kept = self.planner.step(torch.cat([features, kept.pop("action")], 1), kept)
        action = self._act(torch.cat([features, plan], 1), mask, noise)
        taken = self.action_features(action, Tensors(self.device))
        return self.action_codec.unflatten(action), {"action": taken, **kept}

    def features(self, obs: Tree | History, body: nn.Module | None = None) -> Tensor:
        """What the heads see of a batch's raw `obs`. `body` may be a target's copy of this one."""
        obs = self._prepare(obs)
        if body is not None:
            return body(obs)
        if not (self.trace.active and torch.is_grad_enabled()):
            return self.body(obs)
        if type(self.body) is Planned:
            features, self.trace.plans = self.body.with_plans(obs)
        else:
            features = self.body(obs)
            self.trace.plans = Plans(features)
        return features

    def params(self, obs: Tree | History, features: Tensor) -> Any:
        """The distribution's input. A text policy reads `obs` itself, beside its `features`."""
        if not self.policy.for_text:
            return self.policy(features)
        return self.cue(situations(obs.obs if isinstance(obs, History) else obs), features)

    def cue(self, seen: Sequence[Situation], features: Tensor) -> Cue:
        actor: Any = self
        sampling = actor.distribution.temperature, actor.distribution.max_tokens
        return Cue(actor.policy, features, seen, *sampling)

    def value(self, obs: Tree | History, features: Tensor | None = None) -> Tensor:
        """An actor-critic's V(s), as (B, 1). Give the `features` of `obs` if they are at hand."""
        policy: Any = self.policy
        if not isinstance(policy, DecoupledActorCritic):
            return policy.value(self.features(obs) if features is None else features)
        if self.planner is None:
            return policy.critic.head(policy.critic.encoder(self._prepare(obs)))
        plan = self.plans(obs) if features is None else features[:, self.encoder.feature_dim :]
        own = policy.critic.encoder(self._prepare(obs).obs)
        return policy.critic.head(join(own, plan.detach()))

    def plans(self, obs: Tree | History) -> Tensor:
        """The plan τ of each observation. Without a planner, that is the encoder's features."""
        with torch.no_grad():
            features = self.features(obs)
        return features if self.planner is None else features[:, self.encoder.feature_dim :]

    def sample(self, features: Tensor) -> Sequence[Tensor]:
        """For an update: a random policy action, and its log-probability."""
        distribution = self.distribution
        noise = distribution.noise(distribution.rng, len(features))
        params = self.policy(features)
        try:
            return distribution(params, to_tensor(noise, self.device))
        except ValueError:
            check_finite(params.detach().cpu().numpy())
            raise

    def tensors(self, obs: Leaves) -> Tree:
        """Leaves as the tensors that `forward` and `features` take."""
        return self.obs_codec.unflatten([to_tensor(leaf, self.device) for leaf in obs])

    def kernels(self) -> dict[str, Kernel | None]:
        """Each step of acting on NumPy arrays, or None where only torch can do it."""
        steps = {"encoder": "forward", "planner": "step"}
        steps |= {"policy": "forward", "distribution": "forward"}
        if self.planner is None:
            del steps["planner"]
        if self.device != "cpu":
            return dict.fromkeys(("inputs", *steps))
        own = {slot: kernel_of(getattr(self, slot), method) for slot, method in steps.items()}
        return {"inputs": self.inputs.kernel(), **own}

    def _prepare(self, obs: Tree | History) -> Any:
        if type(obs) is History:
            return obs.with_obs(self._prepare(obs.obs))
        augment = self.trace.augment
        return self.inputs(obs) if augment is None else augment(self.inputs(obs))

    def _act(self, features: Tensor, mask: Tensor | None, noise: Tensor | None) -> list[Tensor]:
        action, _ = self.distribution(self.policy(features), noise, mask)
        return self.action_codec.decode(action, Tensors(self.device))


def check_finite(params: np.ndarray) -> None:
    if not np.isfinite(params).all():
        raise TrainingError(
            "The policy's output is not finite, so it cannot choose an action. Its weights have "
            "diverged or the observation is huge: lower lr, or set normalize_obs=True."
        ) from None
