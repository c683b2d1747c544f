"""Language models behind a server, reached through the official clients."""

from rlkit.language.remote.anthropic_api import AnthropicBackbone
from rlkit.language.remote.base import RemoteBackbone
from rlkit.language.remote.openai_api import OpenAIBackbone
from rlkit.language.remote.spending import SpendingCapError

__all__ = ["AnthropicBackbone", "OpenAIBackbone", "RemoteBackbone", "SpendingCapError"]
