"""What a language agent's replies cost, beside what they earned."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from rlkit.common.transitions import Transitions
from rlkit.kernels import bandwidth_efficiency
from rlkit.rollout import Evaluation
from rlkit.xploit.backbone import Usage


@dataclass
class Meter:
    """Totals over training, or over one evaluation."""

    apart: Usage = field(default_factory=Usage)  # what the backbone has done for others
    reward: float = 0.0
    successes: int = 0
    invalid_actions: int = 0
    learner_cost: float = 0.0  # Σ abs(w·ℓ_PG)

    def add(self, rows: Transitions, invalid: Any) -> None:
        self.reward += float(rows.reward.sum())
        self.invalid_actions += int(invalid.sum())

    def figures(self, usage: Usage, seconds: float) -> dict[str, float]:
        usage = usage - self.apart
        figures = {
            "etps": usage.served_tokens / max(seconds, 1e-9),
            "tokens_served": usage.served_tokens,
            "tokens_computed": usage.computed_tokens,
            "kv_reuse": usage.kv_reuse,
            "cost": usage.cost,
            "eta_bw": float(bandwidth_efficiency(self.reward, usage.bandwidth, self.learner_cost)),
            "invalid_actions": self.invalid_actions,
            "truncations": usage.truncations,
        }
        if self.successes:
            figures["cost_per_success"] = usage.cost / self.successes
            figures["tokens_per_success"] = usage.computed_tokens / self.successes
        return figures

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(vars(Meter(**{**state, "apart": Usage(**state["apart"])})))


def with_usage(result: Evaluation, usage: Usage, seconds: float) -> Evaluation:
    successes = round((result.success_rate or 0) * len(result.returns))
    meter = Meter(Usage(), float(result.returns.sum()), successes, result.invalid_actions)
    return replace(result, usage={**meter.figures(usage, seconds), "seconds": seconds})
