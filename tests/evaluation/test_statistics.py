import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import stats

from rlkit.common.errors import ConfigError
from rlkit.evaluation import Comparison, Curve, FewRunsWarning, Performance, sample_efficiency

pytestmark = pytest.mark.filterwarnings("ignore::rlkit.evaluation.FewRunsWarning")
STATISTICS = {  # of arrays (..., tasks, runs)
    "mean": lambda x: x.mean((-2, -1)),
    "median": lambda x: np.median(x.mean(-1), axis=-1),
    "iqm": lambda x: stats.trim_mean(x.reshape(*x.shape[:-2], -1), 0.25, axis=-1),
    "optimality_gap": lambda x: 1 - np.minimum(x, 1).mean((-2, -1)),
}


def table(runs, tasks, seed=0):
    return np.random.default_rng(seed).lognormal(0, 0.5, (runs, tasks)) * np.linspace(0.4, 2, tasks)


def improvement(x, y):
    wins = stats.mannwhitneyu(x, y, axis=-1, method="asymptotic").statistic
    return wins.mean(-1) / (x.shape[-1] * y.shape[-1])


def scipy_interval(formula, *tables, confidence=0.95):
    tasks = tables[0].shape[1]

    def statistic(*samples, axis):
        groups = (samples[i : i + tasks] for i in range(0, len(samples), tasks))
        return formula(*(np.stack(group, axis=-2) for group in groups))

    samples = [column for scores in tables for column in scores.T]
    options = {"n_resamples": 20_000, "method": "percentile", "confidence_level": confidence}
    return stats.bootstrap(samples, statistic, rng=1, **options).confidence_interval


def assert_same_interval(ours, theirs):
    # Two sets of 20,000 resamples differ by about 0.7% of the width.
    assert (ours.low, ours.high) == pytest.approx(theirs, abs=0.03 * (theirs.high - theirs.low))


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (5, 2), (7, 3), (1, 5), (10, 26)])
def test_values_are_scipys(name, shape):
    scores = table(*shape)
    found = getattr(Performance(scores, resamples=10), name)()
    assert found.value == pytest.approx(STATISTICS[name](scores.T), abs=1e-12)


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("confidence", [0.95, 0.7])
def test_intervals_are_scipys_stratified_by_task(name, confidence):
    scores = table(8, 5)
    found = getattr(Performance(scores, resamples=20_000, confidence=confidence), name)()
    assert_same_interval(found, scipy_interval(STATISTICS[name], scores, confidence=confidence))


def test_the_chance_of_improvement_is_mann_whitneys_with_ties_and_unequal_runs():
    x, y = table(8, 5).round(1), table(6, 5, seed=1).round(1)
    found = Comparison(x, y, resamples=20_000).probability_of_improvement()
    assert found.value == pytest.approx(improvement(x.T, y.T))
    assert_same_interval(found, scipy_interval(improvement, x, y))


@pytest.mark.parametrize("name", STATISTICS)
def test_a_difference_resamples_both_methods_apart(name):
    x, y, formula = table(8, 4), table(6, 4, seed=1), STATISTICS[name]
    found = Comparison(x, y, resamples=20_000).difference(name)
    assert found.value == pytest.approx(formula(x.T) - formula(y.T))
    assert_same_interval(found, scipy_interval(lambda a, b: formula(a) - formula(b), x, y))


def test_a_profile_counts_runs_strictly_above_with_binomial_ends():
    band = Performance(np.arange(20.0)[:, None]).profile([-1, 9, 19])
    assert band.value == pytest.approx([1, 0.5, 0])
    low, high = stats.binom(20, 0.5).ppf([0.025, 0.975]) / 20
    assert band.low == pytest.approx([1, low, 0])
    assert band.high == pytest.approx([1, high, 0])


