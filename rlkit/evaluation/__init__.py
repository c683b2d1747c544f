"""From scores to conclusions, after Agarwal et al. (2021). Importing this loads no torch."""

from rlkit.evaluation.results import Curve, Results, Run
from rlkit.evaluation.results_file import read_results, write_results

__all__ = ["Curve", "Results", "Run", "read_results", "write_results"]
