"""CRUXEval: reasoning about what short Python functions do."""

from rlkit.language.tasks.cruxeval.prediction import InputPrediction, OutputPrediction
from rlkit.language.tasks.cruxeval.repair import Repair

__all__ = ["InputPrediction", "OutputPrediction", "Repair"]
