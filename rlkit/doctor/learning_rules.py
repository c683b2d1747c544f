"""The faults of learning that a run's metrics can show.

Most signs also occur in sound runs, so they are problems only while the return says so too.
"""

import math
from collections.abc import Iterator

import numpy as np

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
PATIENCE = 10_000  # steps, before the absence of something counts
_SOUND_LR = 1e-3

Findings = Iterator[Finding]


def kl_spike(run: History) -> Findings:
    kl = run.series("approx_kl")
    if (high := kl.values > _KL).any():
        step = int(kl.steps[kl.values.argmax()])
        settings = lower_lr(run) + (("clip_range=0.2",) if run.option("clip_range") > 0.3 else ())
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
        settings += lower_lr(run)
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
    settings = lower_lr(run) if run.option("lr") > _SOUND_LR else ()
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
        settings or lower_lr(run),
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
    elif limit and bonus >= 0.1 and run.steps >= PATIENCE and entropy.median() > 0.98 * limit:
        step, level = int(entropy.steps[0]), _unless_well(run)
        seen = f"With ent_coef={bonus:g}, entropy is {number(entropy.median())} from step {step:,}"
        seen += f", and a uniform policy's is {number(limit)}"
    else:
        return
    calmer = "auto" if "target_entropy" in run.options else f"{min(bonus / 10, 0.01):.2g}"
    settings = (f"ent_coef={calmer}",) if bonus else lower_lr(run)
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
    if run.steps < PATIENCE or not explained.median() < _EXPLAINED or _never_rewarded(run):
        return
    mean, spread = (run.series(x).late().median() for x in ("value_target", "value_target_std"))
    untrained = run.option("vf_coef", 1) == 0
    if not untrained and (run.is_well is not False or not spread > _TARGET_SPREAD * abs(mean)):
        return
    settings: tuple[str, ...] = ("vf_coef=0.5",) if untrained else ()
    if not untrained and run.option("lr") > 10 * _SOUND_LR:
        settings = lower_lr(run)
    if not settings:
        unscaled = not run.options.get("normalize_reward") and not 0.1 < abs(mean) + spread < 10
        settings = (("normalize_reward=true",) if unscaled else ()) + scaled_obs(run)
    step = int(explained.steps[0])
    yield Finding(
        "problem" if untrained or run.steps >= 3 * PATIENCE else "info",  # it starts slowly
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
        yield Finding("problem", "return-collapse", seen, advice, lower_lr(run), step)


def _unless_well(run: History) -> Level:
    return "info" if run.is_well else "problem"


def _never_rewarded(run: History) -> bool:
    values = run.returns.values
    long_enough = run.steps >= PATIENCE and run.last("episodes") >= 20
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


def lower_lr(run: History) -> tuple[str, ...]:
    return (f"lr={min(run.option('lr') / 3, 3e-4):.1g}",) if run.option("lr") else ()


def scaled_obs(run: History) -> tuple[str, ...]:
    has_numbers = any(leaf.kind == "Box" and not leaf.is_image for leaf in run.obs.leaves)
    is_new = not run.options.get("normalize_obs") and not run.env.get("normalizers")
    return (
        ("normalize_obs=true",) if has_numbers and is_new and "backbone" not in run.modules else ()
    )
