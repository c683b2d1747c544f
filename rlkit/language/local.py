"""A causal model from transformers, run in this process over a shared cache of prefixes."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from rlkit.common.devices import check_device, gpu, is_cuda
from rlkit.common.dialogue import Chat, shortened
from rlkit.common.errors import BackboneError, ConfigError
from rlkit.common.internal import internal
from rlkit.common.module import Context
from rlkit.common.options import Count, Positive, check_value
from rlkit.language.engine import intake, making
from rlkit.language.engine.batcher import Batcher
from rlkit.language.engine.intake import Ids
from rlkit.language.engine.loading import Source
from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.passes import run_whole
from rlkit.language.engine.requests import Generation, Request, Score
from rlkit.language.engine.runner import Runner
from rlkit.language.engine.template import Encoded, Template
from rlkit.xploit.backbone import Backbone
from rlkit.xploit.scheduler import BandwidthAwareScheduler, Scheduler

_UNSERVED: ContextVar[tuple["LocalBackbone", ...]] = ContextVar("unserved", default=())


class LocalBackbone(Backbone):
    """Scores, writes and gives hidden states. Its weights are frozen, and load on first use.

    Args:
        model: A name on the Hugging Face hub, or a folder.
        dtype: Left at "auto", float32 on a CPU and bfloat16 on CUDA.
        quantize: Stores the linear layers in 8 or 4 bits, with bitsandbytes.
        layers: Loads only the first layers, which give `states` and nothing else.
        cache_bytes: The most memory for cached keys, values and final states.
        max_context: The most tokens of a context and what follows it. Left out, the model's limit.
        revision: A branch, tag or commit on the hub.
        pass_tokens: The most tokens in one forward pass.
    """

    def __init__(
        self,
        model: str = "Qwen/Qwen2.5-1.5B-Instruct",
        *,
        dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto",
        quantize: Literal["int8", "int4"] | None = None,
        layers: Count | None = None,
        cache_bytes: Count = 2**30,
        max_context: Count | None = None,
        revision: str | None = None,
        pass_tokens: Count = 1024,
    ) -> None:
        super().__init__()
        self.model, self.quantize, self.layers = model, quantize, layers
        self.cache_bytes, self.pass_tokens = cache_bytes, pass_tokens
        self._dtype, self._max_context = dtype, max_context
        self.scheduler: Scheduler = BandwidthAwareScheduler()
        self.rng = np.random.default_rng(0)
        #: Held during every pass. Hold it to change weights while another thread runs requests.
        self.lock = threading.RLock()
        self._source = Source(model, revision, layers)
        self._batcher: Batcher | None = None

    def setup(self, context: Context) -> None:
        if self._batcher and not _same_device(self._batcher.runner.device, context.device):
            raise ConfigError(
                f"{self.model} is loaded on {self._batcher.runner.device!r}, but the agent is on "
                f"{context.device!r}. Give the backbone device={context.device!r}."
            )

    def suits(self) -> dict[str, str]:
        policy = "soft_plan" if self.can_score else "chooser"
        return super().suits() | {"encoder": "backbone", "policy": policy}

    @property
    def can_score(self) -> bool:
        return self.layers is None

    @property
    def weights(self) -> object:
        return self.model, self.config["revision"], self.layers

    def follow(self, scheduler: Scheduler | None) -> None:
        """Orders its requests by a twin of the agent's scheduler, whose own queue holds envs."""
        if scheduler is not None:
            self.scheduler = scheduler.fresh()

    # What the config and the tokenizer tell.

    @property
    def device(self) -> str:
        if self.built:
            return self.context.device
        if (given := str(self._expected.get("device") or "auto")) != "auto":
            return check_device(given)
        return gpu() or "cpu"

    @property
    def dtype(self) -> torch.dtype:
        auto = "bfloat16" if is_cuda(self.device) else "float32"
        return getattr(torch, auto if self._dtype == "auto" else self._dtype)

    @property
    def exact(self) -> bool:
        """Whether results agree with an uncached pass to 1e-4, however they are batched."""
        return self.dtype == torch.float32 and self.quantize is None

    @property
    def tokenizer(self) -> Any:
        return self._source.tokenizer

    @cached_property
    def width(self) -> int:
        return self._source.config.get_text_config().hidden_size

    @cached_property
    def vocabulary(self) -> int:
        return self._source.config.get_text_config().vocab_size

    @cached_property
    def max_context(self) -> int:
        if (self._max_context or 0) > (limit := self._source.limit):
            raise ConfigError(
                f"max_context is {self._max_context:,}, but {self.model} reads {limit:,} tokens at "
                "most. Lower it."
            )
        return self._max_context or limit

    @property
    def end_token(self) -> int:
        return self.template.end_token

    @cached_property
    def template(self) -> Template:
        return Template(self.tokenizer)

    def tokens(self, text: str) -> list[int]:
        return self.template.tokens(text)

    def text(self, ids: Sequence[int] | np.ndarray) -> str:
        return self.template.text(ids)

    def encode(self, chat: Chat, *, reserve: int = 0) -> Encoded:
        """The chat and the prompt for a reply, shortened until `reserve` more tokens fit."""
        encoded = whole = self.template.encode(chat)
        while len(encoded.ids) + reserve > self.max_context:
            if (shorter := shortened(chat)) is None:
                raise BackboneError(
                    f"Cut as far as it can be, a chat has {len(encoded.ids)} tokens, and {reserve} "
                    f"must follow, but max_context is {self.max_context}. Raise it, or ask for "
                    "a shorter reply."
                )
            encoded = self.template.encode(chat := shorter)
        self.usage.truncations += encoded is not whole and self.serving
        return encoded

    def lora(
        self, rank: int, alpha: float | None = None, targets: Sequence[str] | None = None
    ) -> Adapter:
        """A new adapter that changes nothing yet. By default, alpha is the rank, and the targets
        are attention's projections.
        """
        making.need_all_layers(self, "take an adapter")
        rank = check_value("rank", rank, Count)
        alpha = check_value("alpha", rank if alpha is None else alpha, Positive)
        targets = check_value("targets", targets, tuple[str, ...] | None)
        return Adapter(self._source.skeleton(), self.model, rank, alpha, targets).to(self.device)

    # What needs the weights.

    @property
    def batcher(self) -> Batcher:
        if self._batcher is None:
            with self.lock, torch.inference_mode(False), torch.no_grad():
                if self._batcher is None:
                    network = self._source.network(self.dtype, self.quantize, self.device)
                    runner = Runner(network, self.cache_bytes, exact=self.exact)
                    self._batcher = Batcher(runner, self.pass_tokens, self._record)
        return self._batcher

    @property
    def network(self) -> Any:
        return self.batcher.runner.network

    def embed(self, ids: Ids) -> Tensor:
        """The input embeddings, as (tokens, width)."""
        known = intake.known_ids("ids", ids, self.vocabulary) if len(ids) else np.zeros(0, int)
        return self.batcher.runner.embed(known).detach().float()

    def states(self, contexts: Sequence[Ids]) -> list[Tensor]:
        """The final hidden state of each token of each context, as (tokens, width)."""
        arrays = [intake.as_ids("A context", context) for context in contexts]
        with self.lock:
            batcher, found = self.batcher, {}
            batcher.refresh()
            version = batcher.versions.of(None)
            slots = [batcher.cache.find(version, array) for array in arrays]
            if cached := {index: row for index, row in enumerate(slots) if row is not None}:
                places = batcher.runner.tensor(np.concatenate(list(cached.values())))
                lengths = [len(row) for row in cached.values()]
                rows = batcher.runner.states.index_select(0, places).float().split(lengths)
                found = dict(zip(cached, rows, strict=True))
                for row in cached.values() if self.serving else ():
                    self.usage.record(len(row), batcher.cache.serve(row), 0, computed=0)
            if missing := [index for index in range(len(arrays)) if index not in found]:
                requests = [making.reading(self, arrays[index]) for index in missing]
                found.update(zip(missing, self._run(requests), strict=True))
        return [found[index] for index in range(len(arrays))]

    def score(
        self,
        contexts: Sequence[Ids],
        candidates: Sequence[Sequence[Ids]],
        *,
        plans: Tensor | None = None,
        adapter: Adapter | None = None,
        temperature: float = 1.0,
    ) -> list[Tensor]:
        """For each context, the summed log-probability of each of its candidates after its plan."""
        requests = making.scorings(self, contexts, candidates, plans, adapter, temperature)
        return [log_probs for log_probs, _ in self._run(requests)]

    def rate(
        self,
        contexts: Sequence[Ids],
        replies: Sequence[Ids],
        *,
        plans: Tensor | None = None,
        adapter: Adapter | None = None,
        temperature: float = 1.0,
    ) -> tuple[Tensor, Tensor]:
        """The log-probability and the entropy, each summed over the tokens of each reply."""
        candidates = [[reply] for reply in replies]
        requests = making.scorings(self, contexts, candidates, plans, adapter, temperature)
        for request in requests:
            request.entropy = True
        results = self._run(requests) or [(torch.zeros(0, device=self.device),) * 2]
        log_probs, entropies = map(torch.cat, zip(*results, strict=True))
        return log_probs, entropies

    def generate(
        self,
        contexts: Sequence[Ids],
        *,
        plans: Tensor | None = None,
        adapter: Adapter | None = None,
        max_tokens: int,
        temperature: float = 0.0,
        top_p: float = 1.0,
        stop: Sequence[str] = (),
        seeds: Sequence[int] | None = None,
    ) -> list[Generation]:
        """A reply to each context, which depends on its own seed and on no other request."""
        return self._run(
            making.generations(
                self, contexts, plans, adapter, max_tokens, temperature, top_p, stop, seeds
            )
        )

    def complete(
        self,
        chats: Sequence[Chat],
        *,
        max_tokens: int,
        temperature: float = 0.0,
        stop: Sequence[str] = (),
        seeds: Sequence[int] | None = None,
    ) -> list[str]:
        max_tokens = check_value("max_tokens", max_tokens, Count)
        contexts = [self.encode(chat, reserve=max_tokens).ids for chat in chats]
        replies = self.generate(
            contexts, max_tokens=max_tokens, temperature=temperature, stop=stop, seeds=seeds
        )
        return [reply.text for reply in replies]

    @contextmanager
    def unserved(self) -> Iterator[None]:
        """Within this, as in a learner's passes, requests add only to `usage.computed_tokens`."""
        token = _UNSERVED.set((*_UNSERVED.get(), self))
        try:
            yield
        finally:
            _UNSERVED.reset(token)

    def weights_changed(self) -> None:
        """Empties the cache. Needed only after a write that torch does not see, as to `.data`."""
        with self.lock:
            if self._batcher is not None:
                self._batcher.refresh(changed=True)

    @internal
    def cache_metrics(self) -> dict[str, float]:
        """The bytes in use now and at most, and the tokens evicted."""
        if self._batcher is None:
            return {"cache_bytes": 0, "peak_cache_bytes": 0, "evictions": 0}
        cache, size = self._batcher.cache, self._batcher.runner.slot_bytes
        return {
            "cache_bytes": cache.used * size,
            "peak_cache_bytes": cache.peak * size,
            "evictions": cache.evictions,
        }

    def metrics(self) -> dict[str, float]:
        return super().metrics() | self.cache_metrics()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.rng.bit_generator.state = state["rng"]

    @cached_property
    def end_tokens(self) -> set[int]:
        """Every id at which generation stops."""
        stated = np.ravel(self.network.generation_config.eos_token_id).tolist()
        return {self.end_token, self.tokenizer.eos_token_id, *stated} - {None}

    @property
    def serving(self) -> bool:
        """False within `unserved`."""
        return self not in _UNSERVED.get()

    def _run(self, requests: Sequence[Request]) -> list[Any]:
        if not requests:
            return []
        adapter = requests[0].adapter
        learns = adapter is not None and any(p.requires_grad for p in adapter.parameters())
        with self.lock:
            if learns and torch.is_grad_enabled() and isinstance(requests[0], Score):
                run_whole(self.batcher.runner, requests, adapter)
                for request in requests:
                    self._record(request)
            else:
                self.batcher.run(requests, self.scheduler)
        return [request.result for request in requests]

    def _record(self, request: Request) -> None:
        if request.served and request.result is not None:
            read = len(request.context)
            self.usage.record(read, request.reused, request.outputs, request.computed)
        else:
            self.usage.computed_tokens += request.computed


def _same_device(a: str, b: str) -> bool:
    return a == b or b == a.split(":")[0] or a == b.split(":")[0]
