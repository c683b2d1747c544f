"""Agents that learn nothing, and only prompt their backbone."""
