"""Finds what is wrong with an installation, an env or a run. Importing this loads no torch."""

from rlkit.doctor.environment import check_env
from rlkit.doctor.findings import Diagnosis, Finding
from rlkit.doctor.installation import check_installation
from rlkit.doctor.run import check_run

__all__ = ["Diagnosis", "Finding", "check_env", "check_installation", "check_run"]
