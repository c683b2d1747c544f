"""Exports the whole policy to one file, and acts from that file. Importing this loads no torch."""

from rlkit.deploy.exporting import Exporter, export
from rlkit.deploy.policy import DeployedPolicy, load

__all__ = ["DeployedPolicy", "Exporter", "export", "load"]
