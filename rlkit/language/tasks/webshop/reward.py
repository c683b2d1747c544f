"""How well a purchase meets a goal, from 0 to 1."""

import re
from collections.abc import Collection

from rlkit.common.errors import require
from rlkit.language.tasks.webshop.goals import Goal
from rlkit.language.tasks.webshop.products import Product

_MATCH_ABOVE = 85
_NOT_NOUNS = re.compile(
    "an?|the|and|or|but|for|with|without|of|in|on|to|by|at|from|into|over|under|up|out|off|as|per"
    "|is|are|be|it|its|this|that|you|your|my|our|all|no|not|s"
)


def reward(goal: Goal, bought: Product, options: Collection[str], price: float) -> float:
    """r_type × (matched attributes + matched options + [price within the limit]) / their number."""
    texts = [text.lower() for text in (bought.title, " ".join(bought.features), bought.description)]
    met = [
        *(
            _among(wanted, bought.attributes) or any(wanted in text for text in texts)
            for wanted in goal.product.instruction_attributes
        ),
        *(_among(wanted, options) for wanted in goal.options.values()),
        price <= goal.price_limit,
    ]
    return type_match(goal.product, bought) * sum(met) / len(met)


def type_match(wanted: Product, bought: Product) -> float:
    """r_type: whether it is the right kind of thing at all."""
    named = nouns(wanted.title)
    overlap = len(set(named) & set(nouns(bought.title))) / len(named) if named else 0.2
    if overlap < 0.1:
        return 0.1 if overlap else 0.0
    related = wanted.query == bought.query or len(wanted.categories & bought.categories) >= 2
    return 1.0 if related or overlap > 0.2 else 0.5


def nouns(title: str) -> list[str]:
    """Stands in for a tagger, which calls most capitalised words of a title nouns."""
    words = re.findall(r"\w+", title.lower())
    return [word for word in words if word[0].isalpha() and not _NOT_NOUNS.fullmatch(word)]


def _among(wanted: str, offered: Collection[str]) -> bool:
    fuzzy = require("rapidfuzz", "webshop")
    scores = (
        fuzzy.fuzz.token_set_ratio(wanted, text, processor=fuzzy.utils.default_process)
        for text in offered
    )
    # A text without letters or digits scores 0 even against itself.
    return wanted in offered or any(round(score) > _MATCH_ABOVE for score in scores)
