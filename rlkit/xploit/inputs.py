"""From raw observations to the float tensors that an encoder takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.codec import Codec, Leaves, Tree
from rlkit.common.dialogue import is_dialogue
from rlkit.common.errors import ConfigError
from rlkit.common.leaf import Leaf
from rlkit.common.moments import RunningMoments
from rlkit.common.network import Kernel, Lean
from rlkit.kernels.acting import acting_kernel, normalize
from rlkit.kernels.images import scale_bytes
from rlkit.xploit.sentences import SentenceCode

__all__ = ["Inputs"]

_CLIP = 10.0  # in standard deviations


class Inputs(Lean):
    """Makes each leaf float32, and keeps the nesting.

    Choices become one-hot, text becomes a `SentenceCode`, and bytes are scaled to [0, 1]. With
    `normalize`, every Box that is not an image is standardised instead, by statistics that change
    only in `observe`. A text task's observations stay as they are.
    """

    def __init__(self, codec: Codec, normalize: bool = False) -> None:
        super().__init__()
        self.codec = codec
        self._raw = is_dialogue(codec)
        self._parts = [] if self._raw else [_part(leaf, normalize) for leaf in codec.leaves]
        self.leaves = nn.ModuleList(self._parts)
        self._standardized = {i: p for i, p in enumerate(self._parts) if isinstance(p, _Standard)}
        if normalize and not self._standardized:
            raise ConfigError(
                f"normalize_obs=True would do nothing for {codec}: images are scaled to [0, 1] "
                "and choices are one-hot already. Leave it out."
            )

    @property
    def moments(self) -> dict[str, RunningMoments]:
        """The statistics of each standardised leaf."""
        return {part.leaf.key: part.moments for part in self._standardized.values()}

    def forward(self, obs: Tree) -> Tree:
        if not self.codec.nested:
            return self._parts[0].forward(obs)
        if self._raw:
            return obs
        leaves = zip(self._parts, self.codec.flatten(obs), strict=True)
        return self.codec.unflatten([part.forward(leaf) for part, leaf in leaves])

    def observe(self, obs: Leaves) -> None:
        """Adds a batch of real observations to the statistics."""
        for index, part in self._standardized.items():
            part.observe(obs[index])

    def example(self, rows: int) -> Leaves:
        """Valid raw observations, for finding out shapes."""
        return [
            np.repeat(np.zeros_like(leaf.low).clip(leaf.low, leaf.high)[None], rows, 0)
            for leaf in self.codec.leaves
        ]

    def kernel(self) -> Kernel | None:
        """From raw leaves to all of `forward`'s leaves flattened and joined, on NumPy arrays."""
        if self._raw or acting_kernel("normalize") is None:
            return None
        parts = [part.kernel() for part in self._parts]
        if len(parts) == 1:
            only = parts[0]
            return lambda obs: only(obs[0])
        return lambda obs: np.concatenate([f(x) for f, x in zip(parts, obs, strict=True)], axis=1)

    def statistics(self) -> dict[str, Any]:
        return {key: moments.state_dict() for key, moments in self.moments.items()}

    def load_statistics(self, state: Mapping[str, Any]) -> None:
        for part in self._standardized.values():
            part.moments.load_state_dict(state[part.leaf.key])
            part.publish()


class _Cast(nn.Module):
    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self.leaf = leaf
        is_bytes = leaf.kind == "Box" and leaf.dtype == np.uint8
        self._scale = 1 / max(int(leaf.high.max()), 1) if is_bytes else None

    def forward(self, x: Tensor) -> Tensor:
        if not self.leaf.shape:
            x = x.unsqueeze(1)
        if self._scale is not None and x.dtype is torch.uint8:
            return scale_bytes(x, self._scale)
        if x.dtype is not torch.float32:
            x = x.float()
        return x if self._scale is None else x * self._scale

    def kernel(self) -> Kernel:
        size, scale = self.leaf.size, np.float32(self._scale or 1)
        if self.leaf.dtype == np.float32 and len(self.leaf.shape) == 1:
            return np.asarray
        return lambda x: x.reshape(-1, size).astype(np.float32) * scale


class _Standard(_Cast):
    mean: Tensor
    scale: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        self._scale = None
        self.moments = RunningMoments(leaf.float_shape)
        self.register_buffer("mean", torch.zeros(leaf.float_shape))
        self.register_buffer("scale", torch.ones(leaf.float_shape))

    def forward(self, x: Tensor) -> Tensor:
        return normalize(super().forward(x), self.mean, self.scale, _CLIP)

    def observe(self, rows: np.ndarray) -> None:
        self.moments.update(rows.reshape(-1, *self.leaf.float_shape))
        self.publish()

    def publish(self) -> None:
        self.mean.copy_(torch.from_numpy(self.moments.mean))
        self.scale.copy_(torch.from_numpy(1 / np.sqrt(self.moments.var + 1e-8)))

    def kernel(self) -> Kernel:
        cast, standardize = super().kernel(), acting_kernel("normalize")
        assert standardize is not None
        mean, scale = self.mean.numpy().reshape(-1), self.scale.numpy().reshape(-1)
        return lambda x: standardize(cast(x), mean, scale, _CLIP)


class _OneHot(_Cast):
    """Each output column compares one input column with one value."""

    column: Tensor
    value: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(leaf)
        starts = leaf.low.reshape(-1).tolist()
        values = [torch.arange(s, s + n) for s, n in zip(starts, leaf.choices, strict=True)]
        columns = torch.repeat_interleave(torch.tensor(leaf.choices))
        self.register_buffer("column", columns, persistent=False)
        self.register_buffer("value", torch.cat(values), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x.long().reshape(-1, self.leaf.size)
        return ((x if self.leaf.size == 1 else x[:, self.column]) == self.value).float()

    def kernel(self) -> Kernel:
        size, column, value = self.leaf.size, self.column.numpy(), self.value.numpy()
        return lambda x: (x.reshape(-1, size).take(column, axis=1) == value).astype(np.float32)


def _part(leaf: Leaf, normalize: bool) -> _Cast | SentenceCode:
    if leaf.kind == "Text":
        return SentenceCode(leaf)
    if leaf.kind in ("Discrete", "MultiDiscrete"):
        return _OneHot(leaf)
    return (
        _Standard(leaf) if normalize and leaf.kind == "Box" and not leaf.is_image else _Cast(leaf)
    )
