"""What an env's spaces, and a stretch of random play, say about it."""

from collections.abc import Iterator

import numpy as np

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.leaf import Leaf
from rlkit.common.machine import workers_for
from rlkit.common.wording import counted
from rlkit.doctor.findings import Finding, Level, number
from rlkit.doctor.playing import Play
from rlkit.env import EnvSource
from rlkit.env.masks import MASK, MASK_NAMES

SLOW_STEP = 1e-3  # seconds, from which worker processes pay
TIME_LIMIT = "wrappers=[{name=TimeLimit, max_episode_steps=1000}]"
_IMAGE_SIDE = 36  # the least that the default CNN takes
_ENDLESS = 10_000  # steps
_ENOUGH = 100  # steps, to say that something never changes
_NORMALIZE = ("normalize_obs=true",)


def of_spaces(actions: ActionCodec) -> Iterator[Finding]:
    if keys := actions.unbounded():
        yield Finding(
            "problem",
            "action-unbounded",
            f"{', '.join(keys)} has no bounds, so SAC, TD3 and DDPG refuse it, and others explore "
            "only near [-1, 1].",
            "Give the Box the bounds that the env can use. rlkit scales and clips to them.",
        )


def of_observations(source: EnvSource, codec: Codec, play: Play) -> Iterator[Finding]:
    columns = [np.concatenate(column) for column in zip(*play.obs, strict=True)]
    steps = np.repeat(play.steps_of, [len(ages) for ages in play.ages])
    varies = [(values != values[0]).any(0) for values in columns]
    for leaf, values, moving in zip(codec.leaves, columns, varies, strict=True):
        if leaf.kind != "Box":
            continue
        yield from _bounds(leaf, values, steps)
        if _is_float_image(leaf):
            yield _float_image(leaf, values, codec.nested)
        elif leaf.dtype != np.uint8:
            yield from _scale(leaf, values, play.steps >= _ENOUGH and bool(moving.any()))
            if play.steps >= _ENOUGH and moving.any() and not moving.all():
                still = np.flatnonzero(~moving)
                seen = f"{len(still)} of the {leaf.size} values of {leaf.key} never changed"
                yield Finding("info", "obs-partly-constant", f"{seen}, the first at {still[0]}.")
    stacks = (source.frame_stack or 1) > 1 and not codec.nested and play.longest > 1
    if play.steps >= _ENOUGH and not any(moving.any() for moving in varies):
        yield Finding(
            "info" if play.longest == 1 else "problem",  # a bandit has nothing to show
            "obs-constant",
            f"The observation never changed in {steps[-1]:,} steps.",
            "Unless this is a bandit, return the state that the actions change.",
        )
    elif play.steps >= _ENOUGH and stacks and (columns[0] == columns[0][:, :1]).all():
        yield Finding(
            "problem",
            "obs-reused",
            f"The {source.frame_stack} stacked frames were equal at each of {steps[-1]:,} steps, "
            "as when the env writes every observation into one array.",
            "Return a copy from reset and step.",
        )
    for key, (dtypes, step) in play.dtypes.items():
        seen = f"At step {step:,}, {key} is {dtypes} as in its space. rlkit casts it."
        yield Finding("info", "obs-dtype", seen, "Return the space's dtype.", step=step)
    if play.reused:
        key, step = play.reused
        yield Finding(
            "info",
            "obs-reused",
            f"Step {step:,} overwrote the array that was returned as {key} before. rlkit copies "
            "it, but a wrapper that keeps frames does not.",
            "Return a copy from reset and step.",
            step=step,
        )


