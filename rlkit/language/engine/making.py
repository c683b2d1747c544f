"""Makes a backbone's requests, for its own methods and for the asynchronous engine."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from rlkit.common.errors import BackboneError, ConfigError
from rlkit.common.options import Count, Natural, NonNegative, Positive, Rate, check_value
from rlkit.language.engine import intake
from rlkit.language.engine.intake import Ids
from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.requests import Generate, Request, Score
from rlkit.language.stops import check_stops

if TYPE_CHECKING:
    from rlkit.language.local import LocalBackbone


def scorings(
    backbone: "LocalBackbone",
    contexts: Sequence[Ids],
    candidates: Sequence[Sequence[Ids]],
    plans: Tensor | None,
    adapter: Adapter | None,
    temperature: float,
) -> list[Score]:
    need_all_layers(backbone, "score")
    intake.one_each("lists of candidates", candidates, len(contexts))
    temperature = check_value("temperature", temperature, Positive)
    each = intake.each_plan(plans, len(contexts), backbone.width)
    return [
        _made(
            backbone,
            Score,
            context,
            plan=plan,
            adapter=adapter,
            candidates=intake.known_candidates(listed, backbone.vocabulary),
            temperature=temperature,
            differentiable=torch.is_grad_enabled() and plan is not None and plan.requires_grad,
        )
        for context, listed, plan in zip(contexts, candidates, each, strict=True)
    ]


def generations(
    backbone: "LocalBackbone",
    contexts: Sequence[Ids],
    plans: Tensor | None,
    adapter: Adapter | None,
    max_tokens: int,
    temperature: float,
    top_p: float,
    stop: Sequence[str],
    seeds: Sequence[int] | None,
) -> list[Generate]:
    need_all_layers(backbone, "generate")
    stop = check_stops(stop)
    drawn = backbone.rng.integers(2**63, size=len(contexts)).tolist() if seeds is None else seeds
    intake.one_each("seeds", drawn, len(contexts))
    options = {
        "adapter": adapter,
        "max_tokens": check_value("max_tokens", max_tokens, Count),
        "temperature": check_value("temperature", temperature, NonNegative),
        "top_p": check_value("top_p", top_p, Rate),
        "stop": (*stop, *backbone.template.stop),
        "end_tokens": backbone.end_tokens,
        "decode": backbone.text,
    }
    rngs = [np.random.default_rng(check_value("A seed", seed, Natural)) for seed in drawn]
    each = intake.each_plan(plans, len(contexts), backbone.width)
    return [
        _made(backbone, Generate, context, plan=plan, rng=rng, **options)
        for context, plan, rng in zip(contexts, each, rngs, strict=True)
    ]


def reading(backbone: "LocalBackbone", context: Ids) -> Request:
    return _made(backbone, Request, context)


def _made(backbone: "LocalBackbone", kind: type[Any], context: Ids, **options: Any) -> Any:
    ids = intake.known_ids("A context", context, backbone.vocabulary)
    request = kind(context=ids, served=backbone.serving, **options)
    if len(ids) + request.reach > backbone.max_context:
        raise BackboneError(
            f"A context has {len(ids):,} tokens and {request.reach:,} follow it, but "
            f"max_context is {backbone.max_context:,}. Make it with encode(chat, "
            f"reserve={request.reach}), which shortens a chat to fit."
        )
    adapter = request.adapter
    if adapter is not None and not (
        isinstance(adapter, Adapter) and adapter.model == backbone.model
    ):
        raise ConfigError(f"The adapter is not one of {backbone.model}. Make it with lora().")
    return request


def need_all_layers(backbone: "LocalBackbone", verb: str) -> None:
    if not backbone.can_score:
        raise ConfigError(
            f"With layers={backbone.layers}, {backbone.model} gives only hidden states, and cannot "
            f"{verb}. Leave layers out."
        )
