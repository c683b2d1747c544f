"""Data-parallel learning: a chief, which is the user's agent, and followers that share its updates.

docs/learners.md has the method.
"""