def of_rewards(play: Play) -> Iterator[Finding]:
    sizes = np.abs(play.rewards)
    if not sizes.any():
        if play.steps >= _ENOUGH:
            seen = f"Random actions earned no reward in {play.steps:,} steps."
            advice = "If training finds none either, add a bonus:"
            yield Finding("info", "reward-sparse", seen, advice, ("reward=rnd",))
        return
    typical, step = float(sizes[sizes > 0].mean()), int(sizes.argmax()) + 1
    if not 1e-3 <= typical <= 5:
        yield Finding(
            "info" if 1e-5 <= typical <= 500 else "problem",
            "reward-scale",
            f"Rewards other than 0 are {number(typical)} in size on average, and "
            f"{number(play.rewards[step - 1])} at step {step:,}. Critics learn best near 1.",
            "Have the agent scale them:",
            ("normalize_reward=true",),
            step,
        )


def of_episodes(play: Play, has_limit: bool) -> Iterator[Finding]:
    if not play.endings:
        if not has_limit and play.longest >= _ENDLESS / 10:
            yield Finding(
                "problem" if play.longest >= _ENDLESS else "info",
                "episode-endless",
                f"No episode ended in {play.longest:,} steps, and no time limit is declared.",
                "Returns are logged only as episodes end. Add a limit to any wrappers of yours:",
                (TIME_LIMIT,),
                play.steps,
            )
        return
    longest = max(length for length, _ in play.endings)
    at_limit = [terminated for length, terminated in play.endings if length == longest]
    alike = len(at_limit) >= max(3, len(play.endings) / 4) and play.longest == longest >= 10
    if alike and all(at_limit) and not _shows_time(play, longest):
        yield Finding(
            "problem",
            "time-limit-terminates",
            f"{len(at_limit)} of {len(play.endings)} episodes had terminated=True at exactly step "
            f"{longest:,}, and none went further. The observation does not show the time, so "
            "values drop to 0 for no reason that the critic can see.",
            "Return truncated=True and terminated=False there. If the deadline is part of the "
            "task, put the time in the observation.",
            step=longest,
        )


def of_masks(
    source: EnvSource, codec: Codec, actions: ActionCodec, play: Play
) -> Iterator[Finding]:
    if play.masked or not actions.mask_width:
        return
    places = [f"info[{key!r}]" for key in sorted(MASK_NAMES & play.info_keys)]
    places += [x.key for x in codec.leaves if x.path and x.path[-1] in {MASK, *MASK_NAMES}]
    places += ["action_masks()"] if source.has_mask_method else []
    if places:
        seen = f"{places[0]} looks like an action mask, but forbids nothing."
        advice = f"Return its flags as info['{MASK}'] from reset and step."
        yield Finding("problem", "mask-unread", seen, advice)


def of_speed(source: EnvSource, play: Play) -> Iterator[Finding]:
    seconds = float(np.median(play.seconds))
    seen = (
        f"{counted(play.steps, 'random step')}{' within the mask' if play.masked else ''} ended "
        f"{counted(len(play.endings), 'episode')}. A step takes {number(seconds * 1e3)} ms."
    )
    if seconds >= SLOW_STEP and source.maker is not None and source.make_pool is None:
        settings = "num_envs=8", f"num_workers={workers_for(8)}"
        yield Finding("info", "env-slow", seen, "Step several at once:", settings)
    else:
        yield Finding("info", "played", seen)


def of_repetition(codec: Codec, first: Play, second: Play, seed: int) -> Iterator[Finding]:
    """Compares two plays with one seed."""
    found = [(second.fault.step or 0, "a failure")] if second.fault else []
    for step, one, other in zip(first.steps_of, first.obs, second.obs, strict=False):
        if keys := [x.key for x, a, b in zip(codec.leaves, one, other, strict=True) if _off(a, b)]:
            found.append((step, keys[0]))
            break
    count = min(first.steps, second.steps)
    unequal = ~np.isclose(first.rewards[:count], second.rewards[:count], atol=0)
    if unequal.any():
        found.append((int(unequal.argmax()) + 1, "the reward"))
    if found:
        step, what = min(found)
        yield Finding(
            "problem",
            "not-deterministic",
            f"Two plays with the seed {seed} and the same actions differ in {what} at step "
            f"{step:,}, so runs cannot be repeated.",
            "Call super().reset(seed=seed), and draw only from self.np_random. If it cannot "
            "repeat, register it with nondeterministic=True.",
            step=step,
        )


