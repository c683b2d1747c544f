"""The faults that a run folder can show, and the order in which all rules are tried."""

import math
from collections.abc import Callable

from rlkit.common.machine import workers_for
from rlkit.common.wording import counted
from rlkit.doctor import learning_rules
from rlkit.doctor.env_rules import SLOW_STEP, TIME_LIMIT
from rlkit.doctor.findings import Finding, number
from rlkit.doctor.history import History
from rlkit.doctor.learning_rules import PATIENCE, Findings, lower_lr, scaled_obs

_ENV_SHARE = 0.6


def missing_rows(run: History) -> Findings:
    if not run.rows and (saved := run.progress.get("steps")):
        seen = f"The checkpoint is at step {saved:,}, but metrics.jsonl has no whole line."
        yield Finding("problem", "no-metrics", seen, "Restore the file from a copy.")
    elif run.is_torn:
        seen = "The last line of metrics.jsonl is cut off, as after a kill. It was not read."
        yield Finding("info" if run.rows else "problem", "torn-metrics", seen, "Mend or delete it.")


def ended_by_error(run: History) -> Findings:
    if run.failure is None:
        return
    step, kind, message = run.failure
    seen = f"{kind} ended it at step {step:,}: {message}"
    if _has_diverged(run):
        settings = lower_lr(run) + scaled_obs(run)
        yield Finding("problem", "not-finite", seen, "Take smaller steps:", settings, step)
    else:
        advice = "Mend that. `rlkit resume` then goes on from the checkpoint."
        yield Finding("problem", "run-failed", seen, advice, step=step)


def not_finite(run: History) -> Findings:
    for row in () if _has_diverged(run) else run.rows:  # that is reported already
        bad = [
            k for k, v in row.items() if v is None or (type(v) is float and not math.isfinite(v))
        ]
        if bad:
            step = int(row["steps"])
            seen = f"At step {step:,}, these were NaN or infinite: {', '.join(bad)}."
            settings = lower_lr(run) + scaled_obs(run)
            yield Finding("problem", "not-finite", seen, "Take smaller steps:", settings, step)
            return


def no_updates(run: History) -> Findings:
    if not run.steps or run.last("updates", 1) or run.module("policy")[0] in ("react", "tot"):
        return
    if "learning_starts" in run.options:
        wait, setting = run.option("learning_starts"), f"learning_starts={run.steps // 10}"
    else:
        wait = run.option("num_steps") * run.num_envs
        setting = f"num_steps={max(run.steps // 10 // run.num_envs, 1)}"
    if wait >= run.progress.get("target_steps", run.steps):
        seen = f"It made no update in {run.steps:,} steps: the first is due at step {wait:,.0f}."
        yield Finding("problem", "no-updates", seen, "Train for longer, or:", (setting,), run.steps)


def no_episode(run: History) -> Findings:
    each = run.steps // run.num_envs
    stepped = run.series("env_share").values.any() and not run.is_offline
    if stepped and not run.last("episodes", 1) and each >= PATIENCE:
        seen = f"No episode has ended in {each:,} steps of each env, so there is no return."
        settings = () if (run.env.get("train") or {}).get("wrappers", True) else (TIME_LIMIT,)
        advice = "Add a time limit" + (":" if settings else ", with the wrapper TimeLimit.")
        yield Finding("problem", "episode-endless", seen, advice, settings, run.steps)


def env_bottleneck(run: History) -> Findings:
    late, share = run.series("env_share").late().steps, run.series("env_share").late().median()
    speed = run.series("steps_per_second").late().median()
    if not (speed and share > _ENV_SHARE and share / speed >= SLOW_STEP):
        return
    seen = (
        f"From step {late[0]:,.0f}, the env takes {share:.0%} of the time, at "
        f"{number(1e3 * share / speed)} ms a step."
    )
    recipe, count, step = run.env.get("train"), run.num_envs, int(late[0])
    pooled = recipe and recipe["id"].startswith(("envpool", "procgen"))
    if run.option("num_workers") or "scheduler" in run.modules or pooled:
        advice = "It is stepped in parallel already. More envs or cores would help."
        yield Finding("info", "env-bottleneck", seen, advice, step=step)
    elif recipe is None:
        advice = "If it is stepped in this process, pass a function that makes it, and num_workers."
        yield Finding("problem", "env-bottleneck", seen, advice, step=step)
    else:
        settings = ("num_envs=8",) if count == 1 else ()
        more = (*settings, f"num_workers={workers_for(8 if count == 1 else count)}")
        yield Finding("problem", "env-bottleneck", seen, "Step it in parallel:", more, step)


def summary(run: History) -> Findings:
    seen = f"{run.title}: {run.steps:,} steps and {counted(int(run.last('episodes')), 'episode')}."
    yield Finding("info", "trained", f"{seen} {run.course()}", step=run.steps)
    if run.is_well is False and run.steps >= PATIENCE and not run.has_fallen:
        yield Finding("info", "no-progress", "The return has not clearly risen.", step=run.steps)
    done, target = (run.progress.get(key, 0) for key in ("steps", "target_steps"))
    done = max(done, run.steps)
    if reason := run.progress.get("stop_reason"):
        yield Finding("info", "stopped-early", f"It stopped early: {reason}.", step=done)
    elif done < target and run.failure is None:
        seen = f"It is at step {done:,} of {target:,}: still going, stopped or killed."
        advice = "If it has ended, `rlkit resume` goes on."
        yield Finding("info", "unfinished", seen, advice, step=done)


#: Causes come before their effects.
RULES: tuple[Callable[[History], Findings], ...] = (
    missing_rows,
    ended_by_error,
    not_finite,
    no_updates,
    learning_rules.kl_spike,
    learning_rules.q_divergence,
    learning_rules.replay_collapse,
    learning_rules.entropy_collapse,
    learning_rules.entropy_too_high,
    learning_rules.no_reward,
    learning_rules.critic_blind,
    learning_rules.return_collapse,
    no_episode,
    env_bottleneck,
    summary,
)


def _has_diverged(run: History) -> bool:
    """Whether its own networks ended it. A reward module's or a scheduler's have other cures."""
    if run.failure is None or run.failure.kind != "TrainingError":
        return False
    return run.failure.message.startswith(("The gradient is", "The policy's output"))
