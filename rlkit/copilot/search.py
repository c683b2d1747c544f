"""Ranks passages with SQLite's full-text search, which has BM25 and Porter's stemmer."""

import math
import sqlite3
from collections import Counter, defaultdict
from itertools import pairwise

from rlkit.common.errors import RlkitError
from rlkit.copilot.glossary import GLOSSARY
from rlkit.copilot.library import REGISTRY, Library
from rlkit.copilot.passages import Passage
from rlkit.copilot.words import keywords, words

# Chosen on hub/benchmarks/questions/development.toml. The best passage's own score is 1.
HEADING_WEIGHT = 3.0  # of a word in a heading, against one in the text
PAIR_WEIGHT = 0.3  # of two keywords that are neighbours in the question and in the text
PAGE_WEIGHT = 1.0  # of the score of a passage's whole page
SECOND_WEIGHT = 0.3  # of the score of that page's second passage
NEAR = 0.7  # the score from which an entry of the registry is sure to be shown
RARE = 0.05  # the share of passages up to which a word is rare


class Index:
    """In memory. Close it after use."""

    def __init__(self, library: Library) -> None:
        self._passages = library.passages
        self._database = sqlite3.connect(":memory:")
        rows = [(" ".join(words(p.heading)), " ".join(words(p.text))) for p in self._passages]
        pages: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for passage, row in zip(self._passages, rows, strict=True):
            if passage.page != REGISTRY:
                pages[passage.page].append(row)
        self._pages = list(pages)
        whole = [
            (
                " ".join(
                    [
                        *words(" ".join([page, *library.mentions.get(page, ())])),
                        *dict.fromkeys(" ".join(heading for heading, _ in own).split()),
                    ]
                ),
                " ".join(text for _, text in own),
            )
            for page, own in pages.items()
        ]
        self._fill("passages", rows)
        self._fill("pages", whole)
        self._fill("question", [])

    def search(self, question: str, most: int = 5) -> list[Passage]:
        """The best passages, of which the first three are from different pages. None may fit."""
        asked = keywords(question)
        meanings = self._meanings(asked)
        holders = [set(self._bm25("passages", phrases)) for phrases in meanings]
        if not self._fits(holders, list(dict.fromkeys(asked))):
            return []
        phrases = list(dict.fromkeys(phrase for group in meanings for phrase in group))
        pairs = list(dict.fromkeys(map(" ".join, pairwise(asked))))
        own = self._scores("passages", phrases, pairs)
        whole = {self._pages[row]: s for row, s in self._scores("pages", phrases, pairs).items()}
        by_page = defaultdict(list)
        for row in sorted(own, key=lambda row: -own[row]):
            by_page[self._passages[row].page].append(row)
        entries = by_page.pop(REGISTRY, [])
        score = {row: own[row] for row in entries}
        for page, rows in by_page.items():
            around = PAGE_WEIGHT * whole.get(page, 0)
            around += SECOND_WEIGHT * sum(own[row] for row in rows[1:2])
            score |= {row: own[row] + around for row in rows}
        ranked = sorted(score, key=lambda row: -score[row])
        chosen = sorted((rows[0] for rows in by_page.values()), key=ranked.index)[:3]
        # An entry has no page to speak for it. It leads if it holds more of the question than any
        # page's passage does, and else follows them if it comes near.
        if entries and own[entries[0]] >= NEAR:
            held = self._held(holders)
            rival = max((held[row] for rows in by_page.values() for row in rows), default=0)
            leads = own[entries[0]] == 1 and held[entries[0]] > rival
            chosen.insert(0 if leads else len(chosen), entries[0])
        return [self._passages[row] for row in dict.fromkeys([*chosen, *ranked])][:most]

    def _meanings(self, asked: list[str]) -> list[list[str]]:
        """For each keyword, itself and what the glossary has for it or for it and its neighbour."""
        self._database.execute("DELETE FROM question")
        self._database.execute("INSERT INTO question VALUES ('', ?)", (" ".join(asked),))
        meanings = {word: [word] for word in asked}
        for theirs, ours in GLOSSARY.items():
            if self._bm25("question", [theirs]):
                known = [" ".join(words(phrase)) for phrase in ours.split(",")]
                for part in theirs.split():
                    for word in (word for word in meanings if word[:4] == part[:4]):
                        meanings[word] += known
        return list(meanings.values())

    def _fits(self, holders: list[set[int]], asked: list[str]) -> bool:
        """Whether all keywords are known, two share a passage, or a rare one is in a heading."""
        together = max(Counter(row for rows in holders for row in rows).values(), default=0)
        most = RARE * len(self._passages)
        rare = [word for word, rows in zip(asked, holders, strict=True) if len(rows) <= most]
        headed = self._bm25("passages", rare, "heading : ")
        return bool(holders) and (all(holders) or together >= 2 or bool(headed))

    def _held(self, holders: list[set[int]]) -> dict[int, float]:
        """The share of the question's keywords that each passage holds, by their rarity."""
        rarities = [math.log((len(self._passages) + 1) / (len(rows) + 0.5)) for rows in holders]
        held: dict[int, float] = defaultdict(float)
        for rows, rarity in zip(holders, rarities, strict=True):
            for row in rows:
                held[row] += rarity / sum(rarities)
        return held

    def close(self) -> None:
        self._database.close()

    def _fill(self, table: str, rows: list[tuple[str, str]]) -> None:
        try:
            self._database.execute(
                f"CREATE VIRTUAL TABLE {table} USING fts5(heading, text, tokenize=porter)"
            )
        except sqlite3.OperationalError as error:
            raise RlkitError(
                f"This Python's SQLite cannot search text ({error}). Use one built with FTS5."
            ) from error
        self._database.executemany(
            f"INSERT INTO {table}(rowid, heading, text) VALUES (?, ?, ?)",
            [(number, *row) for number, row in enumerate(rows)],
        )

    def _scores(self, table: str, terms: list[str], pairs: list[str]) -> dict[int, float]:
        """By row, as a share of the best."""
        scores = self._bm25(table, terms)
        for row, score in self._bm25(table, pairs).items():
            scores[row] = scores.get(row, 0) + PAIR_WEIGHT * score
        best = max(scores.values(), default=1)
        return {row: score / best for row, score in scores.items()}

    def _bm25(self, table: str, phrases: list[str], where: str = "") -> dict[int, float]:
        """Phrases hold only letters and digits, and in quotes none is an operator."""
        query = " OR ".join(f'{where}"{phrase}"' for phrase in phrases) or '""'
        sql = f"SELECT rowid, -bm25({table}, ?, 1) FROM {table} WHERE {table} MATCH ?"
        return dict(self._database.execute(sql, (HEADING_WEIGHT, query)))
