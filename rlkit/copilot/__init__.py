"""Answers questions from the manual and the registry, with or without a language model."""

from rlkit.copilot.answer import Answer
from rlkit.copilot.asking import ask
from rlkit.copilot.passages import Passage
from rlkit.copilot.review import Proposal

__all__ = ["Answer", "Passage", "Proposal", "ask"]
