"""What can be asked of the model. Each request has a context, and may add a tail after it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rlkit.language.engine.cache import Entry
from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.segments import Segment
from rlkit.language.stops import first_stop

NOTHING = np.zeros(0, np.int64)


class Generation(NamedTuple):
    ids: list[int]  # with the end token, if it was drawn
    log_probs: list[float]  # of each id, in the distribution that it was drawn from
    text: str  # without the end token, and up to any stop text


@dataclass(eq=False, kw_only=True)
class Request:
    """Asks for the final state of each token of the context."""

    context: np.ndarray
    plan: Tensor | None = None
    adapter: Adapter | None = None
    differentiable: bool = False
    served: bool = True
    worth: float = 0.0  # for the scheduler
    key: str = ""  # its name in the scheduler
    rollout: str | None = None  # the episode that it is a turn of

    entry: Entry | None = None  # its reference to the context, while it runs
    spare: np.ndarray = field(default_factory=lambda: NOTHING)  # slots of its own
    reused: int = 0  # tokens of the context that an earlier request was served
    computed: int = 0
    done: bool = False
    result: Any = None
    error: Exception | None = None

    @property
    def kind(self) -> tuple[Adapter | None, bool]:
        """What the requests of one pass have in common."""
        return self.adapter, self.differentiable

    @property
    def planned(self) -> int:
        return 0 if self.plan is None else len(self.plan)

    @property
    def outputs(self) -> int:
        """The tokens scored or written."""
        return 0

    @property
    def reach(self) -> int:
        """The most positions that it needs after the context."""
        return 0

    @property
    def spare_needed(self) -> int:
        return 0

    def tail(self, past: np.ndarray) -> Segment:
        """What its next pass feeds after the context, which is in the slots `past`."""
        return Segment(past, NOTHING)


class Tree(NamedTuple):
    """A plan and then candidates, merged where they start alike and without their last tokens.

    Each token of each candidate is a pick, predicted by one of `rows`. Those count from the
    context's last token, which is row 0.
    """

    tokens: np.ndarray
    visible: np.ndarray
    rows: np.ndarray
    picks: np.ndarray  # (3, picks): an index into `rows`, the token, and its candidate


@dataclass(eq=False, kw_only=True)
class Score(Request):
    """Asks for each candidate's summed log-probability and, if wanted, summed entropy."""

    candidates: tuple[tuple[int, ...], ...]
    temperature: float = 1.0
    entropy: bool = False

    def __post_init__(self) -> None:
        small = self.outputs <= _SMALL_TREE
        self.tree = (_remembered_tree if small else _tree)(self.candidates, self.planned)

    @property
    def outputs(self) -> int:
        return sum(map(len, self.candidates))

    @property
    def reach(self) -> int:
        return self.planned + max(map(len, self.candidates), default=0)

    def tail(self, past: np.ndarray) -> Segment:
        return Segment(past, self.tree.tokens, visible=self.tree.visible, plan=self.plan)


def _tree(candidates: tuple[tuple[int, ...], ...], planned: int) -> Tree:
    nodes: dict[tuple[int, int], int] = {}  # by their parent and token; 0 is the plan's end
    picks = []
    for index, candidate in enumerate(candidates):
        node = 0
        for depth, token in enumerate(candidate, 1):
            picks.append((node, token, index))
            if depth < len(candidate):
                node = nodes.setdefault((node, token), len(nodes) + 1)
    visible = np.eye(planned + len(nodes), dtype=bool)
    parents = [*range(-1, planned - 1), *(planned + parent - 1 for parent, _ in nodes)]
    for row, parent in enumerate(parents):
        if parent >= 0:
            visible[row] |= visible[parent]
    tokens = np.array([0] * planned + [token for _, token in nodes], np.int64)
    rows = planned + np.arange(len(nodes) + 1)
    return Tree(tokens, visible, rows, np.array(picks, np.int64).reshape(-1, 3).T)


_SMALL_TREE = 128
_remembered_tree = lru_cache(1024)(_tree)


@dataclass(eq=False, kw_only=True)
class Generate(Request):
    """Asks for a reply, one token in each pass."""

    max_tokens: int
    temperature: float
    top_p: float
    stop: Sequence[str]
    rng: np.random.Generator
    end_tokens: Collection[int]
    decode: Callable[[Sequence[int]], str]

    ids: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    fed: int = 0  # how many of the plan's tokens and then `ids` are in the spare slots

    @property
    def outputs(self) -> int:
        return len(self.ids)

    @property
    def reach(self) -> int:
        return self.planned + self.max_tokens

    @property
    def spare_needed(self) -> int:
        return self.reach - 1

    def tail(self, past: np.ndarray) -> Segment:
        tokens = np.array(([0] * self.planned + self.ids)[self.fed :], np.int64)
        past = np.concatenate([past, self.spare[: self.fed]])
        slots = self.spare[self.fed : self.fed + len(tokens)]
        return Segment(past, tokens, slots, plan=None if self.fed else self.plan)

    def add(self, token: int, log_prob: float) -> None:
        self.fed = self.planned + len(self.ids)
        self.ids.append(token)
        self.log_probs.append(log_prob)
        ended = token in self.end_tokens
        last = ended or len(self.ids) == self.max_tokens
        if last or self.stop:
            text = self.decode(self.ids[:-1] if ended else self.ids)
            if (cut := first_stop(text, self.stop)) is not None or last:
                self.result = Generation(self.ids, self.log_probs, text[:cut])