def _off(one: np.ndarray, other: np.ndarray) -> bool:
    return not np.array_equal(one, other) and not np.allclose(one, other, atol=0)


def _bounds(leaf: Leaf, values: np.ndarray, steps: np.ndarray) -> Iterator[Finding]:
    outside = ((values < leaf.low) | (values > leaf.high)).reshape(len(values), -1).any(1)
    if not outside.any():
        return
    low, high = (bound.astype(np.float64).reshape(-1) for bound in (leaf.low, leaf.high))
    rows = values[outside].reshape(-1, leaf.size)
    nearer = np.maximum(np.minimum(np.abs(low), np.abs(high)), 1)
    width = np.where((high - low > 0) & (high - low < 1e30), high - low, nearer)
    with np.errstate(invalid="ignore"):  # a value that has no bounds
        excess = np.nan_to_num(np.maximum(low - rows, rows - high) / width, nan=-1)
    row, index = np.unravel_index(excess.argmax(), excess.shape)
    step = int(steps[outside][row])
    yield Finding(
        "problem" if excess.max() > 0.5 else "info",
        "obs-out-of-bounds",
        f"At step {step:,}, value {index} of {leaf.key} is {rows[row, index]:.6g}, outside "
        f"[{low[index]:.6g}, {high[index]:.6g}]. {outside.sum():,} of {len(values):,} "
        "observations are outside the space.",
        "Widen observation_space, or clip the value in the env.",
        step=step,
    )


def _scale(leaf: Leaf, values: np.ndarray, moves: bool) -> Iterator[Finding]:
    flat = values.reshape(len(values), -1).astype(np.float64)
    sizes, spread = np.sqrt(np.square(flat).mean(0)), float(flat.std(0).max())
    advice = "Networks learn best near 1. Have the agent standardise it:"
    if (size := float(sizes.max())) > 20:
        level: Level = "problem" if size > 500 else "info"
        seen = f"Value {sizes.argmax()} of {leaf.key} is typically {number(size)} in size."
        yield Finding(level, "obs-scale", seen, advice, _NORMALIZE)
    elif moves and spread < 1e-3:
        seen = f"No value of {leaf.key} has a standard deviation above {number(spread)}."
        yield Finding("info" if leaf.path else "problem", "obs-scale", seen, advice, _NORMALIZE)


def _is_float_image(leaf: Leaf) -> bool:
    if leaf.dtype == np.uint8 or not 2 <= len(leaf.shape) <= 4:
        return False
    axes = list(leaf.shape[-3:])
    if len(axes) == 3 and axes.pop(0 if axes[0] < axes[2] else 2) > 16:  # the channels
        return False
    return min(axes) >= _IMAGE_SIDE


def _float_image(leaf: Leaf, values: np.ndarray, nested: bool) -> Finding:
    low, high = float(values.min()), float(values.max())
    settings = ("encoder=mnih_cnn", *(_NORMALIZE if max(high, -low) > 20 else ()))
    return Finding(
        "problem",
        "image-not-bytes",
        f"{leaf.key}, {leaf}, looks like an image of {leaf.dtype} from {number(low)} to "
        f"{number(high)}. Only uint8 images are scaled and get a CNN by default, and a replay "
        f"of these takes {leaf.dtype.itemsize} times the memory.",
        "Return uint8 from 0 to 255" + ("." if nested else ", or else:"),
        () if nested else settings,
    )


def _shows_time(play: Play, limit: int) -> bool:
    """Whether some value of the observation marks the last step of an episode of `limit` steps."""
    ages = np.concatenate(play.ages)
    last, before = ages == limit, ages < limit
    if not last.any():
        return False
    for column in zip(*play.obs, strict=True):
        values = np.concatenate(column).reshape(len(ages), -1)
        final = values[last][0]
        beyond = (values[before] < final).all(0) | (values[before] > final).all(0)
        if (beyond & (values[last] == final).all(0)).any():
            return True
    return False
