"""What a reader of a benchmark's scores must know."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rlkit.benchmark.trial import Trial, recorded
from rlkit.evaluation import Run
from rlkit.evaluation.results import CAUTION


def notes(trials: list[Trial], runs: Iterable[Run]) -> Iterator[str]:
    for trial in trials:
        what = "mean return" if trial.metric == "return" else "success rate"
        how = "sampled" if trial.stochastic else "best"
        yield (
            f"A score is the {what} of a run's last policy, with its {how} actions, over "
            f"{trial.episodes:,} episodes, with other seeds than its periodic evaluations."
        )
    for trial in trials:
        if trial.recipe:
            yield f"Settings start from {trial.recipe}."
    yield from (CAUTION + seen for seen, _ in confounds(trials))
    for run in runs:
        if run.status == "done" and (error := run.details.get("first_error")):
            yield f"{run} finished only when it was tried again. It had failed: {error}"
        for warning in run.details.get("warnings", ()):
            yield f"{run.method} on {run.task} warned: {warning}"


def confounds(trials: Iterable[Trial]) -> Iterator[tuple[str, str]]:
    """What could decide a comparison in place of the methods, each with how to rule it out."""
    tasks: dict[str, dict[str, Trial]] = {}
    for trial in trials:
        tasks.setdefault(trial.task, {})[trial.method] = trial
    for task, methods in tasks.items():
        everyone = list(methods.values())
        learners = [trial for trial in everyone if trial.steps]
        if len(steps := {trial.steps for trial in learners}) > 1:
            yield (
                f"On {task}, methods train for {min(steps):,} to {max(steps):,} steps.",
                "For one budget, give steps.",
            )
        if pair := _unlike(learners, lambda trial: trial.recipe is None):
            tuned, bare = sorted(pair, key=lambda trial: trial.recipe is None)
            yield (
                f"On {task}, {tuned.method} starts from a tuned recipe, and {bare.method} from "
                "its agent's defaults.",
                "To treat them alike, give --no-recipe, or recipes=False.",
            )
        if pair := _unlike(everyone, _scored_on):
            yield (
                f"On {task}, {pair[0].method} and {pair[1].method} are scored on envs with other "
                "options or wrappers.",
                "If that changes the rewards, their scores cannot be compared.",
            )
        if pair := _unlike(everyone, lambda trial: trial.metric):
            yield (
                f"On {task}, {pair[0].method} is scored by {pair[0].metric}, and {pair[1].method} "
                f"by {pair[1].metric}.",
                "Give each metric its own folder.",
            )


def _unlike(trials: list[Trial], trait: Callable[[Trial], Any]) -> tuple[Trial, Trial] | None:
    """The first, and one that differs from it."""
    return next(((trials[0], t) for t in trials if trait(t) != trait(trials[0])), None)


def _scored_on(trial: Trial) -> Any:
    own = trial.arguments
    how = [own.get(key) or None for key in ("env_kwargs", "wrappers")]
    return recorded([own.get("eval_env") or trial.env, *how])
