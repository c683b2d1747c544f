"""An agent's two ends of the Ray collector: the learner's, and a worker's that only acts."""

import weakref
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.agent.core.replica import Replica, modules_in, plain_numbers
from rlkit.agent.parts.target import Target
from rlkit.common.errors import ConfigError
from rlkit.common.network import to_tensors
from rlkit.rollout.distributed.policy import Memories, PolicyMaker
from rlkit.xploit.backbone import Usage

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent


class Weights(NamedTuple):
    version: int
    tensors: dict[str, dict[str, Any]]
    numbers: dict[str, dict[str, Any]]


class _Remembering:
    """Reads and writes what acting keeps for each env: a planner's memory, and lasting noise."""

    def recall(self, envs: slice) -> Memories:
        return {name: array[envs].copy() for name, array in self._arrays().items()}

    def remember(self, envs: slice, memories: Memories) -> None:
        arrays = self._arrays()
        for name in arrays.keys() & memories.keys():
            arrays[name][envs] = memories[name]

    def _arrays(self) -> Memories:
        raise NotImplementedError


class AgentPublisher(_Remembering):
    """It holds the agent weakly, so that dropping an agent stops its actors at once."""

    def __init__(self, agent: "Agent") -> None:
        if getattr(agent.backbone, "max_cost", None) is not None:
            raise ConfigError(
                "The backbone's max_cost cannot be kept with num_actors: each worker would spend "
                "up to it. Set a limit at the provider instead, or use num_actors=0."
            )
        self._owner, self._clock = weakref.ref(agent), agent.clock
        self._networks = weakref.ref(agent.actor), agent.backbone and weakref.ref(agent.backbone)
        self.slow = agent.backbone is not None
        self._due = self._updates = 0  # off-policy: the next version's step, and this one's updates

    @property
    def _agent(self) -> "Agent":
        agent = self._owner()
        assert agent is not None  # only its own collector calls
        return agent

    def maker(self) -> PolicyMaker:
        agent = self._agent
        return partial(ReplicaPolicy, Replica.of(agent), agent.steps, agent._fine_tuned)

    def replaces(self, earlier: Any) -> bool:
        return self._networks != earlier._networks

    def version(self) -> int:
        """On-policy weights are published after each rollout, and others every few steps."""
        agent = self._agent
        if (rollouts := getattr(agent, "rollouts", None)) is not None:
            return rollouts
        if self._clock.steps >= self._due:
            self._due, self._updates = self._clock.steps + agent._backlog_limit // 2, agent.updates
        return self._updates

    def weights(self) -> Weights:
        tensors = {
            name: {key: _array(value) for key, value in _state(part).items()}
            for name, part in _acting_parts(self._agent).items()
        }
        numbers = {name: plain_numbers(holder) for name, holder in _holders(self._agent).items()}
        return Weights(self.version(), tensors, numbers)

    def clock(self) -> tuple[int, int]:
        return self._clock.steps, self._clock.updates

    def pay(self, bill: Usage | None) -> None:
        if bill is not None:
            usage = self._agent.backbone.usage
            vars(usage).update(vars(usage + bill))

    def notice(self, masked: bool, staleness: int) -> None:
        self._agent.actor.masked |= masked
        self._agent.record(staleness=staleness)

    def _arrays(self) -> Memories:
        """None once the networks have been swapped, as the new ones start with nothing."""
        return _memories(self._agent) if self._networks[0]() is self._agent.actor else {}


class ReplicaPolicy(_Remembering):
    """An agent on a worker, which acts as the learner would with the weights that it is sent."""

    def __init__(
        self, replica: Replica, steps: int, fine_tuned: bool, device: str, stream: str
    ) -> None:
        agent = self._agent = replica.build(device, steps, stream)
        agent._fine_tuned, agent._busy = fine_tuned, True
        self._modes = ExitStack()  # never left
        self._modes.enter_context(agent._modes.inference())
        self.explore, self.worth = agent.explorer(), agent._worth
        self._billed = Usage()

    def load(self, weights: Weights) -> None:
        agent, (version, tensors, numbers) = self._agent, weights
        target = agent.target_steps
        for name, holder in _holders(agent).items():
            vars(holder).update(numbers[name])
        for name, part in _acting_parts(agent).items():
            state = to_tensors({key: _own(value) for key, value in tensors[name].items()})
            if isinstance(part, nn.Module):
                part.load_state_dict(state)
            else:
                part.detach().copy_(state[""])
        if hasattr(agent, "_version"):
            agent._version = np.full(agent.num_envs, version)
        if agent.target_steps != target:  # each `train` call has an explorer of its own
            self.explore = agent.explorer()

    def set_steps(self, steps: int) -> None:
        self._agent.clock.steps = steps

    def bill(self) -> Usage | None:
        if (backbone := self._agent.backbone) is None:
            return None
        before, self._billed = self._billed, replace(backbone.usage)
        return self._billed - before

    def _arrays(self) -> Memories:
        return _memories(self._agent)


def _memories(agent: "Agent") -> Memories:
    memory, noise = agent._memory, agent._noise.state_dict()
    parts = {"memory": memory.arrays if memory else {}, "noise": noise or {}}
    return {f"{kind}.{name}": x for kind, part in parts.items() for name, x in part.items()}


def _acting_parts(agent: "Agent") -> dict[str, nn.Module | nn.Parameter]:
    """The actor, and whatever else of the algorithm's an explorer of its own may read."""
    return {"actor": agent.actor} | {
        name: part
        for name, part in agent._learners().items()
        if isinstance(part, nn.Module | nn.Parameter) and not isinstance(part, Target)
    }


def _holders(agent: "Agent") -> dict[str, Any]:
    return {"": agent, **modules_in(agent.actor)}


def _state(part: nn.Module | nn.Parameter) -> dict[str, Any]:
    return part.state_dict() if isinstance(part, nn.Module) else {"": part}


def _array(value: Any) -> Any:
    """Workers on one node share an array in the object store. NumPy has no bfloat16."""
    if not isinstance(value, Tensor):
        return value
    return (value.float() if value.dtype is torch.bfloat16 else value).numpy(force=True)


def _own(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value  # the store's is read-only
