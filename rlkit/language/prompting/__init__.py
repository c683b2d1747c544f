"""Agents that learn nothing, and only prompt their backbone."""

from rlkit.language.prompting.base import NoEncoder, PromptedAgent, PromptedPolicy
from rlkit.language.prompting.react import ReAct, ReActPolicy
from rlkit.language.prompting.tree_of_thoughts import TreeOfThoughts, TreeOfThoughtsPolicy

__all__ = [
    "NoEncoder",
    "PromptedAgent",
    "PromptedPolicy",
    "ReAct",
    "ReActPolicy",
    "TreeOfThoughts",
    "TreeOfThoughtsPolicy",
]
