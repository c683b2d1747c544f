"""Language agents: models, their engine, and text tasks. Importing this loads no torch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlkit.language.encoders import BackboneEncoder, WordsEncoder
    from rlkit.language.engine.asynchronous import AsyncExecutionEngine
    from rlkit.language.local import LocalBackbone
    from rlkit.language.policies.chooser import ChooserPolicy
    from rlkit.language.policies.soft_plan import SoftPlanPolicy
    from rlkit.language.preferences.rlaif import RLAIF
    from rlkit.language.preferences.rlhf import RLHF
    from rlkit.language.prompting.react import ReAct, ReActPolicy
    from rlkit.language.prompting.tree_of_thoughts import TreeOfThoughts, TreeOfThoughtsPolicy
    from rlkit.language.remote.anthropic_api import AnthropicBackbone
    from rlkit.language.remote.openai_api import OpenAIBackbone
    from rlkit.language.remote.spending import SpendingCapError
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
    "RLAIF": "preferences.rlaif",
    "RLHF": "preferences.rlhf",
    "AsyncExecutionEngine": "engine.asynchronous",
    "LocalBackbone": "local",
    "ReAct": "prompting.react",
    "TreeOfThoughts": "prompting.tree_of_thoughts",
    "ReActPolicy": "prompting.react",
    "TreeOfThoughtsPolicy": "prompting.tree_of_thoughts",
    "BackboneEncoder": "encoders",
    "WordsEncoder": "encoders",
    "ChooserPolicy": "policies.chooser",
    "SoftPlanPolicy": "policies.soft_plan",
    "AnthropicBackbone": "remote.anthropic_api",
    "OpenAIBackbone": "remote.openai_api",
    "SpendingCapError": "remote.spending",
    "TextEnv": "tasks",
    "make_text_env": "tasks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlkit.language' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rlkit.language.{_HOMES[name]}"), name)
