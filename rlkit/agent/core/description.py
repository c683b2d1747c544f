"""What `agent.describe()` returns."""

from typing import TYPE_CHECKING, Self

from torch import nn

from rlkit.agent.core.graphs import why_no_graphs
from rlkit.agent.core.placement import in_words
from rlkit.agent.parts.prefetch import why_no_prefetch
from rlkit.common.transfers import why_not_pinned
from rlkit.kernels.backend import native, why_not_native
from rlkit.kernels.mlp import Mlp
from rlkit.xploit.encoder.cnn import CnnEncoder

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent


class Description(str):
    """Text to print, with the same facts as attributes."""

    modules: dict[str, str]
    parameters: dict[str, int]  # in each slot
    native: dict[str, bool]  # for each piece
    reasons: dict[str, str]  # for each piece that is not native
    processes: dict[str, str]  # for each role that has some of its own
    accelerator: dict[str, str]  # for each speed-up, "on" or "off" and more; empty on the CPU

    @classmethod
    def of(cls, agent: "Agent") -> Self:
        slots, envs = agent._assembly.modules, agent._envs
        modules = {slot: module.summary() for slot, module in slots.items()}
        parameters = {
            slot: sum(p.numel() for p in network.parameters())
            for slot, module in slots.items()
            if isinstance(network := getattr(module, "networks", module), nn.Module)
        }
        pieces = _pieces(agent)
        lines = [
            f"{type(agent).__name__} on {envs.name} × {envs.num_envs}, {agent.device}, "
            f"{agent.steps:,} steps, {agent.updates:,} updates",
            f"  {'spaces':<14}{envs.obs} → {envs.action}",
        ]
        for slot, summary in modules.items():
            count = f", {parameters[slot]:,} parameters" if parameters.get(slot) else ""
            lines.append(f"  {slot:<14}{summary}{count}")
        if processes := in_words(agent.options):
            lines += ["Processes", *(f"  {role:<14}{text}" for role, text in processes.items())]
        lines.append("Kernels" + ("" if why_not_native() else f" ({native.nn.instruction_set()})"))
        for piece, reason in pieces.items():
            lines.append(f"  {piece:<14}{f'reference: {reason}' if reason else 'native'}")
        speed_ups = {} if agent.device == "cpu" else _speed_ups(agent)
        if speed_ups:
            lines += ["Accelerator", *(f"  {name:<14}{state}" for name, state in speed_ups.items())]
        description = cls("\n".join(lines))
        description.accelerator, description.processes = speed_ups, processes
        description.modules, description.parameters = modules, parameters
        description.native = {piece: reason is None for piece, reason in pieces.items()}
        description.reasons = {piece: reason for piece, reason in pieces.items() if reason}
        return description

    def __repr__(self) -> str:
        return str(self)


def _pieces(agent: "Agent") -> dict[str, str | None]:
    """For each piece of the work, None if it runs natively, or else why not."""
    actor = agent.actor
    off = why_not_native() or (None if agent.device == "cpu" else f"the device is {agent.device}")
    pieces: dict[str, str | None] = {}
    for slot in ("encoder", "planner", "policy"):
        network = getattr(actor, slot)
        if network is not None and list(network.parameters()):
            pieces[slot] = off or _why_in_torch(network)
    slow = [step for step, kernel in actor.kernels().items() if kernel is None]
    pieces["acting"] = off or (f"torch runs its {' and '.join(slow)}" if slow else None)
    pieces.update(dict.fromkeys(agent.kernels, off))
    for module in agent._assembly.modules.values():
        pieces.update(module.native_pieces())
    return pieces


def _speed_ups(agent: "Agent") -> dict[str, str]:
    graphs, backbone = agent._modes.graphs, agent.backbone
    narrow = any(isinstance(m, CnnEncoder) and m.learns_in_bfloat16 for m in agent.actor.modules())
    narrow |= str(getattr(backbone, "dtype", "")) == "torch.bfloat16"
    reasons = {
        "pinned copies": why_not_pinned(agent.device),
        "bfloat16": None if narrow else "no CNN or language model has that precision here",
        "CUDA graphs": why_no_graphs(agent._assembly.context) if graphs is None else graphs.failure,
    }
    if hasattr(agent.options, "prefetch"):
        reasons["prefetch"] = why_no_prefetch(agent.device, agent.options, agent.num_envs)
    states = {name: f"off: {reason}" if reason else "on" for name, reason in reasons.items()}
    if graphs is not None and not graphs.failure:
        states["CUDA graphs"] += f": {len(graphs)} captured"
    return states


def _why_in_torch(network: nn.Module) -> str | None:
    mlps = [module for module in network.modules() if isinstance(module, Mlp)]
    covered = {layer for mlp in mlps for layer in mlp.modules()}
    others = [m for m in network.modules() if m not in covered and list(m.parameters(False))]
    if others:
        return f"no kernel covers its {type(others[0]).__name__}"
    return next(filter(None, (mlp.why_not_native() for mlp in mlps)), None)
