"""The catalogue, from the official files or from records that WebShop has already loaded."""

import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from rlkit.common.errors import DataError
from rlkit.language.tasks.records import expect, field, read_json, reading

#: Each file of products and its file of attributes. The first that is there is read.
_FILES = {
    "items_shuffle_1000.json": "items_ins_v2_1000.json",
    "products_1000.json": "items_ins_v2_1000.json",
    "items_shuffle.json": "items_ins_v2.json",
}
_UNPRICED = (100.0,)
_ASIN_LENGTH = 10
_DOLLARS = re.compile(r"\$\s*(\d++(?:,\d{3})*+(?:\.\d+)?+)(?![,.]\d|\d)")


@dataclass(frozen=True, eq=False)
class Product:
    asin: str
    title: str
    description: str
    features: tuple[str, ...]
    prices: tuple[float, ...]  # one price, or both ends of a range
    options: dict[str, tuple[str, ...]]
    query: str  # the search that it was scraped from
    categories: frozenset[str]
    attributes: tuple[str, ...]
    instruction: str | None
    instruction_attributes: tuple[str, ...]


@cache
def read_products(folder: Path) -> tuple[Product, ...]:
    """Like WebShop, this leaves out a record whose ASIN is a repeat, too long or "nan"."""
    name = next((name for name in _FILES if (folder / name).exists()), None)
    if name is None:
        raise DataError(
            f"{folder} has none of {', '.join(_FILES)}. Download one with `rlkit data webshop`."
        )
    path, labels_path = folder / name, folder / _FILES[name]
    records, labels = read_json(path, list), read_json(labels_path, dict)
    products: dict[str, Product] = {}
    for number, record in enumerate(records, 1):
        with reading(path, f"product {number}"):
            asin = field(record, "asin", str)
            if asin in products or asin == "nan" or len(asin) > _ASIN_LENGTH:
                continue
            listing = _listing(record)
        with reading(labels_path, f"product {asin}"):
            products[asin] = Product(asin, **listing, **_labels(labels.get(asin, {})))
    if not any(product.instruction for product in products.values()):
        raise DataError(
            f"{labels_path} has no instruction for any product of {path}. Download both again "
            "with `rlkit data webshop`."
        )
    return tuple(products.values())


def _listing(record: dict[str, Any]) -> dict[str, Any]:
    """Loading keeps the raw fields, and changes only the type of "pricing"."""
    features = field(record, "small_description", object)
    categories = field(record, "product_category", str).split("›")
    return {
        "title": field(record, "name", str),
        "description": field(record, "full_description", str),
        "features": _texts([features] if isinstance(features, str) else features, "features"),
        "prices": _prices(record.get("pricing")),
        "options": _options(field(record, "customization_options", object) or {}),
        "query": field(record, "query", str).lower().strip(),
        "categories": frozenset(category.strip() for category in categories),
    }


def _labels(record: Any) -> dict[str, Any]:
    instruction, wanted = expect(record, dict, "a record").get("instruction"), []
    if instruction is not None:
        expect(instruction, str, "'instruction'")
        if not (wanted := field(record, "instruction_attributes", list)):
            raise ValueError("'instruction_attributes' is empty")
    return {
        "attributes": _texts(record.get("attributes", []), "attributes"),
        "instruction": instruction,
        "instruction_attributes": _texts(wanted, "instruction's attributes"),
    }


def _texts(value: Any, name: str) -> tuple[str, ...]:
    listed = expect(value, list, f"the {name}")
    return tuple(expect(text, str, f"each of the {name}") for text in listed)


def _prices(pricing: Any) -> tuple[float, ...]:
    if not pricing:
        return _UNPRICED
    prices = pricing
    if isinstance(pricing, str):
        prices = [float(text.replace(",", "")) for text in _DOLLARS.findall(pricing)]
    numeric = isinstance(prices, list) and all(type(price) in (int, float) for price in prices)
    if not (prices and numeric and all(0 <= price < math.inf for price in prices)):
        raise ValueError(f"'pricing' must be like '$5.99' or [5.99], but is {pricing!r:.60}")
    return tuple(map(float, prices[:2]))


def _options(groups: Any) -> dict[str, tuple[str, ...]]:
    return {
        name.lower(): tuple(
            field(entry, "value", str).strip().replace("/", " | ").lower()
            for entry in expect(entries, list, f"the option {name!r}")
        )
        for name, entries in expect(groups, dict, "'customization_options'").items()
        if entries is not None
    }
