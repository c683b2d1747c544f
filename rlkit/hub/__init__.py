"""The recipes, results and models that come with rlkit. Importing this loads no torch."""

from rlkit.hub.cookbook import Recipe, recipe, recipes
from rlkit.hub.loading import load_model
from rlkit.hub.packed import Model, models
from rlkit.hub.packing import pack
from rlkit.hub.results import load_curves, load_scores, result_sets

__all__ = [
    "Model",
    "Recipe",
    "load_curves",
    "load_model",
    "load_scores",
    "models",
    "pack",
    "recipe",
    "recipes",
    "result_sets",
]
