"""The model and its pool of keys, values and final states."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.common.errors import ConfigError, require
from rlkit.language.engine.attention import Layers, Pass, packed_attention
from rlkit.language.engine.loading import unsupported
from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.segments import Segment

_ATTENTION = "rlkit_packed"
_PROBE = 6  # tokens on which a model is checked


class Runner:
    """Runs segments through a transformers model, which stays usable in the ordinary way."""

    def __init__(self, network: Any, cache_bytes: int, *, exact: bool) -> None:
        require("transformers", "language").AttentionInterface.register(
            _ATTENTION, packed_attention
        )
        self.network, self.device = network, str(network.device)
        self._config = network.config.get_text_config()
        self._parameters = [m._parameters for m in network.modules() if m._parameters]
        probe, states = self._checked(tolerance=1e-3 if exact else 0.2)
        numbers = sum(heads * width for layer in probe.shapes for heads, width in layer)
        self.slot_bytes = (numbers + states.shape[1]) * states.element_size()
        self.capacity = cache_bytes // self.slot_bytes
        try:
            self.states = states.new_empty(self.capacity, states.shape[1])
            self.pool: Layers = [
                tuple(states.new_empty(heads, self.capacity, width) for heads, width in layer)  # type: ignore[misc]
                for layer in probe.shapes
            ]
        except RuntimeError as error:
            raise ConfigError(
                f"cache_bytes is {cache_bytes:,}, which {self.device} has no room for. Lower it."
            ) from error

    def fingerprint(self) -> list[tuple[int, int]]:
        """Changes when torch writes to a weight, or one is replaced."""
        tensors = (p for module in self._parameters for p in module.values() if p is not None)
        return [(tensor._version, tensor.data_ptr()) for tensor in tensors]

    def forward(
        self, segments: Sequence[Segment], adapter: Adapter | None, *, cached: bool = True
    ) -> Tensor:
        """The final state of each token. Segments with slots must come first."""
        packed = Pass(segments, self.pool if cached else None, self.device)
        with nullcontext() if adapter is None else adapter.applied(self.network):
            states = self._run(packed)
        if cached:
            self.states.index_copy_(0, packed.slots, states.detach()[: len(packed.slots)])
        return states

    def embed(self, ids: np.ndarray) -> Tensor:
        return self.network.get_input_embeddings()(self.tensor(ids))

    def logits(self, states: Tensor) -> Tensor:
        with self._own_precision():
            logits = self.network.get_output_embeddings()(states).float()
        if scale := getattr(self._config, "logit_scale", None):
            logits = logits * scale
        if divisor := getattr(self._config, "logits_scaling", None):
            logits = logits / divisor
        if cap := getattr(self._config, "final_logit_softcapping", None):
            logits = torch.tanh(logits / cap) * cap
        return logits

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def _run(self, packed: Pass) -> Tensor:
        inputs = self.embed(np.concatenate([segment.tokens for segment in packed.segments]))
        rows: list[int] = []
        start, plans = 0, []
        for segment in packed.segments:
            if segment.plan is not None:
                rows += range(start, start + len(segment.plan))
                plans.append(segment.plan)
            start += len(segment)
        if plans:
            inputs = inputs.index_copy(0, self.tensor(np.array(rows)), torch.cat(plans).to(inputs))
        with self._attention(_ATTENTION), self._own_precision():
            return self.network.base_model(
                inputs_embeds=inputs[None],
                position_ids=self.tensor(packed.positions)[None],
                use_cache=False,
                packed=packed,
            ).last_hidden_state[0]

    def _checked(self, tolerance: float) -> tuple[Pass, Tensor]:
        """Holds a packed pass against the model's own, with the later tokens first in the row."""
        name, half = type(self.network).__name__, _PROBE // 2
        ids = np.arange(1, _PROBE + 1) * (self._config.vocab_size // (_PROBE + 2))
        rows = np.roll(np.arange(_PROBE), half)
        early = Segment(rows[:0], ids[:half], rows[:half])
        probe = Pass([Segment(rows[:half], ids[half:], rows[half:]), early], None, self.device)
        capped = getattr(self._config, "attn_logit_softcapping", None)  # which SDPA leaves out
        own = "eager" if capped else self._config._attn_implementation
        try:
            with self._attention(own), self._own_precision():
                expected = self.network(self.tensor(ids)[None], use_cache=False).logits[0].float()
            states = self._run(probe)
            error = (self.logits(states)[self.tensor(rows)] - expected).norm()
        except Exception as failure:
            raise unsupported(name, f"a trial pass failed ({failure!s:.200})") from failure
        if not probe.shapes:
            raise unsupported(name, "it does not use transformers' attention interface")
        if not error <= tolerance * (expected - expected.mean(-1, keepdim=True)).norm():
            raise unsupported(name, "a trial pass does not give the model's own logits")
        return probe, states

    def _own_precision(self) -> torch.autocast:
        """A caller's autocast would leave rounded keys in the cache for everyone."""
        return torch.autocast(self.device.split(":")[0], enabled=False)

    @contextmanager
    def _attention(self, name: str) -> Iterator[None]:
        before = self._config._attn_implementation
        try:
            self._config._attn_implementation = name
            yield
        finally:
            self._config._attn_implementation = before
