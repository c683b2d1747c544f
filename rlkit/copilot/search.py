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
HEADING_WEIGHT = 3.0  # of a word in a passage's heading, against one in its text
PAIR_WEIGHT = 0.3  # of two keywords that are neighbours in the question and in the text
SPREAD_WEIGHT = 0.15  # of how much more often than elsewhere a page's passages have the keywords
OUTLINE_WEIGHT = 0.55  # of a page's name, its headings and the words of the links to it
LINK_WEIGHT = 0.17  # of the number of those links
README_HANDICAP = 0.35  # a plugin's README speaks of all that the plugin works with
SMOOTHING = 5  # average passages that are added to each page, for its spread
NEAR = 0.7  # the score from which an entry of the registry is sure to be shown
RARE = 0.05  # the share of passages up to which a word is rare

Scores = dict[int, float]  # by row


class Index:
    """In memory. Close it after use."""

    def __init__(self, library: Library) -> None:
        self._passages = library.passages
        self._sizes = Counter(p.page for p in self._passages if p.page != REGISTRY)
        self._links = {page: library.mentions.get(page, []) for page in self._sizes}
        outlines = {page: [page, *links] for page, links in self._links.items()}
        for passage in self._passages:
            if (outline := outlines.get(passage.page)) is not None:
                outline += [title for title in passage.heading.split(" > ") if title not in outline]
        self._database = sqlite3.connect(":memory:")
        self._fill("passages", [(p.heading, p.text) for p in self._passages])
        self._fill("outlines", [(" ".join(outline), "") for outline in outlines.values()])
        self._fill("question", [])

    def search(self, question: str, most: int = 5) -> list[Passage]:
        """The best passages, of which the first three are from different pages. None may fit."""
        asked = keywords(question)
        meanings = self._meanings(asked)
        matches = [self._best_of(phrases) for phrases in meanings]
        if not self._fits(matches, list(dict.fromkeys(asked))):
            return []
        pairs = self._bm25("passages", list(dict.fromkeys(map(" ".join, pairwise(asked)))))
        rows = sorted({row for match in matches for row in match})
        own = _relative(
            {r: sum(m.get(r, 0) for m in matches) + PAIR_WEIGHT * pairs.get(r, 0) for r in rows}
        )
        around = self._page_scores(meanings, matches)
        ranked = sorted(own, key=lambda row: -own[row] - around.get(self._passages[row].page, 0))
        leaders: dict[str, int] = {}
        for row in ranked:
            leaders.setdefault(self._passages[row].page, row)
        entry = leaders.pop(REGISTRY, None)
        chosen = list(leaders.values())[:3]
        # An entry has no page to speak for it. It leads if it holds more of the question than any
        # page's passage does, and else follows them if it comes near.
        if entry is not None and own[entry] >= NEAR:
            held = self._held(matches)
            rivals = (held[row] for row in rows if self._passages[row].page != REGISTRY)
            leads = own[entry] == 1 and held[entry] > max(rivals, default=0)
            chosen.insert(0 if leads else len(chosen), entry)
        return [self._passages[row] for row in dict.fromkeys([*chosen, *ranked])][:most]

    def close(self) -> None:
        self._database.close()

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

    def _best_of(self, phrases: list[str]) -> Scores:
        """Several names for one thing count once."""
        best: Scores = {}
        for phrase in dict.fromkeys(phrases):
            for row, score in self._bm25("passages", [phrase]).items():
                best[row] = max(score, best.get(row, 0))
        return best

    def _fits(self, matches: list[Scores], asked: list[str]) -> bool:
        """Whether all keywords are known, two share a passage, or a rare one is in a heading."""
        together = max(Counter(row for match in matches for row in match).values(), default=0)
        most = RARE * len(self._passages)
        rare = [word for word, match in zip(asked, matches, strict=True) if len(match) <= most]
        headed = self._bm25("passages", rare, "heading : ")
        return bool(matches) and (all(matches) or together >= 2 or bool(headed))

    def _page_scores(self, meanings: list[list[str]], matches: list[Scores]) -> dict[str, float]:
        phrases = list(dict.fromkeys(phrase for group in meanings for phrase in group))
        outlines = _relative(self._bm25("outlines", phrases))
        links = _relative({n: math.log1p(len(to)) for n, to in enumerate(self._links.values())})
        scores = {
            page: OUTLINE_WEIGHT * outlines.get(n, 0)
            + LINK_WEIGHT * links[n]
            - README_HANDICAP * (not page.endswith(".md"))
            for n, page in enumerate(self._sizes)
        }
        for match in matches:
            counts = Counter(self._passages[row].page for row in match)
            if found := counts.total() - counts[REGISTRY]:
                usual = (found + 0.5) / self._sizes.total()
                for page, size in self._sizes.items():
                    share = (counts[page] + SMOOTHING * usual) / (size + SMOOTHING)
                    scores[page] += SPREAD_WEIGHT * math.log(share / usual)
        return scores

    def _held(self, matches: list[Scores]) -> Scores:
        """The keywords that each passage holds, weighed by their rarity."""
        held: Scores = defaultdict(float)
        for match in matches:
            for row in match:
                held[row] += math.log((len(self._passages) + 1) / len(match))
        return held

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
            [(number, *(" ".join(words(text)) for text in row)) for number, row in enumerate(rows)],
        )

    def _bm25(self, table: str, phrases: list[str], where: str = "") -> Scores:
        """Phrases hold only letters and digits, and in quotes none is an operator."""
        query = " OR ".join(f'{where}"{phrase}"' for phrase in phrases) or '""'
        sql = f"SELECT rowid, -bm25({table}, ?, 1) FROM {table} WHERE {table} MATCH ?"
        return dict(self._database.execute(sql, (HEADING_WEIGHT, query)))


def _relative(scores: Scores) -> Scores:
    best = max(scores.values(), default=0) or 1
    return {row: score / best for row, score in scores.items()}
