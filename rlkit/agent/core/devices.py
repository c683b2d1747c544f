"""Chooses the device that an agent's networks live on, and moves them there."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from rlkit.agent.core.assembly import Assembly
from rlkit.common.codec import Codec
from rlkit.common.devices import check_device, gpu, is_cuda
from rlkit.common.dialogue import is_dialogue
from rlkit.common.errors import ConfigError
from rlkit.common.module import Module
from rlkit.plugin.specs import make_module
from rlkit.xploit.encoder import MnihCnnEncoder
from rlkit.xploit.encoder.cnn import CnnEncoder

_CONVOLUTIONAL = (CnnEncoder, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_FOR_CUDA = ("cuda_graphs", "prefetch")


def choose_device(given: str | torch.device, obs: Codec, modules: Mapping[str, Any]) -> str:
    """By default a GPU, if there is one, for a CNN or a language model that runs here.

    Small networks are faster on the CPU. `modules` are as the agent was given them, and one that
    names a device has its way.
    """
    if given != "auto":
        return check_device(given)
    for module in modules.values():
        if isinstance(module, Module) and (named := _named_device(module)):
            return check_device(named)
    if (device := gpu()) is None:
        return "cpu"
    if is_dialogue(obs):
        backbone = _made("backbone", modules.get("backbone") or "rlkit:local")
        return getattr(backbone, "device", "cpu")  # a remote one has none
    has_picture = any(
        leaf.is_image and sorted(leaf.shape)[-2] >= MnihCnnEncoder.SMALLEST for leaf in obs.leaves
    )
    return device if has_picture or _convolves(_made("encoder", modules.get("encoder"))) else "cpu"


def check_speed_ups(given: Mapping[str, Any], device: str) -> None:
    for name in _FOR_CUDA:
        if given.get(name) and not is_cuda(device):
            raise ConfigError(
                f"{name}=True is for a CUDA device, but the agent is on {device!r}. Give "
                "device='cuda', or leave it out: it is on wherever it can be."
            )


def better_device(assembly: Assembly) -> str | None:
    """For `device="auto"`: the GPU, if a swap has brought a CNN to an agent on the CPU."""
    modules = assembly.modules
    if assembly.context.device != "cpu" or not _convolves(modules["encoder"]):
        return None
    return None if any(map(_named_device, modules.values())) else gpu()


def move(assembly: Assembly, device: str) -> Assembly:
    """Moves the modules in place, with all that they have learned and stored."""
    for module in assembly.modules.values():
        if module.kind in ("reward", "augmentation"):  # their `setup` may have used the device
            state = module.state_dict()
            module.bind(replace(module.context, device=device)).load_state_dict(state)
        else:
            for part in module.to(device).modules() if isinstance(module, nn.Module) else [module]:
                if isinstance(part, Module) and part.built:
                    part.context = replace(part.context, device=device)
    return replace(assembly, context=replace(assembly.context, device=device))


def _named_device(module: Module) -> str | None:
    named = str(vars(module).get("_expected", {}).get("device") or "auto")
    return None if named == "auto" else named


def _made(slot: str, given: Any) -> Any:
    if isinstance(given, str | Mapping):
        with suppress(ConfigError):  # the assembly explains it, or it changes only options
            return make_module(slot, given)
        return make_module(slot, "rlkit:local") if slot == "backbone" else None
    return given


def _convolves(encoder: Any) -> bool:
    if not isinstance(encoder, nn.Module):
        return False
    parts = vars(encoder).get("config", {}).get("encoders")  # of a CombinedEncoder
    return any(isinstance(layer, _CONVOLUTIONAL) for layer in encoder.modules()) or (
        isinstance(parts, Mapping) and any(_convolves(_made("encoder", p)) for p in parts.values())
    )