def test_a_long_profile_agrees_with_its_points_in_bounded_memory():
    performance, thresholds = Performance(table(5, 2)), np.linspace(0, 3, 400)
    tracemalloc.start()
    band = performance.profile(thresholds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 400 * 8
    assert band.low[200] == pytest.approx(performance.profile(thresholds[200]).low[0])


@pytest.mark.parametrize("name", STATISTICS)
def test_a_task_with_fewer_runs_weighs_as_much(name):
    ragged = {"hard": [0.0, 0.3], "easy": [0.5, 0.6, 0.7, 0.9, 1.1, 1.4]}
    repeated = np.array([np.repeat(ragged["hard"], 3), ragged["easy"]])
    found = getattr(Performance(ragged, resamples=10), name)()
    assert found.value == pytest.approx(STATISTICS[name](repeated))


def test_the_gap_is_to_the_target_given():
    assert Performance([[1], [3], [8]]).optimality_gap(target=5).value == pytest.approx(2)


def test_tasks_are_matched_by_name():
    x, y = {"a": [1, 2], "b": [11, 12]}, {"b": [9, 10], "a": [-1, 0]}
    assert Comparison(x, y).probability_of_improvement() == (1, 1, 1)


def test_rounding_never_turns_a_tie_into_a_win():
    x, y = ({"a": [0.1] * runs, "b": [0.7] * runs, "c": [1 / 3] * runs} for runs in (7, 5))
    assert Comparison(x, y, resamples=100).difference("mean") == (0, 0, 0)
    assert Comparison(x, y, resamples=100).probability_of_improvement() == (0.5, 0.5, 0.5)


def test_the_seed_alone_decides_an_interval():
    scores, state = table(6, 3), np.random.get_state()[1].copy()
    used = Performance(scores, resamples=500)
    used.mean()
    assert used.iqm() == Performance(scores[::-1], resamples=500).iqm()
    assert used.iqm() != Performance(scores, resamples=500, seed=1).iqm()
    assert (np.random.get_state()[1] == state).all()


def test_too_few_runs_are_warned_of_at_the_callers_line():
    with pytest.warns(FewRunsWarning, match="only 4 runs of b") as caught:
        Performance({"a": range(9), "b": range(4)})
    assert caught[0].filename == __file__
    with pytest.warns(FewRunsWarning, match="only 2 runs"):
        Comparison(table(9, 2), table(2, 2))
    with warnings.catch_warnings(action="error"):
        Performance(table(5, 2))


def test_one_run_of_a_task_gives_no_interval():
    with pytest.warns(FewRunsWarning, match="only 1 run of b.*no interval"):
        lone = Performance({"a": [1, 2, 3], "b": [4]})
    versus = Comparison(table(5, 2), table(1, 2))
    for found in (lone.iqm(), lone.profile([2]), versus.probability_of_improvement()):
        assert np.isfinite(found.value).all()
        assert np.isnan([found.low, found.high]).all()
    assert str(lone.mean()) == "3 [no interval]"


def test_sample_efficiency_is_the_statistic_at_each_shared_step():
    slopes = table(6, 2)
    curves = {
        "a": [Curve([0, 40, 100], [0, 40 * slope, 100 * slope]) for slope in slopes[:, 0]],
        "b": [Curve([10, 200], [10 * slope, 200 * slope]) for slope in slopes[:, 1]],
    }
    band, unit = sample_efficiency(curves), Performance(slopes, resamples=2000).iqm()
    assert band.x.tolist() == [10, 40, 100]
    assert np.array(band[1:]) == pytest.approx(np.outer(unit, band.x))
    at_25 = sample_efficiency(curves, steps=[25], statistic="mean")
    assert at_25.value == pytest.approx([25 * slopes.mean()])


LINE = Curve([0, 10], [0, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Performance([[1, 2], [np.nan, 3]]), r"scores\[1, 0\] is nan"),
        (lambda: Performance({"a": [1, np.inf]}), r"scores\['a'\]\[1\] is inf"),
        (lambda: Performance([[1, None]]), r"scores\[0, 1\] is nan"),
        (lambda: Performance(np.ma.masked_equal([[1, 2]], 2)), r"scores\[0, 1\] is nan"),
        (lambda: Performance([1, 2, 3]), r"shape \(3,\).*runs of one task"),
        (lambda: Performance(np.ones((2, 2, 2))), r"shape \(2, 2, 2\)"),
        (lambda: Performance([[1, 2], [3]]), "rows of one length"),
        (lambda: Performance([["1", "2"]]), "must be numbers"),
        (lambda: Performance(np.ones((0, 3))), "empty"),
        (lambda: Performance({}), "no task"),
        (lambda: Performance({"a": [1], "b": []}), r"scores\['b'\] is empty"),
        (lambda: Performance({"a": [[1, 2]]}), "one score a run"),
        (lambda: Performance([[1]], confidence=95), "as 0.95 does"),
        (lambda: Performance([[1]], resamples=0), "resamples must be"),
        (lambda: Performance([[1]], seed=-1), "seed must be"),
        (lambda: Performance([[1]]).profile([]), "thresholds is empty"),
        (lambda: Performance([[1]]).optimality_gap(np.nan), "target must be"),
        (lambda: Comparison([[1, 2]], [[1]]), "x has 2 tasks .* y has 1"),
        (lambda: Comparison({"a": [1]}, {"a": [1], "b": [1]}), "x has no runs of 'b'"),
        (lambda: Comparison({"a": [1]}, [[1]]), "Only one of x and y names"),
        (lambda: Comparison([[1]], [[1]]).difference("mode"), "'iqm' or 'mean'"),
        (lambda: sample_efficiency({}), "must map tasks"),
        (lambda: sample_efficiency({"a": [LINE, None]}), "a Curve for each run"),
        (lambda: sample_efficiency({"a": [LINE]}, steps=[11]), "only 0 to 10"),
        (lambda: sample_efficiency({"a": [LINE, Curve([20], [1])]}), "share no steps"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ConfigError, match=message):
        call()


def test_importing_it_loads_nothing_heavy():
    heavy = "{'torch', 'scipy', 'tensorboard'}"
    code = f"import sys, rlkit.evaluation; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
