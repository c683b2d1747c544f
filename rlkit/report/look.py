"""How a method looks in every figure, and how a name is set there."""

import textwrap
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from matplotlib import font_manager, style, textpath

from rlkit.report.text import escaped, visible

INK, GRID = "#333333", "#e4e4e4"
#: Okabe and Ito's colours, without the yellow, which is faint on white.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.3, 1, 1.3), (8, 2))
_MARKERS = "osD^vP*"
_FONT = "DejaVu Sans"  # comes with matplotlib
_UPRIGHT: dict[str, Any] = {"style": "normal", "weight": 400, "stretch": "normal"}
_NO_LETTERS = ("Last Resort", "cm", "STIXNonUni")  # fonts whose glyphs are not their characters
_STYLE: dict[str, Any] = {
    "pdf.fonttype": 42,  # TrueType: publishers refuse Type 3
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "grid.linewidth": 0.5,
    "xtick.color": "#777777",
    "ytick.color": "#777777",
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.2,
    "lines.markeredgewidth": 0,
}
_DRAWING = threading.Lock()  # matplotlib reads its settings from one place


class Look(NamedTuple):
    color: str
    linestyle: Any
    marker: str


def looks(methods: Sequence[str], baseline: str) -> dict[str, Look]:
    """Grey for the baseline. When the colours run out, they come again with another dash."""
    found = {baseline: Look("#4d4d4d" if len(methods) > 1 else _COLORS[0], "-", "X")}
    for index, method in enumerate(method for method in methods if method != baseline):
        turn, color = divmod(index, len(_COLORS))
        dashes, marker = _DASHES[turn % len(_DASHES)], _MARKERS[index % len(_MARKERS)]
        found[method] = Look(_COLORS[color], (0, dashes) if dashes else "-", marker)
    return found


class Lettering:
    """Installed fonts supply what the usual one lacks. What none has is written as an escape."""

    def __init__(self, names: Sequence[str]) -> None:
        self.families = [_FONT]
        usual = font_manager.findfont(font_manager.FontProperties(**_UPRIGHT, family=[_FONT]))
        self.lacking = _lacking(usual, set("".join(map(visible, names))))
        for font in sorted(font_manager.fontManager.ttflist, key=lambda f: (f.name, f.fname)):
            is_plain = (font.style, font.weight) == ("normal", 400) and font.fname.endswith(".ttf")
            if self.lacking and is_plain and not font.name.startswith(_NO_LETTERS):
                rest = _lacking(font.fname, self.lacking)
                self.families += [font.name] * (rest != self.lacking)
                self.lacking = rest

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """The user's settings have no effect inside, and are back afterwards."""
        with _DRAWING, style.context(["default", _STYLE, {"font.family": self.families}]):
            yield

    def labels(self, names: Sequence[str], width: int, lines: int = 2) -> dict[str, str]:
        """Wrapped, and cut in the middle if need be. Those that then look alike get numbers."""
        short = {name: self._shortened(name, width * lines - 4) for name in names}
        counts = Counter(short.values())
        return {
            name: _wrapped(text + f" ({place})" * (counts[text] > 1), width, lines)
            for place, (name, text) in enumerate(short.items(), 1)
        }

    def _shortened(self, name: str, most: int) -> str:
        text = "".join(escaped(char) if char in self.lacking else char for char in visible(name))
        return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def _wrapped(text: str, width: int, lines: int) -> str:
    parts = textwrap.wrap(text, width)
    if len(parts) > lines + 1:  # one more line is better than a broken word
        parts = [text[start : start + width] for start in range(0, len(text), width)]
    return "\n".join(parts)


def _lacking(file: str, chars: set[str]) -> set[str]:
    return chars - set(map(chr, font_manager.get_font(file).get_charmap()))


def inches(text: str, points: float) -> float:
    """The width of the longest line."""
    font = font_manager.FontProperties(size=points)
    measure = textpath.text_to_path.get_text_width_height_descent
    return max(measure(line or " ", font, False)[0] for line in text.split("\n")) / 72
