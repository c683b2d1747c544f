"""Measures how often `rlkit ask` has a right page among the first three that it shows.

The questions are model-written and model-labelled. The registry and each plugin's README count as
a page too, and are never right. The exit status is 1 if the last set scores under 90%.

    python hub/benchmarks/retrieval.py [SET ...] [--misses]
"""

import argparse
import math
import sys
import tomllib
from contextlib import closing
from pathlib import Path

from rlkit.copilot.library import read_library
from rlkit.copilot.search import Index
from rlkit.plugin import registry

QUESTIONS = Path(__file__).with_name("questions")
TARGET = 0.9


def wilson(hits: int, count: int, z: float = 1.96) -> tuple[float, float]:
    centre, spread = hits + z * z / 2, z * math.sqrt(hits * (count - hits) / count + z * z / 4)
    return (centre - spread) / (count + z * z), (centre + spread) / (count + z * z)


def measure(index: Index, pages: set[str], name: str, show_misses: bool) -> float:
    data = tomllib.loads((QUESTIONS / f"{name}.toml").read_text("utf-8"))
    if data["format_version"] != 1:
        sys.exit(f"{name}.toml has format version {data['format_version']}, but this reads 1.")
    questions, first, hits = data["questions"], 0, 0
    for question in questions:
        right = {f"{page}.md" for page in question["pages"]}
        if missing := right - pages:
            print(f"  The manual lacks {', '.join(sorted(missing))}.")
        shown = list(dict.fromkeys(passage.page for passage in index.search(question["text"])))[:3]
        first += bool(right.intersection(shown[:1]))
        hits += (hit := bool(right.intersection(shown)))
        if show_misses and not hit:
            print(f"  {question['text']}\n    wants {sorted(right)}, got {shown}")
    count = len(questions)
    low, high = wilson(hits, count)
    print(
        f"{name}: in the top three for {hits} of {count}, or {hits / count:.1%} "
        f"(95% interval {low:.0%} to {high:.0%}), and first for {first}"
    )
    if unrelated := data.get("unrelated"):
        empty = sum(not index.search(question) for question in unrelated)
        print(f"{name}: nothing fits {empty} of {len(unrelated)} unrelated questions")
    return hits / count


def main() -> None:
    names = sorted(file.stem for file in QUESTIONS.glob("*.toml"))
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--misses", action="store_true", help="list the questions that miss")
    args = parser.parse_args()
    if unknown := set(args.sets) - set(names):
        parser.error(f"There is no set {min(unknown)!r}. Choose from: {', '.join(names)}.")
    library = read_library()
    pages = {passage.page for passage in library.passages}
    plugins = ", ".join(p.name for p in registry.plugins if p.status == "loaded") or "none"
    print(f"{len(library.passages)} passages on {len(pages)} pages. Plugins: {plugins}")
    with closing(Index(library)) as index:
        shares = [measure(index, pages, name, args.misses) for name in args.sets or names]
    sys.exit(shares[-1] < TARGET)


if __name__ == "__main__":
    main()
