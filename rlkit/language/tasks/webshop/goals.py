"""What the shopper is asked for: an instruction, once for each way to set its product's options."""

import itertools
import math
import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rlkit.language.tasks.webshop.products import Product, read_products

SPLITS = {"train": slice(1_500, None), "eval": slice(500, 1_500), "test": slice(500)}
_SHUFFLE_SEED = 233  # WebShop's own
_LIMITS = range(10, 1_000, 10)


class Goal(NamedTuple):
    product: Product
    options: dict[str, str]
    price_limit: float

    @property
    def instruction(self) -> str:
        text = f"{self.product.instruction}"
        if self.options:
            text += " with " + ", and ".join(f"{k}: {v}" for k, v in self.options.items())
        if self.price_limit < math.inf:
            text += f", and price lower than {self.price_limit:.2f} dollars"
        return text


def price_of(product: Product, seed: int) -> float:
    """What is charged, which is drawn from the range where the listing has one."""
    draw = random.Random(f"price {seed} {product.asin}")
    return draw.uniform(product.prices[0], product.prices[-1])


@cache
def read_goals(folder: Path, seed: int) -> dict[str, list[Goal]]:
    """The goals of each split. `seed` changes only their price limits."""
    goals = []
    for product in read_products(folder):
        if product.instruction is not None:
            names, limit = sorted(product.options), _price_limit(product, seed)
            for values in itertools.product(*(product.options[name] for name in names)):
                goals.append(Goal(product, dict(zip(names, values, strict=True)), limit))
    random.Random(_SHUFFLE_SEED).shuffle(goals)
    return {split: goals[part] for split, part in SPLITS.items()}


def _price_limit(product: Product, seed: int) -> float:
    """The larger of two of the next four multiples of $10."""
    price = price_of(product, seed)
    above = [limit for limit in _LIMITS if limit > price][:4]
    if len(above) < 2:
        return math.inf
    return max(random.Random(f"limit {seed} {product.asin}").sample(above, 2))
