"""Answers questions from the manual and the registry, with or without a language model."""

from rlkit.copilot.answer import Answer
from rlkit.copilot.asking import ask

__all__ = ["Answer", "ask"]
