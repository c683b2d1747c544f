"""Runs an actor on NumPy arrays, one step at a time."""

from typing import Any

import numpy as np
import torch

from rlkit.common.codec import Leaves
from rlkit.common.network import to_tensor
from rlkit.kernels.inputs import KernelError
from rlkit.xploit.actor import Actor, check_finite
from rlkit.xploit.memory import Arrays, Memory, Rows

_ALL = slice(None)
_address = torch.Tensor.data_ptr


class Pilot:
    """Takes each step natively if it has a kernel, and else in torch.

    It follows the weights as they learn, but not a swap. `memory` is needed only for an actor
    with a planner.
    """

    features: np.ndarray  # what the heads saw at the latest step

    def __init__(self, actor: Actor, memory: Memory | None = None) -> None:
        self._actor, self.memory, self._decode = actor, memory, actor.action_codec.decode
        self._find_kernels()

    def _find_kernels(self) -> None:
        """Kernels read the weights in place, so they last only while those stay where they are."""
        actor, kernels = self._actor, self._actor.kernels()
        self._weights = [*actor.parameters(), *actor.buffers()]
        self._addresses = list(map(_address, self._weights))
        self._plan = kernels.get("planner") or self._plan_in_torch
        self._prepare, self._encode = kernels["inputs"], kernels["encoder"]
        self._head, self._choose = kernels["policy"], kernels["distribution"]

    def _follow_weights(self) -> None:
        if list(map(_address, self._weights)) != self._addresses:
            self._find_kernels()

    def act(
        self,
        obs: Leaves,
        noise: np.ndarray | None,
        mask: np.ndarray | None,
        first: Any,
        rows: Rows | None = None,
        instead: Leaves | None = None,
    ) -> tuple[Leaves, np.ndarray, np.ndarray]:
        """The environment's action, and the policy action with its log-probability.

        Without `noise` it is the mode. `rows` are those of the memory that `obs` belongs to. With
        `instead`, that action is the one taken and remembered.
        """
        self._follow_weights()
        if self._prepare and self._encode:
            features = self._encode(self._prepare(obs))
        else:
            features = self._encode_in_torch(obs)
        if (memory := self.memory) is not None:
            rows = _ALL if rows is None else rows
            features, state = self._with_plan(features, memory.read(rows, first))
        self.features = features
        if self._head and self._choose:
            params = self._head(features)
            try:
                sample, log_prob = self._choose(params, noise, mask)
            except ValueError as error:
                check_finite(params)
                raise KernelError(str(error)) from None
        else:
            sample, log_prob = self._choose_in_torch(features, noise, mask)
        action = instead or self._decode(sample)
        if memory is not None and rows is not None:
            memory.write(rows, {**state, "action": self._actor.action_features(action)})
        return action, sample, log_prob

    def _with_plan(self, features: np.ndarray, state: Arrays) -> tuple[np.ndarray, Arrays]:
        """The features joined to their plan, and the planner's next memory."""
        plan, state = self._plan(np.concatenate([features, state.pop("action")], 1), state)
        return np.concatenate([features, plan], 1), state

    @torch.no_grad()
    def _encode_in_torch(self, obs: Leaves) -> np.ndarray:
        actor = self._actor
        return actor.encoder(actor.inputs(actor.tensors(obs))).cpu().numpy()

    @torch.no_grad()
    def _plan_in_torch(self, x: np.ndarray, memory: Arrays) -> tuple[np.ndarray, Arrays]:
        planner, device = self._actor.planner, self._actor.device
        assert planner is not None
        state = {name: to_tensor(array, device) for name, array in memory.items()}
        plan, state = planner.step(to_tensor(x, device), state)
        return plan.cpu().numpy(), {name: tensor.cpu().numpy() for name, tensor in state.items()}

    @torch.no_grad()
    def _choose_in_torch(self, features: np.ndarray, noise: Any, mask: Any) -> list[np.ndarray]:
        actor = self._actor
        noise, mask = (None if x is None else to_tensor(x, actor.device) for x in (noise, mask))
        params = actor.policy(to_tensor(features, actor.device))
        check_finite(params.cpu().numpy())
        return [tensor.cpu().numpy() for tensor in actor.distribution(params, noise, mask)]
