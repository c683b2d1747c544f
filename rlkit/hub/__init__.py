"""What comes with rlkit besides code: tuned settings. Importing this loads no torch."""

from rlkit.hub.cookbook import Recipe, find_recipe, recipe, recipes

__all__ = ["Recipe", "find_recipe", "recipe", "recipes"]
