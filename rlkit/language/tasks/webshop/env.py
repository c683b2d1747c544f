"""The shop as a text task."""

import re
from collections.abc import Sequence

from rlkit.common.errors import ConfigError, require
from rlkit.common.options import Count, Natural
from rlkit.common.replies import match_choice
from rlkit.language.tasks.base import InvalidActionError, Outcome, Scene, Sizes, TextEnv
from rlkit.language.tasks.data import data_folder
from rlkit.language.tasks.webshop import pages
from rlkit.language.tasks.webshop.goals import SPLITS, price_of, read_goals
from rlkit.language.tasks.webshop.reward import reward
from rlkit.language.tasks.webshop.search import index_of, searchable

_RULES = (
    "You are in an online shop. Find the product with search[keywords], open it and choose its "
    "options with click[label], and end with click[buy now]."
)
_SIZES = Sizes(task=1_024, history=20_480, observation=16_384, choices=4_096, action=1_024)
_LONGEST_QUERY = 400  # characters
_COMMAND = re.compile(r"\b(search|click) ?\[(.*)\]", re.IGNORECASE)


class WebShop(TextEnv):
    """Buying ends the episode with WebShop's reward. Success is a reward of 1.

    Args:
        price_seed: Draws the prices of products that list a range, and the goals' price limits.
    """

    splits = tuple(SPLITS)

    def __init__(
        self,
        *,
        data_dir: str | None = None,
        split: str | None = None,
        max_steps: Count = 15,
        history: Natural | None = None,
        price_seed: Natural = 0,
    ) -> None:
        super().__init__(max_steps=max_steps, history=history, split=split, sizes=_SIZES)
        require("rapidfuzz", "webshop")  # now, and not at the first purchase
        folder = data_folder("webshop", data_dir).resolve()
        self.price_seed = price_seed
        self._goals, self._index = read_goals(folder, price_seed), index_of(folder)

    def count(self, split: str) -> int:
        if not self._goals[split]:
            raise ConfigError(
                f"The split {split} starts after goal {SPLITS[split].start or 0:,}, but the data "
                f"has {sum(map(len, self._goals.values())):,}. Play the split test, or add goals."
            )
        return len(self._goals[split])

    def begin(self, split: str, number: int) -> Scene:
        self.goal = self._goals[split][number]
        self._page: pages.Page = pages.Home()
        return Scene(f"{_RULES}\nInstruction: {self.goal.instruction}", self._page.text())

    def understand(self, action: str, choices: Sequence[str]) -> str:
        """A label may stand alone, and a search works on every page, as in the original."""
        verb, argument = _command(action)
        if verb == "search":
            return f"search[{argument}]"
        if (choice := match_choice(f"click[{argument}]", choices)) is None:
            buttons = ", ".join(choices[-5:])
            raise InvalidActionError(f"This page has no such link. Its links include {buttons}.")
        return choice

    def respond(self, action: str) -> Outcome:
        verb, argument = _command(action)
        links = self._page.links()
        if verb == "click" and argument in links:
            page = links[argument]
        elif verb == "click" or not re.search(r"\w", argument):
            raise InvalidActionError("Reply with search[keywords].")
        else:
            query = argument[:_LONGEST_QUERY]
            page = pages.Results(query, self._index.search(query))
        self._page = page
        if not isinstance(page, pages.Receipt):
            return Outcome(page.text(), [f"click[{label}]" for label in page.links()])
        bought, options = page.item.product, page.item.chosen.values()
        score = reward(self.goal, bought, options, price_of(bought, self.price_seed))
        return Outcome(page.text(), reward=score, done=True, success=score == 1)

    def solution(self) -> str:
        """Searches for the goal's own product by its title, sets the options and buys it."""
        page, product = self._page, self.goal.product
        if isinstance(page, pages.Home):
            words = (product.title or searchable(product)).split()
            return f"search[{' '.join(words)[:_LONGEST_QUERY]}]"
        label = pages.BACK
        if isinstance(page, pages.Item) and page.product is product:
            unset = (pair for pair in self.goal.options.items() if pair not in page.chosen.items())
            label = next((page.labels()[pair] for pair in unset), pages.BUY)
        elif isinstance(page, pages.Results) and product in page.found[page.start :]:
            label = product.asin.lower() if product.asin.lower() in page.links() else pages.NEXT
        return f"click[{label}]"


def _command(action: str) -> tuple[str | None, str]:
    """The first search[...] or click[...], or else no verb and the first line."""
    if found := _COMMAND.search(action):
        return found[1].lower(), found[2].strip()
    return None, action.partition("\n")[0].strip()
