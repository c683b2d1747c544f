"""RLHF with a model as the judge (Lee et al. 2023)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

from rlkit.common.errors import BackboneError, ConfigError
from rlkit.common.options import Count, Range
from rlkit.language.local import LocalBackbone
from rlkit.language.preferences.episodes import Pair
from rlkit.language.preferences.judge import Verdict, make_judge, verdicts
from rlkit.language.preferences.rlhf import RLHF, RLHFOptions
from rlkit.xploit.backbone import Backbone


class RLAIFOptions(RLHFOptions):
    labels_per_rollout: Count = 8  # pairs that the judge is asked about, twice each
    judge: Backbone | str | dict[str, Any] | None = None  # left out, the agent's own backbone
    judge_chars: Annotated[int, Range(64)] = 2_000  # the most that it reads of a task or episode


class RLAIF(RLHF):
    """Its pairs are model-labelled. The env's reward only measures the judge's agreement."""

    Options = RLAIFOptions
    options: RLAIFOptions
    labelled = "model_labelled_pairs"
    _awaited: Mapping[str, Any] | None = None  # the state of a saved judge that has no name

    def check_options(self) -> None:
        super().check_options()
        self._appoint(make_judge(self.options.judge) or self.options.judge)

    def check_modules(self) -> None:
        super().check_modules()
        if isinstance(saved := self.options.judge, Mapping):
            raise ConfigError(
                f"The saved judge is a {saved['class']}, which cannot be made from a name. Give "
                "one like it: rlkit.load(path).set(judge=...)."
            )
        if isinstance(judge := self.judge, LocalBackbone) and not judge.can_score:
            raise ConfigError(
                f"With layers={judge.layers}, {judge.model} gives only hidden states, and cannot "
                "judge. Give a whole model as judge."
            )

    @property
    def judge(self) -> Backbone:
        judge = self.options.judge
        return judge if isinstance(judge, Backbone) else self.backbone

    def set(self, **modules: Any) -> Self:
        """It takes `judge=` too. The pairs that are labelled already stay."""
        judge = before = self.options.judge
        if "judge" in modules:
            judge = make_judge(modules.pop("judge"), before)
        super().set(**modules)
        missing = before["class"] if isinstance(before, Mapping) else None
        if self._awaited and isinstance(judge, Backbone) and type(judge).__name__ == missing:
            judge.load_state_dict(self._awaited)
        self._appoint(judge)
        return self

    def close(self) -> None:
        super().close()
        self.judge.close()

    def compare(self, pairs: Sequence[Pair]) -> Sequence[Verdict]:
        judge, before = self.judge, replace(self.judge.usage)
        try:
            with judge.unserved():
                found = verdicts(judge, pairs, self.options.judge_chars)
        except BackboneError as error:
            if judge is not self.backbone:
                error.add_note("That backbone is the judge. set(judge={...}) changes its options.")
            raise
        finally:
            used: Any = judge.usage - before
            self._totals.update(judge_tokens=used.computed_tokens, judge_cost=used.cost)
        both = zip(found, super().compare(pairs), strict=True)
        signs = [verdict * by_return for verdict, by_return in both if verdict and by_return]
        self._totals.update(
            unparsable_pairs=found.count(None),
            judge_agreed=signs.count(1),
            judge_disagreed=signs.count(-1),
        )
        return found

    def _appoint(self, judge: Any) -> None:
        """As a module, so that a checkpoint has its config as it is then, such as a raised cap."""
        self.options = replace(self.options, judge=judge)
        if judge is not None:
            self._explicit |= {"judge"}

    def _figures(self) -> dict[str, float]:
        figures = super()._figures()
        agreed, disagreed = figures.get("judge_agreed", 0), figures.get("judge_disagreed", 0)
        if agreed or disagreed:
            figures["judge_agreement"] = agreed / (agreed + disagreed)
        return figures

    def _own_state(self) -> dict[str, Any]:
        state = self._awaited if isinstance(self.options.judge, Mapping) else None
        if self.judge is not self.backbone:
            state = self.judge.state_dict()
        return super()._own_state() | {"judge": state}

    def _load_own_state(self, state: Mapping[str, Any]) -> None:
        super()._load_own_state(state)
        if state["judge"] is None:  # the agent's own backbone, even if it was given as the judge
            self._appoint(self.options.judge and self.backbone)
        elif isinstance(self.options.judge, Backbone):
            self.judge.load_state_dict(state["judge"])
        else:
            self._awaited = state["judge"]
