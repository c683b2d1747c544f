"""The faults that a run's metrics can show. Causes come before their effects.

Most signs also occur in sound runs, so they are problems only while the return says so too.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from rlkit.common.machine import workers_for
from rlkit.common.wording import counted
from rlkit.doctor.env_rules import SLOW_STEP, TIME_LIMIT
from rlkit.doctor.findings import Finding, Level, number
from rlkit.doctor.history import History

_KL = 0.3
_ENTROPY_SHARE = 0.02  # of a uniform policy's
_ENTROPY_PER_VALUE = -2.5  # that of a Gaussian with σ = 0.02
_WIDE_STD = 3.0
_EXPLAINED = 0.05
_TARGET_SPREAD = 0.02  # of the targets' mean; below it there is nothing to explain
_Q_EXCESS = 3.0  # times what the rewards could add up to
_EFFECTIVE_SHARE = 0.02
_ENV_SHARE = 0.6
_PATIENCE = 10_000  # steps, before the absence of something counts
_SOUND_LR = 1e-3

Findings = Iterator[Finding]


def missing_rows(run: History) -> Findings:
    if not run.rows and (saved := run.progress.get("steps")):
        seen = f"The checkpoint is at step {saved:,}, but metrics.jsonl has no whole line."
        yield Finding("problem", "no-metrics", seen, "Restore the file from a copy.")
    elif run.is_torn:
        seen = "The last line of metrics.jsonl has no line feed, as after a kill. It was not read."
        yield Finding("info" if run.rows else "problem", "torn-metrics", seen, "End it with one.")


def ended_by_error(run: History) -> Findings:
    if run.failure is None:
        return
    step, kind, message = run.failure
    seen = f"{kind} ended it at step {step:,}: {message}"
    if _has_diverged(run):
        settings = _lower_lr(run) + _scaled_obs(run)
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
            settings = _lower_lr(run) + _scaled_obs(run)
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


def kl_spike(run: History) -> Findings:
    kl = run.series("approx_kl")
    if (high := kl.values > _KL).any():
        step = int(kl.steps[kl.values.argmax()])
        settings = _lower_lr(run) + (("clip_range=0.2",) if run.option("clip_range") > 0.3 else ())
        yield Finding(
            "problem" if high.mean() > 0.5 else _unless_well(run),
            "kl-spike",
            f"approx_kl reached {number(kl.values.max())} at step {step:,}, and was above {_KL} in "
            f"{high.sum()} of {len(high)} rows. A sound update gives about 0.01. {run.course()}",
            "The policy moves too far at once:",
            settings,
            step,
        )


def q_divergence(run: History) -> Findings:
    q, rewards = run.series("value_target"), run.series("peak_reward").values
    if not len(rewards) or not len(q.values):
        return
    gamma, entropy = run.option("gamma"), np.abs(run.series("entropy").values)
    horizon = 1 / (1 - gamma) if gamma < 1 else run.series("episode_length").values.max(initial=1e3)
    bonus = run.option("ent_coef", 1.0) * entropy[:1].sum()  # later ones may have diverged too
    bound = max((rewards.max() + bonus) * horizon, np.abs(run.returns.values).max(initial=1))
    if not (high := np.abs(q.values) > _Q_EXCESS * bound).any():
        return
    settings: tuple[str, ...] = ("double=true",) if run.options.get("double") is False else ()
    if run.option("tau") / run.option("target_every", 1) > 0.02:
        settings += ("target_every=250",) if "double" in run.options else ("tau=0.005",)
    if not settings or run.option("lr") > _SOUND_LR:
        settings += _lower_lr(run)
    peak = q.values[np.abs(q.values).argmax()]
    yield Finding(
        "problem" if high[-1] else _unless_well(run),
        "q-divergence",
        f"The critic's targets left the possible range at step {q.first(high):,} and reached "
        f"{number(peak)}, but the rewards seen add up to {number(bound)} at most.",
        "The critic feeds on its own errors. Slow that down:",
        settings,
        q.first(high),
    )


def replay_collapse(run: History) -> Findings:
    effective = run.series("effective_sample_size").late()
    sizes = run.series("hot_size" if run.last("hot_size") else "size").late()
    count, size = effective.median(), sizes.median()
    if not (size >= 1_000 and count < _EFFECTIVE_SHARE * size):
        return
    name, config = run.module("storage")
    settings: tuple[str, ...] = ()
    if name == "prioritized":
        settings = (f"storage.alpha={min(config['alpha'] / 2, 0.6):.2g}",)
    elif name == "hot_cold":
        temperature = max(2 * config["temperature"], config["clip"] / 2)
        settings = f"storage.temperature={temperature:.2g}", "storage.floor=0.5"
    step = effective.first(effective.values < _EFFECTIVE_SHARE * size)
    yield Finding(
        "problem" if count < run.option("batch_size") else _unless_well(run),
        "replay-collapse",
        f"From step {step:,}, batches are as varied as if drawn from {number(count)} rows, of the "
        f"{number(size)} in memory. {run.course()}",
        "A few rows hold nearly all the priority. Sample more evenly" + (":" if settings else "."),
        settings,
        step,
    )


def entropy_collapse(run: History) -> Findings:
    entropy, leaves = run.series("entropy"), run.actions.leaves
    if run.is_well is not False or not len(entropy.values):  # a policy that has won may be sure
        return
    if limit := _entropy_limit(run):
        floor, scale = _ENTROPY_SHARE * limit, f"A uniform policy has {number(limit)}."
    elif all(leaf.kind == "Box" for leaf in leaves):
        floor = _ENTROPY_PER_VALUE * sum(leaf.size for leaf in leaves)
        scale = "That is less noise than a standard deviation of 0.02."
    else:
        return
    low = entropy.values < floor
    if not low[-1] or low[len(low) * 3 // 4 :].mean() < 0.5:
        return
    settings = _lower_lr(run) if run.option("lr") > _SOUND_LR else ()
    if "target_entropy" not in run.options:
        settings += (f"ent_coef={max(3 * run.option('ent_coef'), 0.01):.2g}",)
    elif run.options["ent_coef"] != "auto":
        settings += ("ent_coef=auto",)
    elif run.options["target_entropy"] is not None:
        settings += ("target_entropy=none",)
    if run.module("distribution")[1].get("initial_log_std", 0) < -3:
        settings += ("distribution.initial_log_std=-1",)
    yield Finding(
        "problem",
        "entropy-collapse",
        f"Entropy fell below {number(floor)} by step {entropy.first(low):,}, and is "
        f"{number(entropy.values[-1])}. {scale} {run.course()}",
        "It stopped exploring before it learned:",
        settings or _lower_lr(run),
        entropy.first(low),
    )


def entropy_too_high(run: History) -> Findings:
    std, entropy = run.series("action_std"), run.series("entropy").late()
    bonus, limit = run.option("ent_coef"), _entropy_limit(run)
    if len(std.values) and (wide := std.values > _WIDE_STD * max(std.values[0], 1))[-1]:
        step = std.first(wide)
        seen = f"action_std grew from {number(std.values[0])} to {number(std.values[-1])}"
        seen += f", passing {number(std.values[wide][0])} at step {step:,}"
        level = "problem" if _is_bounded(run) and std.values[-1] > 10 else _unless_well(run)
    elif limit and bonus >= 0.1 and run.steps >= _PATIENCE and entropy.median() > 0.98 * limit:
        step, level = int(entropy.steps[0]), _unless_well(run)
        seen = f"With ent_coef={bonus:g}, entropy is {number(entropy.median())} from step {step:,}"
        seen += f", and a uniform policy's is {number(limit)}"
    else:
        return
    calmer = "auto" if "target_entropy" in run.options else f"{min(bonus / 10, 0.01):.2g}"
    settings = (f"ent_coef={calmer}",) if bonus else _lower_lr(run)
    advice = "Its actions are mostly noise:"
    yield Finding(level, "entropy-too-high", f"{seen}. {run.course()}", advice, settings, step)


def no_reward(run: History) -> Findings:
    if not _never_rewarded(run):
        return
    takes_bonus = run.is_builtin and not {"reward", "backbone"} & run.modules.keys()
    yield Finding(
        "problem",
        "no-reward",
        f"The return was {number(run.returns.values[0])} all along, over "
        f"{run.last('episodes'):,.0f} episodes and {run.steps:,} steps.",
        "Nothing tells good actions from bad. Train for longer, shape the reward, or explore more"
        + (":" if takes_bonus else "."),
        ("reward=rnd",) if takes_bonus else (),
        run.steps,
    )


def critic_blind(run: History) -> Findings:
    explained = run.series("explained_variance").late()
    if run.steps < _PATIENCE or not explained.median() < _EXPLAINED or _never_rewarded(run):
        return
    mean, spread = (run.series(x).late().median() for x in ("value_target", "value_target_std"))
    untrained = run.option("vf_coef", 1) == 0
    if not untrained and (run.is_well is not False or not spread > _TARGET_SPREAD * abs(mean)):
        return
    settings: tuple[str, ...] = ("vf_coef=0.5",) if untrained else ()
    if not untrained and run.option("lr") > 10 * _SOUND_LR:
        settings = _lower_lr(run)
    if not settings:
        unscaled = not run.options.get("normalize_reward") and not 0.1 < abs(mean) + spread < 10
        settings = (("normalize_reward=true",) if unscaled else ()) + _scaled_obs(run)
    step = int(explained.steps[0])
    yield Finding(
        "problem" if untrained or run.steps >= 3 * _PATIENCE else "info",  # it starts slowly
        "critic-blind",
        f"From step {step:,}, explained_variance is {explained.median():.2f} at the median, for "
        f"targets of {number(mean)} that vary by {number(spread)}. {run.course()}",
        "The critic is no better than a constant, so advantages are noise"
        + (":" if settings else ". If the observation hides the state, add a planner."),
        settings,
        step,
    )


def return_collapse(run: History) -> Findings:
    if run.has_fallen:
        steps, values = run.returns
        step = int(steps[values.argmax()])
        seen = (
            f"The return rose from {number(values[0])} to {number(values.max())} at step "
            f"{step:,}, and has fallen to {number(values[-1])}."
        )
        advice = "It has unlearned the task. Take smaller steps:"
        yield Finding("problem", "return-collapse", seen, advice, _lower_lr(run), step)


def no_episode(run: History) -> Findings:
    each = run.steps // run.num_envs
    stepped = run.series("env_share").values.any() and not run.is_offline
    if stepped and not run.last("episodes", 1) and each >= _PATIENCE:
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
    if run.is_well is False and run.steps >= _PATIENCE and not run.has_fallen:
        yield Finding("info", "no-progress", "The return has not clearly risen.", step=run.steps)
    done, target = (run.progress.get(key, 0) for key in ("steps", "target_steps"))
    done = max(done, run.steps)
    if reason := run.progress.get("stop_reason"):
        yield Finding("info", "stopped-early", f"It stopped early: {reason}.", step=done)
    elif done < target and run.failure is None:
        seen = f"It is at step {done:,} of {target:,}: still going, stopped or killed."
        advice = "If it has ended, `rlkit resume` goes on."
        yield Finding("info", "unfinished", seen, advice, step=done)


RULES: tuple[Callable[[History], Findings], ...] = (
    missing_rows,
    ended_by_error,
    not_finite,
    no_updates,
    kl_spike,
    q_divergence,
    replay_collapse,
    entropy_collapse,
    entropy_too_high,
    no_reward,
    critic_blind,
    return_collapse,
    no_episode,
    env_bottleneck,
    summary,
)


def _unless_well(run: History) -> Level:
    return "info" if run.is_well else "problem"


def _has_diverged(run: History) -> bool:
    """Whether its own networks ended it. A reward module's or a scheduler's have other cures."""
    if run.failure is None or run.failure.kind != "TrainingError":
        return False
    return run.failure.message.startswith(("The gradient is", "The policy's output"))


def _never_rewarded(run: History) -> bool:
    values = run.returns.values
    long_enough = run.steps >= _PATIENCE and run.last("episodes") >= 20
    return run.is_well is False and long_enough and values.min() == values.max()


def _entropy_limit(run: History) -> float:
    """That of a uniform policy over the allowed choices, or 0 if actions are no choices."""
    leaves = run.actions.leaves
    if any(leaf.kind in ("Box", "Prose") for leaf in leaves):
        return 0.0
    if run.progress.get("masked") or run.last("entropy_limit"):
        return float(np.nan_to_num(run.series("entropy_limit").late().median()))
    return sum(math.log(count) for leaf in leaves for count in leaf.choices)


def _is_bounded(run: History) -> bool:
    return all(np.abs([leaf.low, leaf.high]).max() < 1e9 for leaf in run.actions.leaves)


def _lower_lr(run: History) -> tuple[str, ...]:
    return (f"lr={min(run.option('lr') / 3, 3e-4):.1g}",) if run.option("lr") else ()


def _scaled_obs(run: History) -> tuple[str, ...]:
    has_numbers = any(leaf.kind == "Box" and not leaf.is_image for leaf in run.obs.leaves)
    is_new = not run.options.get("normalize_obs") and not run.env.get("normalizers")
    return (
        ("normalize_obs=true",) if has_numbers and is_new and "backbone" not in run.modules else ()
    )
