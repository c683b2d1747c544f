"""From scores to conclusions, after Agarwal et al. (2021). Importing this loads no torch."""

from rlkit.evaluation.bootstrap import FewRunsWarning
from rlkit.evaluation.normalization import normalize
from rlkit.evaluation.reading import read, read_reference
from rlkit.evaluation.results import Curve, Results, Run
from rlkit.evaluation.results_file import read_results, write_results
from rlkit.evaluation.statistics import Band, Comparison, Estimate, Performance, sample_efficiency

__all__ = [
    "Band",
    "Comparison",
    "Curve",
    "Estimate",
    "FewRunsWarning",
    "Performance",
    "Results",
    "Run",
    "normalize",
    "read",
    "read_reference",
    "read_results",
    "sample_efficiency",
    "write_results",
]
