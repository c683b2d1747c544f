"""One encoder for each part of a Dict or Tuple observation, and the choice of defaults."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rlkit.common.codec import Codec, Tree
from rlkit.common.errors import ConfigError, suggest
from rlkit.common.module import Context
from rlkit.common.network import Kernel, kernel_of
from rlkit.common.seeding import derive_seed
from rlkit.plugin.specs import make_module
from rlkit.xploit.encoder.base import Encoder, TorchEncoder
from rlkit.xploit.encoder.minigrid import MiniGridEncoder
from rlkit.xploit.encoder.mnih_cnn import MnihCnnEncoder
from rlkit.xploit.encoder.vector import IdentityEncoder, MlpEncoder


def default_encoder(obs: Codec) -> Encoder:
    """A CNN for an image that is large enough, and the identity for any other array."""
    if obs.nested:
        return MiniGridEncoder() if MiniGridEncoder.suits(obs) else CombinedEncoder()
    leaf = obs.leaves[0]
    large = leaf.is_image and sorted(leaf.shape)[-2] >= MnihCnnEncoder.SMALLEST
    return MnihCnnEncoder() if large and len(leaf.shape) <= 4 else IdentityEncoder()


def learned_encoder(obs: Codec) -> Encoder:
    """The default encoder, or one hidden layer where that would have no weights."""
    encoder = default_encoder(obs)
    parts = [encoder]
    if isinstance(encoder, CombinedEncoder):
        parts = [default_encoder(Codec(space)) for space in obs.flatten(obs.space)]
    weightless = all(type(part) is IdentityEncoder for part in parts)
    return MlpEncoder(hidden=(64,)) if weightless else encoder


class CombinedEncoder(Encoder):
    """Encodes each leaf on its own and joins the features.

    `encoders` maps a leaf's key, such as "camera" or "arm.0", to an encoder, its name or a torch
    module. The other leaves get their default.
    """

    def __init__(self, encoders: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        if not isinstance(encoders, Mapping | None):
            raise ConfigError(f"encoders must map keys to encoders, but got {encoders!r}.")

    def setup(self, context: Context) -> None:
        obs, given = context.obs, self.config["encoders"] or {}
        if not obs.nested:
            raise ConfigError(
                f"CombinedEncoder needs a Dict or Tuple, but the observation is {obs}. "
                "Use MlpEncoder or MnihCnnEncoder."
            )
        keys = [leaf.key.removeprefix(f"{obs.name}.") for leaf in obs.leaves]
        for key in given:
            if key not in keys:
                raise ConfigError(f"The observation has no part {key!r}. {suggest(str(key), keys)}")
        parts = []
        for key, leaf, space in zip(keys, obs.leaves, obs.flatten(obs.space), strict=True):
            codec = Codec(space, leaf.key)
            part = _as_encoder(key, given[key]) if key in given else default_encoder(codec)
            if part.built:
                part = TorchEncoder(part)  # keeps its weights, and checks that it fits
            parts.append(
                part.bind(replace(context, obs=codec, seed=derive_seed(context.seed, key)))
            )
        self.parts = nn.ModuleList(parts)
        self.deep = len(parts) == 1 and parts[0].deep  # several need a hidden layer to mix them

    def forward(self, obs: Tree) -> Tensor:
        pairs = zip(self.parts, self.context.obs.flatten(obs), strict=True)
        return torch.cat([part(leaf) for part, leaf in pairs], 1)

    def kernel(self) -> Kernel | None:
        parts: list[Any] = list(self.parts)
        plain = all(type(part) is IdentityEncoder for part in parts)
        return kernel_of(parts[0], "forward") if plain else None


def _as_encoder(key: str, given: Any) -> Encoder:
    if isinstance(given, str | Mapping):
        given = make_module("encoder", given)
    elif isinstance(given, Encoder) and not given.built:
        given = copy.deepcopy(given)  # so that one object can serve for several keys
    if isinstance(given, nn.Module):
        return given if isinstance(given, Encoder) else TorchEncoder(given)
    raise ConfigError(f"encoders[{key!r}] must be an encoder or its name, but got {given!r}.")
