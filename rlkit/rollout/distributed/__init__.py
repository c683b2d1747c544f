"""Collection on Ray: actors that step envs, workers that choose actions, and their collector."""
