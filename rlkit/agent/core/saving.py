"""An agent as a checkpoint's header and state, and back. docs/checkpoints.md lists the parts."""

import dataclasses
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from rlkit.agent.core.optimizers import load_state, state_of
from rlkit.agent.parts.archive import Archive
from rlkit.agent.parts.prior import Prior
from rlkit.common.errors import CheckpointError, RlkitWarning
from rlkit.common.network import Network, to_tensors
from rlkit.plugin import registry
from rlkit.plugin.specs import module_to_json, to_json
from rlkit.run.checkpoint import write_checkpoint
from rlkit.run.folder import RunFolder
from rlkit.xploit.encoder import TorchEncoder
from rlkit.xploit.storage import Replay

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent

_PLAIN = ("backbone", "scheduler", "augmentation", "reward", "logger")  # saved as they are


def save(agent: "Agent", target: Path, replay: bool, info: Mapping[str, Any] | None) -> None:
    """See `Agent.save`."""
    parts = header(agent) | ({} if info is None else {"info": info}), state(agent, replay)
    folder = agent._folder
    if folder and target.resolve() in (own := folder.path.resolve(), own / "checkpoint"):
        folder.save(*parts)
    elif target.name == "checkpoint" and RunFolder.holds_run(target.parent):
        raise CheckpointError(
            f"{target} belongs to the run in {target.parent}, which saving there would lose. "
            "Choose another folder."
        )
    else:
        write_checkpoint(target, *parts)


def header(agent: "Agent") -> dict[str, Any]:
    """What it takes to build the agent again."""
    cls, options = type(agent), agent.options
    entry = registry.find("agent", cls)
    name = {"name": entry.name, "plugin": entry.plugin} if entry else {"name": None}
    return {
        "agent": {**name, "class": cls.__name__},
        "seed": agent.seed,
        "tag": agent.tag,
        "pretraining": agent.pretraining,
        "options": {
            field.name: to_json(getattr(options, field.name), f"The option {field.name}")
            for field in dataclasses.fields(options)
            if field.name != "ray_address"  # a file must not choose where to connect
        },
        "explicit": sorted(agent._explicit - {"ray_address"}),
        "modules": {slot: module_to_json(m) for slot, m in agent._assembly.modules.items()},
        "env": agent._envs.to_json(),
    }


def state(agent: "Agent", replay: bool = True) -> dict[str, Any]:
    """All that has changed since it was built."""
    envs = agent._envs.state_dict()  # first, as it awaits the steps in flight
    modules, storage, curiosity = agent._assembly.modules, agent.storage, agent._curiosity
    keep_storage = replay or not isinstance(storage, Replay)
    progress = {
        "steps": agent.steps,
        "updates": agent.updates,
        "target_steps": agent.target_steps,
        "stop_reason": agent.stop_reason,  # for readers of results; the logger has its own state
        "stored_since": agent._stored_since if keep_storage else agent.steps,
        "prior": dataclasses.asdict(agent._prior) | ({} if keep_storage else {"stored": 0}),
        "logged_at": agent._logged_at,
        "last_evaluation": agent._last_evaluation,
        "masked": agent.actor.masked,
        "fine_tuned": agent._fine_tuned,
        "frozen": [name for name, p in agent.actor.named_parameters() if not p.requires_grad],
        "layers": _own_layers(agent),
        "stats": agent._stats.state_dict(),
        "normalizer": agent.actor.inputs.statistics(),
        "reward_scale": agent._reward_scale.state_dict() if agent._reward_scale else None,
        "generators": {
            slot: m.rng.bit_generator.state for slot, m in modules.items() if isinstance(m, Network)
        },
        "act_generator": agent._acting.rng.bit_generator.state,
        "torch_generator": torch.get_rng_state() if agent._busy else agent._torch_state,
    }
    learners = {
        name: part.detach() if isinstance(part, nn.Parameter) else state_of(part)
        for name, part in agent._learners().items()
        if replay or not isinstance(part, Archive)
    }
    return {
        "actor": dict(agent.actor.state_dict()),
        "learner": learners,
        "progress": progress,
        "algorithm": agent._own_state(),
        "envs": envs,
        "recording": agent._recording.state_dict(),
        **{slot: modules[slot].state_dict() if slot in modules else None for slot in _PLAIN},
        "notes": curiosity.notes.state_dict() if curiosity and keep_storage else None,
        "storage": storage.state_dict() if keep_storage else None,
    }


