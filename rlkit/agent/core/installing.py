"""Puts built modules to work in an agent: at step 0, or in place of those that it has."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from rlkit.agent.core import devices
from rlkit.agent.core.assembly import Assembly
from rlkit.agent.core.modes import Modes
from rlkit.common.errors import ConfigError
from rlkit.common.network import seeded
from rlkit.common.seeding import derive_seed
from rlkit.deploy.recording import Recording
from rlkit.run.loggers import choosing
from rlkit.run.stats import Stats
from rlkit.xploit.actor import Actor

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent


def assembled(agent: "Agent", given: Mapping[str, Any]) -> Assembly:
    """The agent's modules, with those `given` built and put in. The agent does not change."""
    if "logger" in given:
        given = {**given, "logger": choosing.combined(given["logger"], agent.logger)}
    return agent._assembly.swap(given)


def begin(agent: "Agent", assembly: Assembly) -> None:
    """Sets everything to step 0."""
    agent.clock.steps = agent.clock.updates = agent.target_steps = agent._stored_since = 0
    agent._logged_at, agent._last_evaluation, agent._stats = None, {}, Stats()
    agent._recording = Recording(agent._envs.obs, agent.num_envs)
    if "backbone" in assembly.modules:  # nothing is exported, so nothing is recorded
        agent._recording.due = sys.maxsize
    scales = agent.options.normalize_reward
    agent._reward_scale = agent.make_reward_scale(assembly.context) if scales else None
    agent._torch_state = torch.Generator().manual_seed(derive_seed(agent.seed, "torch")).get_state()
    _install(agent, assembly, afresh=True)
    agent._fine_tuned = agent._inheritance is not None
    if agent._inheritance:
        agent._inheritance.give_to(agent)


def swap(agent: "Agent", given: Mapping[str, Any]) -> None:
    """See `Agent.set`."""
    assembly, before = assembled(agent, given), agent._assembly.modules
    storage = assembly.modules["storage"]
    agent._prior.check_swap(before["storage"], storage)
    if choosing.is_a_change(given.get("logger")):
        choosing.hand_over(agent.logger, assembly.modules.get("logger"))
    _install(agent, assembly, afresh=False)
    if agent._curiosity and storage is not before["storage"]:
        agent._curiosity.notes.follow(before["storage"], storage)
    is_another = assembly.modules["encoder"] is not before["encoder"]
    if agent._chooses_device and is_another and (device := devices.better_device(assembly)):
        _move(agent, device)


def _install(agent: "Agent", assembly: Assembly, afresh: bool) -> None:
    """Switches to `assembly`, with new optimisers and targets if any weights are new."""
    before, previous, modules = dict(vars(agent)), agent._assembly, assembly.modules
    in_this_process = "num_workers" in agent._explicit and not agent.options.num_workers
    if "scheduler" in modules and in_this_process:
        raise ConfigError(
            "A scheduler steps the envs in workers, but num_workers=0. Leave that out, or to "
            "step them in this process, give scheduler=None."
        )
    old = None if afresh else agent.actor
    actor = _actor_for(agent, assembly, old)
    agent._assembly, agent.actor, agent._modes = assembly, actor, Modes(actor)
    agent._storage, agent._scheduler = modules["storage"], modules.get("scheduler")
    agent._saved_at = None
    try:
        if old and actor.policy is old.policy and {*actor.parameters()} == {*old.parameters()}:
            actor.trace = old.trace  # the optimisers read it
        else:
            _set_up(agent)
        agent._envs.schedule(agent._scheduler)
    except BaseException:
        vars(agent).clear()
        vars(agent).update(before)
        raise
    assembly.take_over_from(previous)
    agent._installed(afresh, same_actor=actor is old)


def _actor_for(agent: "Agent", assembly: Assembly, old: Actor | None) -> Actor:
    """`old` if it has all the networks, or else a new one that keeps what that has seen."""
    modules, previous = assembly.modules, agent._assembly.modules
    if old and all(m is previous.get(s) for s, m in modules.items() if isinstance(m, nn.Module)):
        return old
    inputs = old.inputs if old else agent.make_inputs(assembly.context).to(agent.device)
    needed = modules["encoder"], modules["policy"], modules["distribution"]
    actor = Actor(inputs, *needed, modules.get("planner"))
    actor.masked = old is not None and old.masked
    return actor


def _move(agent: "Agent", device: str) -> None:
    """Right after a new encoder has come in, when the optimisers and targets are new anyway."""
    if agent._crew:
        agent._crew.close()  # its followers are on the old device
    agent._assembly = devices.move(agent._assembly, device)
    agent.device = agent.actor.device = device
    agent.actor.to(device)
    agent._modes = Modes(agent.actor)
    _set_up(agent)


def _set_up(agent: "Agent") -> None:
    agent._busy = True
    try:
        with seeded(derive_seed(agent.seed, "setup")):
            agent.setup()
    finally:
        agent._busy = False
