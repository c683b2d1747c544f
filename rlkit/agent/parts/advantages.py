"""Advantages and value targets for one update of an on-policy agent."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from rlkit.agent.parts.rehearsal import Lesson
from rlkit.agent.parts.sequences import Steps
from rlkit.common.network import to_tensor
from rlkit.kernels.returns import gae, vtrace

if TYPE_CHECKING:
    from rlkit.agent.on_policy import OnPolicyAgent

_VALUES_AT_ONCE = 2**22  # observation values in one pass of the critic, which bounds its memory


class Targets(NamedTuple):
    """Columns with a row for each step, which reach `update` in a `Minibatch`."""

    log_prob: np.ndarray  # of each action, under the policy as it is now
    advantage: np.ndarray
    returns: np.ndarray
    policy_weight: np.ndarray | None
    reference_log_prob: np.ndarray | None = None


@torch.no_grad()
def find_targets(
    agent: "OnPolicyAgent",
    lesson: Lesson,
    steps: Steps,
    successor: np.ndarray,
    recent: range,
    moved: bool,
) -> Targets:
    """GAE if the present policy π chose every row. Otherwise V-trace, for the policy μ that did.

    Such a row's policy gradient is weighted by min(1, π/μ) if its version is in `recent`, and by 0
    if not. The algorithm's own ratio then starts at 1, whatever the row's age. `moved` says that
    π has learned since its version was given.
    """
    rows, options, actor = lesson.rows, agent.options, agent.actor
    lag = recent[-1] - rows.extras["version"]
    inexact = agent.backbone is not None and not agent.backbone.exact
    all_stale = moved or inexact or lesson.weight is not None
    off_policy = all_stale or lag.any()
    # What was found while acting holds for the rows that these same weights chose.
    stale = np.arange(len(rows)) if all_stale else np.flatnonzero(lag)
    count = -(-sum(leaf.size for leaf in rows.obs) // _VALUES_AT_ONCE)
    behaviour, log_prob = rows.extras["log_prob"], rows.extras["log_prob"].copy()
    has_values = "value" in rows.extras
    value = rows.extras["value"].copy() if has_values else np.zeros(len(rows), np.float32)
    for chosen, obs in steps.covering(stale, count) if has_values else steps.pieces(count):
        value[chosen] = agent.estimate_value(obs, None).cpu().numpy()
    for chosen, obs in steps.covering(stale, count):
        taken: list[Any] = [rows.extras["sample"], rows.mask]
        taken = [x if x is None else to_tensor(x[chosen], agent.device) for x in taken]
        params = actor.params(obs, actor.features(obs))
        log_prob[chosen] = agent.distribution.score(params, *taken)[0].cpu().numpy()
    next_value, cut = value[successor], np.flatnonzero((successor < 0) & ~rows.terminated)
    for chosen in np.array_split(cut, min(count, len(cut))) if len(cut) else ():
        next_value[chosen] = agent.estimate_value(steps.after(chosen), None).cpu().numpy()

    reward = rows.reward
    if agent._reward_scale:
        reward = reward / np.float32(agent._reward_scale.spread)
    columns = reward, value, next_value, rows.terminated, successor
    if not off_policy:
        advantage = gae(*columns, options.gamma, options.gae_lambda)
        returns, policy_weight = advantage + value, None
    else:
        log_ratio = log_prob - behaviour
        advantage, returns = vtrace(*columns, log_ratio, options.gamma, options.gae_lambda)
        truncated, within = np.exp(np.minimum(log_ratio, 0)), np.abs(lag) < len(recent)
        policy_weight = truncated * (
            within if lesson.policy_weight is None else lesson.policy_weight * within
        )
        learned = ~lesson.lead_in
        agent.record(
            policy_lag=float(lag[learned].mean()),
            past_lag_share=float(1 - within[learned].mean()),
            importance_ratio=float(truncated[learned].mean()),
        )
    learned = ~lesson.lead_in
    spread = float(returns[learned].var(dtype=np.float64))
    mean = float(returns.sum(dtype=np.float64, where=learned) / np.count_nonzero(learned))
    agent.record(value_target=mean, value_target_std=spread**0.5)
    if spread:
        unexplained = float((returns - value)[learned].var(dtype=np.float64))
        agent.record(explained_variance=1 - unexplained / spread)
    return Targets(log_prob, advantage, returns, policy_weight)
