"""Loggers: modules that hear of a run's events, and send them somewhere."""
