"""The copilot."""
