"""The pages of the shop. Each has its text, and the page that each click leads to."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

from rlkit.language.tasks.webshop.products import Product

BACK, NEXT, PREVIOUS, BUY = "back to search", "next >", "< prev", "buy now"
PER_PAGE = 10
_BUTTONS = (BACK, NEXT, PREVIOUS, BUY, "description", "features")


@dataclass(frozen=True)
class Home:
    def text(self) -> str:
        return "Search the shop with search[keywords]."

    def links(self) -> dict[str, Page]:
        return {}


@dataclass(frozen=True)
class Results:
    query: str
    found: tuple[Product, ...]
    start: int = 0

    def text(self) -> str:
        if not self.found:
            return f'No results for "{self.query}".'
        listed = self._listed()
        span = f"{self.start + 1}-{self.start + len(listed)} of {len(self.found)}"
        lines = (f"[{p.asin.lower()}] {_line(p.title)} {_price(p)}" for p in listed)
        return "\n".join([f'Results {span} for "{self.query}":', *lines])

    def links(self) -> dict[str, Page]:
        links: dict[str, Page] = {p.asin.lower(): Item(self, p) for p in self._listed()}
        if self.start + PER_PAGE < len(self.found):
            links[NEXT] = replace(self, start=self.start + PER_PAGE)
        if self.start:
            links[PREVIOUS] = replace(self, start=self.start - PER_PAGE)
        return {**links, BACK: Home()}

    def _listed(self) -> tuple[Product, ...]:
        return self.found[self.start : self.start + PER_PAGE]


@dataclass(frozen=True)
class Item:
    results: Results
    product: Product
    chosen: dict[str, str] = field(default_factory=dict)

    def text(self) -> str:
        lines = [_line(self.product.title), f"Price: {_price(self.product)}"]
        labels = self.labels()
        for name in self.product.options:
            if shown := [f"[{label}]" for (group, _), label in labels.items() if group == name]:
                lines.append(f"{name}: {' '.join(shown)}")
        if self.chosen:
            lines.append("Chosen: " + "; ".join(f"{k}: {v}" for k, v in self.chosen.items()))
        return "\n".join(lines)

    def links(self) -> dict[str, Page]:
        links: dict[str, Page] = {
            label: replace(self, chosen={**self.chosen, name: value})
            for (name, value), label in self.labels().items()
        }
        return {
            **links,
            "description": Details(self, "Description", (self.product.description,)),
            "features": Details(self, "Features", self.product.features),
            BUY: Receipt(self),
            PREVIOUS: self.results,
            BACK: Home(),
        }

    def labels(self) -> dict[tuple[str, str], str]:
        """What to click for each option's value: the value, with its name if that is ambiguous."""
        groups = self.product.options.items()
        labels = {(name, value): _line(value) for name, values in groups for value in values}
        uses = Counter([*labels.values(), *_BUTTONS, ""])
        return {
            (name, value): label if uses[label] == 1 else _line(f"{name}: {label}")
            for (name, value), label in labels.items()
        }


@dataclass(frozen=True)
class Details:
    item: Item
    heading: str
    paragraphs: tuple[str, ...]

    def text(self) -> str:
        lines = [line for line in map(_line, self.paragraphs) if line]
        return "\n".join([f"{self.heading}:", *(lines or ["None."])])

    def links(self) -> dict[str, Page]:
        return {PREVIOUS: self.item, BACK: Home()}


@dataclass(frozen=True)
class Receipt:
    item: Item

    def text(self) -> str:
        return f"You bought {self.item.product.asin.lower()}."

    def links(self) -> dict[str, Page]:
        return {}


Page = Home | Results | Item | Details | Receipt


def _line(text: str) -> str:
    return " ".join(text.split())


def _price(product: Product) -> str:
    return " to ".join(f"${price:.2f}" for price in product.prices)
