"""Low-rank adapters (Hu et al. 2021), kept apart from the model that they change."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rlkit.common.errors import ConfigError, require, suggest

#: What the families of models call attention's projections.
ATTENTION = ("q_proj", "k_proj", "v_proj", "o_proj", "qkv_proj", "c_attn", "query_key_value")


class Adapter(nn.Module):
    """Adds (alpha / rank)·B·A·x to the output of each target, in the calls that are given it."""

    def __init__(
        self, network: nn.Module, model: str, rank: int, alpha: float, targets: Sequence[str] | None
    ) -> None:
        super().__init__()
        self.model, self.rank, self.alpha = model, rank, alpha
        layers = _targets(network, targets)
        self.paths = list(layers)
        self.transposed = any(not isinstance(layer, nn.Linear) for layer in layers.values())
        self.down, self.up = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in map(_widths, layers.values()):
            bound = 1 / math.sqrt(inputs)
            self.down.append(torch.empty(rank, inputs, dtype=torch.float32).uniform_(-bound, bound))
            self.up.append(torch.zeros(outputs, rank, dtype=torch.float32))

    @contextmanager
    def applied(self, network: nn.Module) -> Iterator[None]:
        with ExitStack() as hooks:
            for path, down, up in zip(self.paths, self.down, self.up, strict=True):
                hook = partial(self._added, down, up)
                hooks.enter_context(network.get_submodule(path).register_forward_hook(hook))
            yield

    def save(self, folder: str | Path) -> None:
        """Writes a folder that `peft.PeftModel.from_pretrained` reads."""
        weights = {
            f"base_model.model.{path}.lora_{letter}.weight": weight.detach().cpu().clone()
            for letter, matrices in (("A", self.down), ("B", self.up))
            for path, weight in zip(self.paths, matrices, strict=True)
        }
        config = {
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": self.model,
            "r": self.rank,
            "lora_alpha": self.alpha,
            "target_modules": self.paths,
            "fan_in_fan_out": self.transposed,
        }
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        save = require("safetensors.torch", "language").save_file
        save(weights, folder / "adapter_model.safetensors", metadata={"format": "pt"})
        (folder / "adapter_config.json").write_text(json.dumps(config, indent=2) + "\n")

    def _added(
        self, down: Tensor, up: Tensor, layer: nn.Module, inputs: tuple[Tensor], output: Tensor
    ) -> Tensor:
        low = functional.linear(inputs[0].float(), down) * (self.alpha / self.rank)
        return output + functional.linear(low, up).to(output.dtype)


def _targets(network: Any, targets: Sequence[str] | None) -> dict[str, nn.Module]:
    linear = {
        path: layer
        for path, layer in network.named_modules()
        if (isinstance(layer, nn.Linear) or type(layer).__name__ == "Conv1D")
        and layer is not network.get_output_embeddings()
    }
    names = {path.rpartition(".")[2] for path in linear}
    wanted = names.intersection(ATTENTION) if targets is None else set(targets)
    if not wanted or wanted - names:
        name = min(wanted - names, default="")
        raise ConfigError(
            f"targets must name linear layers of {type(network).__name__}, but got "
            f"{name or targets!r}. {suggest(name, names)}"
        )
    return {path: layer for path, layer in linear.items() if path.rpartition(".")[2] in wanted}


def _widths(layer: Any) -> tuple[int, int]:
    if isinstance(layer, nn.Linear):
        return layer.in_features, layer.out_features
    return layer.nx, layer.nf
