"""Agents that learn from preferences between episodes, and never from the env's reward."""
