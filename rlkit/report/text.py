"""Names and numbers as text, in sentences, in a spreadsheet and in LaTeX."""

import math
import re
import unicodedata
from collections.abc import Iterable

from rlkit.common.wording import counted
from rlkit.evaluation import Estimate

_UNSEEN = {"Cc", "Cs", "Zl", "Zp"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_LATEX = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    **{char: f"{{{char}}}" for char in "[]*-"},  # read by a preceding \\, or joined into dashes
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "−": "$-$",
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): f"$\\{name}$"
        for name in re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma "
            "tau upsilon phi chi psi omega",
        )
    },
}


def escaped(char: str) -> str:
    return char.encode("unicode_escape").decode()


def visible(text: str, keep: str = "") -> str:
    """With an escape for each character that would act on a terminal or on the text around it."""
    if text.isprintable():
        return text
    return "".join(escaped(char) if _acts(char) and char not in keep else char for char in text)


def _acts(char: str) -> bool:
    return unicodedata.category(char) in _UNSEEN or unicodedata.bidirectional(char) in _REORDERING


def for_spreadsheet(text: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    text = visible(text, keep="\n")
    formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula else text


def for_latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in visible(text))


def listed(names: Iterable[str], most: int = 6, word: str = "and") -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    items = list(names)
    if len(items) > most:
        items[most - 1 :] = [f"{len(items) - most + 1} more"]
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def ranged(counts: Iterable[int], noun: str) -> str:
    """As in "5 seeds" or "3 to 5 seeds"."""
    ordered = sorted(counts)
    return f"{ordered[0]} to " * (ordered[0] != ordered[-1]) + counted(ordered[-1], noun)


def decimals(values: Iterable[float]) -> int:
    """Enough places for about three digits of the largest."""
    largest = max((abs(value) for value in values), default=0)
    if 0.1 <= largest < 10 or not largest:
        return 2
    return max(0, 2 - math.floor(math.log10(largest)))


def number(value: float, places: int, sign: bool = False) -> str:
    if places > 8 or abs(value) >= 1e12:
        text = f"{value:{'+' * sign}.3g}"
    else:
        text = f"{value:{'+' * sign}z,.{places}f}"
    return text.replace("-", "−")


def interval(estimate: Estimate, places: int, sign: bool = False) -> str:
    """As in "[0.41, 0.58]", or nothing if there is no interval."""
    if math.isnan(estimate.low):
        return ""
    return f"[{number(estimate.low, places, sign)}, {number(estimate.high, places, sign)}]"


def p_value(p: float) -> str:
    """Rounded up, so that none above a level looks as if it met it."""
    places = 3 if p < 0.1 else 2
    up = math.ceil(round(p * 10**places, 6)) / 10**places
    return "< 0.001" if p < 0.001 else f"{up:.{places}f}"
