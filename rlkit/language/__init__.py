"""Language agents: models, their engine, and text tasks. Importing this loads no torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlkit.language.encoders import BackboneEncoder, WordsEncoder
    from rlkit.language.engine.asynchronous import AsyncExecutionEngine
    from rlkit.language.local import LocalBackbone
    from rlkit.language.policies import ChooserPolicy, SoftPlanPolicy
    from rlkit.language.preferences import RLAIF, RLHF
    from rlkit.language.prompting import ReAct, ReActPolicy, TreeOfThoughts, TreeOfThoughtsPolicy
    from rlkit.language.remote import AnthropicBackbone, OpenAIBackbone, SpendingCapError
    from rlkit.language.tasks import TextEnv, make_text_env

__all__ = [
    "RLAIF",
    "RLHF",
    "AnthropicBackbone",
    "AsyncExecutionEngine",
    "BackboneEncoder",
    "ChooserPolicy",
    "LocalBackbone",
    "OpenAIBackbone",
    "ReAct",
    "ReActPolicy",
    "SoftPlanPolicy",
    "SpendingCapError",
    "TextEnv",
    "TreeOfThoughts",
    "TreeOfThoughtsPolicy",
    "WordsEncoder",
    "make_text_env",
]

_HOMES = {
    "RLAIF": "preferences",
    "RLHF": "preferences",
    "AsyncExecutionEngine": "engine.asynchronous",
    "LocalBackbone": "local",
    "ReAct": "prompting",
    "TreeOfThoughts": "prompting",
    "ReActPolicy": "prompting",
    "TreeOfThoughtsPolicy": "prompting",
    "BackboneEncoder": "encoders",
    "WordsEncoder": "encoders",
    "ChooserPolicy": "policies",
    "SoftPlanPolicy": "policies",
    "AnthropicBackbone": "remote",
    "OpenAIBackbone": "remote",
    "SpendingCapError": "remote",
    "TextEnv": "tasks",
    "make_text_env": "tasks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlkit.language' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rlkit.language.{_HOMES[name]}"), name)
