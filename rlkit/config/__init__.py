"""Settings as people type them, in flags and TOML files, and the agent that they describe."""
