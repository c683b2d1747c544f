"""The actor: the whole function from a raw observation to an environment's action."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import TrainingError
from rlkit.common.network import Kernel, Lean, Tensors, kernel_of, to_tensor
from rlkit.xploit.encoder import Encoder
from rlkit.xploit.inputs import Inputs
from rlkit.xploit.policy import Policy
from rlkit.xplore.distribution import Distribution

#: (obs, noise, mask) to the policy action and its log-probability. Without noise, the mode.
Decide: TypeAlias = Callable[
    [Leaves, np.ndarray | None, np.ndarray | None], tuple[np.ndarray, np.ndarray]
]


class Actor(Lean):
    """Normalisation, encoder, policy, mask, distribution and rescaling, as one torch module.

    Acting, evaluating, saving and exporting all use this object. `forward` defines it, and
    `decider` gives the same function on NumPy arrays, with native kernels where they exist.
    """

    def __init__(
        self, inputs: Inputs, encoder: Encoder, policy: Policy, distribution: Distribution
    ) -> None:
        super().__init__()
        self.inputs, self.encoder = inputs, encoder
        self.policy, self.distribution = policy, distribution
        self.obs_codec, self.action_codec = inputs.codec, distribution.context.action
        self.device = distribution.context.device
        self.masked = False  # whether the environment has been seen to give action masks

    def forward(self, obs: Tree, mask: Tensor | None = None, noise: Tensor | None = None) -> Tree:
        """A batch of raw observations to environment actions."""
        action, _ = self.distribution(self.policy(self.features(obs)), noise, mask)
        return self.action_codec.unflatten(self.action_codec.decode(action, Tensors(self.device)))

    def features(self, obs: Tree) -> Tensor:
        return self.encoder(self.inputs(obs))

    def sample(self, features: Tensor) -> Sequence[Tensor]:
        """For an update: a random policy action, and its log-probability."""
        distribution = self.distribution
        noise = distribution.noise(distribution.rng, len(features))
        params = self.policy(features)
        try:
            return distribution(params, to_tensor(noise, self.device))
        except ValueError:
            _check_finite(params.detach().cpu().numpy())
            raise

    def tensors(self, obs: Leaves) -> Tree:
        """Leaves as the tensors that `forward` and `features` take."""
        return self.obs_codec.unflatten([to_tensor(leaf, self.device) for leaf in obs])

    def kernels(self) -> dict[str, Kernel | None]:
        """Each step of acting on NumPy arrays, or None where only torch can do it."""
        if self.device != "cpu":
            return dict.fromkeys(("inputs", "encoder", "policy", "distribution"))
        return {
            "inputs": self.inputs.kernel(),
            "encoder": kernel_of(self.encoder, "forward"),
            "policy": kernel_of(self.policy, "forward"),
            "distribution": kernel_of(self.distribution, "forward"),
        }

    def decider(self) -> Decide:
        """Acts in torch up to the last step that lacks a kernel, and natively from there.

        It follows the weights as they learn, but not a swap or a move to another device.
        """
        prepare, encode, head, choose = self.kernels().values()
        if not (head and choose):
            return self._decide_in_torch
        if not (prepare and encode):
            prepare, encode = self.tensors, self._encode_in_torch

        def decide(obs: Leaves, noise: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
            params = head(encode(prepare(obs)))
            try:
                return choose(params, noise, mask)
            except ValueError:
                _check_finite(params)
                raise

        return decide

    def _encode_in_torch(self, obs: Tree) -> np.ndarray:
        with torch.no_grad():
            return self.features(obs).numpy()

    def _decide_in_torch(self, obs: Leaves, noise: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
        noise, mask = (None if x is None else to_tensor(x, self.device) for x in (noise, mask))
        with torch.no_grad():
            params = self.policy(self.features(self.tensors(obs)))
            _check_finite(params.cpu().numpy())
            action, log_prob = self.distribution(params, noise, mask)
        return action.cpu().numpy(), log_prob.cpu().numpy()


def _check_finite(params: np.ndarray) -> None:
    if not np.isfinite(params).all():
        raise TrainingError(
            "The policy's output is not finite, so it cannot choose an action. Its weights have "
            "diverged or the observation is huge: lower lr, or set normalize_obs=True."
        ) from None
