import itertools

import numpy as np
import pytest
from scipy import stats

from rlkit.report.permutation import RankTest, concordance, holm, least_p


def lead(x, y):
    return np.sign(np.subtract.outer(x, y)).mean()


def relabelled(x, y):
    both = np.concatenate([x, y])
    picks = map(list, itertools.combinations(range(len(both)), len(x)))
    return [lead(both[pick], np.delete(both, pick)) for pick in picks]


@pytest.mark.parametrize(("n", "m", "error"), [(3, 3, 0), (5, 8, 0), (20, 20, 0), (60, 70, 0.015)])
def test_one_task_gives_the_p_of_mann_and_whitney(n, m, error):
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.3, size=n), rng.normal(size=m)
    expected = stats.mannwhitneyu(x, y, method="exact").pvalue
    assert RankTest([(x, y)]).overall() == pytest.approx(expected, abs=error + 1e-12)


def test_tasks_with_ties_and_unequal_runs_give_the_p_of_trying_every_relabelling():
    scores = [([3, 5, 5], [1, 3, 2]), ([2, 2], [2, 3, 4, 4]), ([9, 7, 8], [7, 1])]
    pairs = [(np.array(x, float), np.array(y, float)) for x, y in scores]
    seen = np.array([lead(*pair) for pair in pairs])
    every = np.array(list(itertools.product(*(relabelled(*pair) for pair in pairs))))
    test = RankTest(pairs)
    assert test.overall() == pytest.approx(np.mean(abs(every.sum(1)) >= abs(seen.sum()) - 1e-9))
    halves = [
        np.mean((side(every, 0) ** 2).sum(1) >= (side(seen, 0) ** 2).sum() - 1e-9)
        for side in (np.maximum, np.minimum)
    ]
    assert test.crossing() == pytest.approx(max(halves), abs=0.01)  # squares are rounded


def test_a_clean_sweep_has_the_least_p():
    sweep = (np.arange(3.0) + 9, np.arange(3.0))
    assert RankTest([sweep] * 2).overall() == pytest.approx(2 / 20**2)
    assert least_p([(3, 3)] * 2) == pytest.approx(2 / 20**2)


def test_holm_multiplies_by_the_tests_left_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.9, 0.03]) == pytest.approx([0.09, 0.04, 0.9, 0.09])


def test_concordance_gives_the_p_of_friedman():
    scores = np.random.default_rng(0).normal(size=(30, 6)) + np.linspace(0, 0.5, 6)
    expected = stats.friedmanchisquare(*scores.T).pvalue
    assert concordance(scores) == pytest.approx(expected, abs=0.05)  # three standard errors
