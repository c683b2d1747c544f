"""V-trace, held to the sum that defines it in Espeholt et al. 2018."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit import RlkitError
from rlkit.kernels.returns import gae, vtrace

pytestmark = pytest.mark.usefixtures("backend")
fractions = st.sampled_from([0, 0.5, 0.99, 1])
clips = st.sampled_from([0.5, 1, 2, np.inf])


@st.composite
def rollouts(draw):
    """Interleaved environments with terminations and truncations, and log-ratios."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    size, envs = draw(st.integers(0, 40)), draw(st.integers(1, 4))
    terminated, truncated = rng.random((2, size)) < 0.1
    successor = np.arange(size) + envs
    successor[terminated | truncated | (successor >= size)] = -1
    reward, value, last_value, log_ratio = rng.standard_normal((4, size), np.float32)
    next_value = np.where(successor >= 0, value[successor], last_value)
    return reward, value, next_value, terminated, successor, log_ratio


@given(rollouts(), fractions, fractions, clips, clips)
def test_targets_are_the_papers_sum_and_advantages_bootstrap_from_them(
    rollout, gamma, lam, rho_clip, c_clip
):
    reward, value, next_value, terminated, successor, log_ratio = rollout
    ratio, discount = np.exp(log_ratio.astype(float)), gamma * ~terminated
    delta = np.minimum(rho_clip, ratio) * (reward + discount * next_value.astype(float) - value)
    c, v = lam * np.minimum(c_clip, ratio), value.astype(float)
    for s in range(len(v)):  # v_s = V(x_s) + Σ_t γ^(t−s) (c_s ⋯ c_t−1) δ_t V
        rows = [s]
        while successor[rows[-1]] >= 0:
            rows.append(successor[rows[-1]])
        v[s] += sum(gamma**k * c[rows[:k]].prod() * delta[t] for k, t in enumerate(rows))
    ahead = np.where(successor >= 0, lam * v[successor] + (1 - lam) * next_value, next_value)
    advantage, target = vtrace(*rollout, gamma, lam, rho_clip, c_clip)
    np.testing.assert_allclose(target, v, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(advantage, reward + discount * ahead - value, rtol=1e-6, atol=1e-6)
    assert advantage.dtype == target.dtype == np.float32


@given(rollouts(), fractions, fractions)
def test_on_policy_it_is_gae(rollout, gamma, lam):
    *steps, log_ratio = rollout
    advantage, target = vtrace(*steps, 0 * log_ratio, gamma, lam)
    assert advantage.tolist() == gae(*steps, gamma, lam).tolist()
    np.testing.assert_allclose(target, advantage + steps[1], atol=1e-5)


@pytest.mark.parametrize(("terminated", "at_cut"), [(False, 0), (True, -1)])
def test_advantages_stop_at_an_episode_boundary(terminated, at_cut):
    # Two episodes of two steps, worth 1 and 100. A leak would give 99 at the cut.
    value, ends = np.array([1, 1, 100, 100]), np.array([False, terminated, False, False])
    halves = np.log(np.full(4, 0.5))
    advantage, target = vtrace(0 * value, value, value, ends, [1, -1, 3, -1], halves, 1, 1)
    assert advantage.tolist() == pytest.approx([at_cut / 2, at_cut, 0, 0])
    assert target.tolist() == pytest.approx([1 + at_cut / 4, 1 + at_cut / 2, 100, 100])


def test_a_huge_ratio_is_clipped_and_a_zero_one_cuts_the_trace():
    zeros, log_ratio = np.zeros(3), [1e4, -np.inf, np.inf]
    advantage, target = vtrace([1, 2, 4], zeros, zeros, zeros > 0, [1, 2, -1], log_ratio, 1, 1)
    assert (advantage.tolist(), target.tolist()) == ([1, 6, 4], [1, 0, 4])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_ratio": [0, np.nan]}, r"log_ratio\[1\] is nan"),
        ({"log_ratio": [0]}, r"'log_ratio': \(1,\)"),
        ({"successor": [0, -1]}, r"successor\[0\] is 0"),
        ({"successor": [2, -1]}, r"successor\[0\] is 2"),
        ({"gamma": 1.1}, "gamma is 1.1"),
        ({"rho_clip": np.nan}, "rho_clip is nan"),
    ],
)
def test_bad_input_is_named(change, message):
    names = "reward", "value", "next_value", "terminated", "log_ratio"
    given = dict.fromkeys(names, np.zeros(2)) | {"successor": [1, -1], "gamma": 1, "lam": 1}
    with pytest.raises(RlkitError, match=message):
        vtrace(**given | change)
