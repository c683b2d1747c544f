"""The shop's search engine: BM25 over the listings."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from rlkit.common.errors import require
from rlkit.language.tasks.webshop.products import Product, read_products

_MOST_RESULTS = 50


class Index:
    def __init__(self, products: Sequence[Product]) -> None:
        bm25s = require("bm25s", "webshop")
        self._products = products
        self._stop_words = frozenset(bm25s.stopwords.STOPWORDS_EN)
        self._stemmer = require("Stemmer", "webshop").Stemmer("porter")
        self._bm25 = bm25s.BM25(k1=0.9, b=0.4, method="lucene")
        self._bm25.index([self._terms(searchable(p)) for p in products], show_progress=False)

    def search(self, query: str) -> tuple[Product, ...]:
        """The best products that share a term with the query. Ties keep the catalogue's order."""
        if not (terms := self._terms(query)):
            return ()
        scores = self._bm25.get_scores(terms)
        best = np.argsort(-scores, kind="stable")[:_MOST_RESULTS]
        return tuple(self._products[number] for number in best if scores[number] > 0)

    def _terms(self, text: str) -> list[str]:
        words = re.findall(r"\w+", text.lower())
        return self._stemmer.stemWords([word for word in words if word not in self._stop_words])


def searchable(product: Product) -> str:
    """WebShop indexes only the first of the features."""
    options = (f"{name}: {', '.join(values)}" for name, values in product.options.items())
    return " ".join([product.title, product.description, *product.features[:1], *options])


@cache
def index_of(folder: Path) -> Index:
    return Index(read_products(folder))
