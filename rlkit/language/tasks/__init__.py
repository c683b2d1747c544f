"""Tasks that an agent plays by reading and writing text."""

from rlkit.language.tasks.base import InvalidActionError, Outcome, Scene, Sizes, TextEnv
from rlkit.language.tasks.catalog import make_text_env

__all__ = ["InvalidActionError", "Outcome", "Scene", "Sizes", "TextEnv", "make_text_env"]
