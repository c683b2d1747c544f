"""What a language agent's replies cost, beside what they earned."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rlkit.common.errors import RlkitError
from rlkit.kernels import bandwidth_efficiency
from rlkit.rollout import Evaluation
from rlkit.xploit.backbone import Backbone, Usage


@dataclass
class Meter:
    """Totals over training, or over one evaluation. A backbone may serve others in between."""

    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    reward: float = 0.0
    successes: int = 0
    invalid_actions: int = 0
    learner_cost: float = 0.0  # Σ abs(w·ℓ_PG)

    def __post_init__(self) -> None:
        self._since: tuple[Backbone, Usage, float] | None = None

    @contextmanager
    def counting(self, backbone: Backbone | None) -> Iterator[None]:
        """Adds the time in this block, and what `backbone` does in it. With None, adds neither."""
        outer = self._since[0] if self._since else None
        self._switch(backbone)
        try:
            yield
        finally:
            self._switch(outer)

    def figures(self) -> dict[str, float]:
        self._catch_up()
        usage = self.usage
        figures = {
            "etps": usage.served_tokens / max(self.seconds, 1e-9),
            "tokens_served": usage.served_tokens,
            "tokens_computed": usage.computed_tokens,
            "kv_reuse": usage.kv_reuse,
            "cost": usage.cost,
            "eta_bw": float(bandwidth_efficiency(self.reward, usage.bandwidth, self.learner_cost)),
            "invalid_actions": self.invalid_actions,
            "truncations": usage.truncations,
            "unusable_proposals": usage.unusable_proposals,
        }
        if self.successes:
            figures["cost_per_success"] = usage.cost / self.successes
            figures["tokens_per_success"] = usage.computed_tokens / self.successes
        return figures

    def state_dict(self) -> dict[str, Any]:
        self._catch_up()
        return asdict(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        totals = {k: type(getattr(Meter, k))(v) for k, v in state.items() if k != "usage"}
        vars(self).update(vars(Meter(Usage.from_state_dict(state["usage"]), **totals)))

    def _catch_up(self) -> None:
        if self._since:
            self._switch(self._since[0])

    def _switch(self, backbone: Backbone | None) -> None:
        now = time.perf_counter()
        if self._since:
            counted, usage, then = self._since
            self.usage += counted.usage - usage
            self.seconds += now - then
        self._since = None if backbone is None else (backbone, replace(backbone.usage), now)


def metered(play: Callable[[], Evaluation], backbone: Backbone, trainings: Meter) -> Evaluation:
    """An evaluation with its `usage`, none of which counts as training's."""
    meter = Meter()
    try:
        with trainings.counting(None), meter.counting(backbone):
            result = play()
    except RlkitError as error:
        if (usage := meter.usage).requests:
            spent = f"{usage.served_tokens:,} tokens, at a cost of {usage.cost:.4g}"
            error.add_note(f"The evaluation had used {spent}.")
        raise
    meter.reward, meter.invalid_actions = float(result.returns.sum()), result.invalid_actions
    meter.successes = round((result.success_rate or 0) * len(result.returns))
    return replace(result, usage={**meter.figures(), "seconds": meter.seconds})