def restore(agent: "Agent", saved: Mapping[str, Any]) -> None:
    """Puts what `state` returned into an agent that was just built from its header."""
    _load_weights(agent.actor, saved["actor"])
    layers, before = _own_layers(agent), saved["progress"]["layers"]
    if layers != before:
        warnings.warn(
            f"The actor was saved with the layers {', '.join(before)}, but now "
            f"has {', '.join(layers)}, so it may act differently.",
            RlkitWarning,
            stacklevel=3,
        )
    frozen = set(saved["progress"]["frozen"])
    for name, parameter in agent.actor.named_parameters():
        parameter.requires_grad_(name not in frozen)
    for name, part in agent._learners().items():
        if isinstance(part, nn.Parameter):
            part.detach().copy_(torch.as_tensor(saved["learner"][name]).reshape(part.shape))
        elif isinstance(part, nn.Module):
            _load_weights(part, saved["learner"][name])
        elif name in saved["learner"] or not isinstance(part, Archive):
            load_state(part, saved["learner"][name])
    progress = saved["progress"]
    agent.clock.steps, agent.clock.updates = int(progress["steps"]), int(progress["updates"])
    agent.target_steps = int(progress["target_steps"])
    agent._stored_since, agent._logged_at = int(progress["stored_since"]), progress["logged_at"]
    agent._prior = Prior(**{name: int(n) for name, n in progress.get("prior", {}).items()})
    agent._last_evaluation = dict(progress["last_evaluation"])
    agent.actor.masked, agent._fine_tuned = bool(progress["masked"]), bool(progress["fine_tuned"])
    agent._stats.load_state_dict(progress["stats"])
    agent.actor.inputs.load_statistics(progress["normalizer"])
    if agent._reward_scale:
        agent._reward_scale.load_state_dict(progress["reward_scale"])
    for slot, generator in progress["generators"].items():
        agent._assembly.modules[slot].rng.bit_generator.state = generator
    agent._acting.rng.bit_generator.state = progress["act_generator"]
    generator = torch.Generator().set_state(torch.as_tensor(progress["torch_generator"]))
    agent._torch_state = generator.get_state()
    agent._load_own_state(saved["algorithm"])
    for slot in agent._assembly.modules.keys() & set(_PLAIN):
        agent._assembly.modules[slot].load_state_dict(saved[slot])
    if agent._curiosity and saved["notes"] is not None:
        agent._curiosity.notes.load_state_dict(saved["notes"])
    agent._envs.load_state_dict(saved["envs"])
    if "recording" in saved:
        agent._recording.load_state_dict(saved["recording"])
    if saved["storage"] is not None:
        agent.storage.load_state_dict(saved["storage"])


def _own_layers(agent: "Agent") -> list[str]:
    """The classes of the layers in a plain torch encoder, which the user supplies again to load."""
    wrappers = [part for part in agent.actor.modules() if isinstance(part, TorchEncoder)]
    layers = [layer for wrapper in wrappers for layer in wrapper.module.modules()]
    return [type(layer).__name__ for layer in layers if not list(layer.children())]


def _load_weights(network: nn.Module, saved: Mapping[str, Any]) -> None:
    weights, own = to_tensors(saved), network.state_dict()
    for name in {**own, **weights}:
        mine, theirs = (
            f"shape {tuple(getattr(side[name], 'shape', ()))}" if name in side else "nothing"
            for side in (own, weights)
        )
        if mine != theirs:
            raise CheckpointError(
                f"The saved weights do not fit the modules: for {name} the checkpoint has "
                f"{theirs}, and the module {mine}. Supply modules like those that were trained."
            )
    network.load_state_dict(weights)
