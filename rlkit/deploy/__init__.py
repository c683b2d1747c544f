"""Exports the whole policy to one file, and acts from that file. Importing this loads no torch."""

from rlkit.deploy.building import build_engine
from rlkit.deploy.exporting import Contestant, Exporter, Trained, export
from rlkit.deploy.loading import load
from rlkit.deploy.policy import DeployedPolicy
from rlkit.deploy.recording import Observations
from rlkit.deploy.report import Exported, Verification
from rlkit.deploy.timing import Latency, latency

__all__ = [
    "Contestant",
    "DeployedPolicy",
    "Exported",
    "Exporter",
    "Latency",
    "Observations",
    "Trained",
    "Verification",
    "build_engine",
    "export",
    "latency",
    "load",
]
