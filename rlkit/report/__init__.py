"""Results as a verdict, a page and figures. Importing this loads no torch and no matplotlib."""

from rlkit.report.writing import Report, verdict, write_report

__all__ = ["Report", "verdict", "write_report"]
