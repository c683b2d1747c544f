"""One learner's part in an update: the algorithm's own code, run on a share of the rows."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, partialmethod
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from rlkit.agent.learners.link import Link
from rlkit.agent.learners.state import State
from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.kernels.share import SHARE
from rlkit.xploit.planner import Plans

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent


class Task(NamedTuple):
    method: str
    batch: Any  # only this learner's rows
    rows: slice
    total: int
    wants_plans: bool


class Outcome(NamedTuple):
    result: Any
    plans: Plans | None
    records: list[dict[str, float]]


class Part:
    """The `Share` that losses and optimisers see."""

    def __init__(self, agent: "Agent", state: State, link: Link, task: Task) -> None:
        self.rows, self.total = task.rows, task.total
        self.count = self.rows.stop - self.rows.start
        self.on_gradient: Callable[[Tensor], object] | None = None
        self._agent, self._state, self._link, self._task = agent, state, link, task

    def run(self) -> Outcome:
        agent, task = self._agent, self._task
        with ExitStack() as stack:
            stack.callback(SHARE.reset, SHARE.set(self))
            records = stack.enter_context(holding_records(agent))
            for drawer in self._state.drawers.values():
                stack.enter_context(_with(drawer, "rng", _RowDraws(drawer.rng, self)))
            if (augmentation := agent.augmentation) is not None:
                padded = partial(self._augment, augmentation.augment)
                stack.enter_context(_with(augmentation, "augment", padded))
            result, plans = agent._update_here(self._update, task.batch)
        if plans is not None:
            plan = plans.plan.detach()
            plans = Plans(plan if task.wants_plans else plan[:, :0], None, dict(plans.figures))
        return Outcome(result, plans, records)

    def joined(self, values: Tensor) -> Tensor:
        return self._link.add_up(_padded(values.detach(), self.rows, self.total))

    def averaged(self, mean: Tensor) -> Tensor:
        return self._link.add_up((mean.detach() * (self.count / self.total)).contiguous())

    def combine(self, optimizer: object, grads: Tensor) -> None:
        if optimizer not in self._state.optimizers.values():
            raise ConfigError(
                "With num_learners, each optimiser must be a public attribute that `setup` makes, "
                "so that the learners can keep it in step."
            )
        self._link.add_up(grads.mul_(self.count / self.total))
        if self.on_gradient:
            self.on_gradient(grads)

    def _update(self, batch: Any) -> Any:
        before = _torch_generators(self._agent.device)
        result = getattr(self._agent, self._task.method)(batch)
        if not torch.equal(before, _torch_generators(self._agent.device)):
            raise ConfigError(
                "This update draws from torch's global generator, as dropout does, and "
                "num_learners cannot give each row the numbers that one learner would. Draw from "
                "the agent's or the module's `rng`, or use one learner."
            )
        return result

    def _augment(self, augment: Callable[[Tree], Tree], obs: Tree) -> Tree:
        """Augments these rows among blanks for the others, so that each gets its own draws."""
        codec, link, rows, total = self._agent.actor.obs_codec, self._link, self.rows, self.total
        leaves = codec.flatten(obs)
        if self._agent.planner is not None:  # a history has more steps than the batch has rows
            counts = torch.zeros(link.size, dtype=torch.int64)
            counts[link.rank] = len(leaves[0])
            stop = int(link.add_up(counts)[: link.rank + 1].sum())
            rows, total = slice(stop - len(leaves[0]), stop), int(counts.sum())
        whole = augment(codec.unflatten([_padded(leaf, rows, total) for leaf in leaves]))
        return codec.unflatten([leaf[rows] for leaf in codec.flatten(whole)])


class _RowDraws:
    """Stands in for a generator. It draws for the whole batch, and keeps this learner's rows."""

    def __init__(self, rng: np.random.Generator, part: Part) -> None:
        self._rng, self._part = rng, part

    def _draw(self, method: str, place: int, *args: Any, **kwargs: Any) -> Any:
        """`place` is that of `size` among the method's arguments."""
        draw, part = getattr(self._rng, method), self._part
        size = args[place] if len(args) > place else kwargs.pop("size", None)
        if any(np.ndim(x) for x in (*args[:place], *kwargs.values())):
            self._refuse(f"rng.{method} with an array as a parameter")
        if size is None:
            return draw(*args, **kwargs)
        rows, *others = np.atleast_1d(size).tolist()
        if rows != part.count:
            self._refuse(f"rng.{method} of size {size} for {part.count} rows")
        whole = part.total, *others
        if len(args) > place:
            return draw(*args[:place], whole, *args[place + 1 :], **kwargs)[part.rows]
        return draw(*args, size=whole, **kwargs)[part.rows]

    random = partialmethod(_draw, "random", 0)
    standard_normal = partialmethod(_draw, "standard_normal", 0)
    normal = partialmethod(_draw, "normal", 2)
    uniform = partialmethod(_draw, "uniform", 2)
    integers = partialmethod(_draw, "integers", 2)

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse(f"rng.{name}")

    def _refuse(self, what: str) -> NoReturn:
        raise ConfigError(
            f"This update uses {what}, which num_learners cannot share out by rows. Use random, "
            "standard_normal, normal, uniform or integers, with the batch as the first axis of "
            "`size`, or use one learner."
        )


@contextmanager
def holding_records(agent: "Agent") -> Iterator[list[dict[str, float]]]:
    """Keeps what `agent.record` is given out of the metrics."""
    records: list[dict[str, float]] = []
    with _with(agent, "record", lambda **figures: records.append(figures)):
        yield records


@contextmanager
def _with(holder: object, name: str, value: Any) -> Iterator[None]:
    own = vars(holder)
    before = {name: own[name]} if name in own else {}
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own.update(before)


def _padded(values: Tensor, rows: slice, total: int) -> Tensor:
    if len(values) != rows.stop - rows.start:
        raise ConfigError(
            f"With num_learners, what is augmented or standardised needs a row for each of the "
            f"batch's {rows.stop - rows.start}, but this has {len(values)}. Use one learner."
        )
    whole = values.new_zeros(total, *values.shape[1:])
    whole[rows] = values
    return whole


def _torch_generators(device: str) -> Tensor:
    on_gpu = [torch.cuda.get_rng_state(device)] if device.startswith("cuda") else []
    return torch.cat([torch.get_rng_state(), *on_gpu])
