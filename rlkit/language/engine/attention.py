"""Attention for one packed row of segments, in the form of transformers' AttentionInterface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rlkit.common.errors import BackboneError
from rlkit.language.engine.segments import Batch, Segment, batches

#: For each layer, its keys and its values, as (key heads, slots, head width).
Layers = Sequence[tuple[Tensor, Tensor]]

_UNSUPPORTED = ("s_aux", "position_bias", "alibi", "indices")
# The CPU's kernel behind scaled_dot_product_attention, which also returns each row's log-sum-exp.
_FUSED = getattr(torch.ops.aten, "_scaled_dot_product_flash_attention_for_cpu", None)


class Pass:
    """What every layer of one forward pass needs. Without a pool, a slot is a place in the row."""

    def __init__(self, segments: Sequence[Segment], pool: Layers | None, device: str) -> None:
        self.segments, self.pool, self.device = segments, pool, device
        self.positions = np.concatenate([segment.positions for segment in segments])
        self.longest = int(self.positions.max()) + 1
        stored = [segment.slots for segment in segments if segment.slots is not None]
        #: Where the first tokens of the row are written. Segments without slots come last.
        self.slots = torch.as_tensor(np.concatenate([np.zeros(0, int), *stored]), device=device)
        #: The heads and head width of the keys and of the values, in each layer so far.
        self.shapes: list[tuple[tuple[int, int], tuple[int, int]]] = []
        self._layouts: dict[tuple[int | None, int], tuple[list[_Batch], Tensor]] = {}

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int | None,
        softcap: float | None,
    ) -> Tensor:
        """Takes (heads, tokens, width), and gives (tokens, heads, width)."""
        memory = (key, value) if self.pool is None else self.pool[len(self.shapes)]
        self.shapes.append(((len(key), key.shape[2]), (len(value), value.shape[2])))
        if self.pool is not None and len(self.slots):
            for kept, new in zip(memory, (key, value), strict=True):
                kept.index_copy_(1, self.slots, new.detach()[:, : len(self.slots)].to(kept.dtype))
        if window is not None and window >= self.longest:
            window = None
        group = len(query) // len(key)
        if (window, group) not in self._layouts:
            plain = query.is_cpu and query.dtype == torch.float32 and key.shape == value.shape
            fused = plain and not (softcap or _FUSED is None or torch.is_grad_enabled())
            self._layouts[window, group] = self._layout(window, group, query.dtype, fused)
        parts, order = self._layouts[window, group]
        query = query.transpose(0, 1)
        mixed = [part.attend(query, (key, value), memory, scale, softcap) for part in parts]
        return torch.cat(mixed).index_select(0, order)

    def _layout(
        self, window: int | None, group: int, dtype: torch.dtype, fused: bool
    ) -> tuple[list["_Batch"], Tensor]:
        """The batches, and where each token of the row is among their padded outputs."""
        found = list(batches(self.segments, window, fused))
        rows = np.concatenate([batch.rows.ravel() for batch in found])
        order = torch.as_tensor(np.unique(rows, return_index=True)[1], device=self.device)
        return [_Batch(batch, group, dtype, self.device, fused) for batch in found], order


class _Batch:
    """The `group` heads that share a key head count as further queries, so no key is repeated."""

    def __init__(
        self, batch: Batch, group: int, dtype: torch.dtype, device: str, fused: bool
    ) -> None:
        self.rows, self.shared, self.slots, allowed = (
            torch.tensor(array, device=device)
            for array in (batch.rows, batch.shared, batch.slots, batch.allowed)
        )
        self.stored, self.fused = batch.stored, fused
        bias = torch.zeros(allowed.shape, dtype=dtype, device=device)
        self.bias = bias.masked_fill_(~allowed, -torch.inf).repeat_interleave(group, dim=1)

    def attend(
        self,
        query: Tensor,
        own: tuple[Tensor, Tensor],
        memory: tuple[Tensor, Tensor],
        scale: float,
        softcap: float | None,
    ) -> Tensor:
        (count, queries), heads = self.rows.shape, len(own[0])
        key, value = (self._gathered(*pair) for pair in zip(memory, own, strict=True))
        query = query.index_select(0, self.rows.view(-1)).view(count, queries, heads, -1)
        query = query.permute(2, 0, 1, 3).reshape(heads, count, -1, key.shape[-1])
        if len(self.shared) and self.fused:
            mixed = self._merged(query, key, value, memory, scale)
        elif len(self.shared) or softcap:
            # Some models' scores are in the thousands, where 16 bits cannot tell them apart.
            parts = query.float() * scale, key.float(), value.float()
            mixed = self._in_two_parts(*parts, memory, softcap).to(query.dtype)
        else:
            mixed = functional.scaled_dot_product_attention(
                query, key, value, self.bias[None], scale=scale
            )
        mixed = mixed.reshape(heads, count * queries, -1).transpose(0, 1)
        return mixed.reshape(count * queries, -1, value.shape[-1])

    def _gathered(self, memory: Tensor, own: Tensor) -> Tensor:
        kept = _take(memory, self.slots).to(own.dtype)
        return kept if self.stored else torch.cat([kept, _take(own, self.rows)], dim=2)

    def _merged(
        self, query: Tensor, key: Tensor, value: Tensor, memory: tuple[Tensor, Tensor], scale: float
    ) -> Tensor:
        """`_in_two_parts` as two fused calls, weighted by their shares of the one softmax."""
        assert _FUSED is not None
        shared = (_take(kept, self.shared).to(query.dtype)[None] for kept in memory)
        early, early_sum = _FUSED(query.flatten(1, 2)[None], *shared, scale=scale)
        late, late_sum = _FUSED(query, key, value, attn_mask=self.bias[None], scale=scale)
        share = (early_sum.reshape(late_sum.shape) - late_sum).sigmoid().unsqueeze(-1)
        return late.lerp(early.reshape(late.shape), share.to(late.dtype))

    def _in_two_parts(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        memory: tuple[Tensor, Tensor],
        softcap: float | None,
    ) -> Tensor:
        """One softmax over the shared prefix, which is read once, and each segment's own keys."""
        shared_key, shared_value = (_take(kept, self.shared).to(query.dtype) for kept in memory)
        early = (query.flatten(1, 2) @ shared_key.mT).unflatten(1, query.shape[1:3])
        late = query @ key.mT
        if softcap:
            early, late = (torch.tanh(scores / softcap) * softcap for scores in (early, late))
        weights = torch.cat([early, late + self.bias], dim=-1).softmax(-1)
        early, late = weights.split([early.shape[-1], late.shape[-1]], dim=-1)
        return (early.flatten(1, 2) @ shared_value).unflatten(1, query.shape[1:3]) + late @ value


def _take(source: Tensor, places: Tensor) -> Tensor:
    return source.index_select(1, places.view(-1)).unflatten(1, places.shape)


def packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packed: Pass,
    scaling: float | None = None,
    softcap: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(options.get(name) is not None for name in _UNSUPPORTED):
        raise BackboneError(f"{type(module).__name__} adds terms of its own to attention's scores.")
    stated = getattr(getattr(module, "config", None), "sliding_window", None)
    if "sliding_window" not in options and stated and packed.longest > stated:
        raise BackboneError(
            f"The model's config has sliding_window={stated}, but {type(module).__name__} does not "
            f"say which layers use it, and a context has {packed.longest} tokens. "
            f"Give max_context={stated}."
        )
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    window = options.get("sliding_window")
    return packed.attend(query[0], key[0], value[0], scale, window, softcap)[None], None
