import pytest

from rlkit.common.errors import ConfigError
from rlkit.evaluation import Curve, Results, Run, normalize


def results(*scores, task="Pong"):
    return Results(Run("a", task, seed, score) for seed, score in enumerate(scores))


def scores(found):
    return [run.score for run in found]


def test_a_reference_scales_scores_and_curves_and_keeps_failures():
    runs = [
        Run("a", "Pong", 1, 30.0, curve=Curve([0, 9], [-30, 0])),
        Run("a", "Pong", 2, None, "failed"),
    ]
    found = normalize(Results(runs, "title", ["note"]), {"pong": (-20, 20), "other": (0, 1)})
    assert scores(found) == [1.25, None]
    assert found.runs[0].curve == Curve([0, 9], [-0.25, 0.5])
    assert (found.title, found.notes[0]) == ("title", "note")


def test_a_reference_whose_high_is_lower_makes_low_scores_better_and_says_so():
    found = normalize(results(2, 8), {"Pong": (10, 0)})
    assert scores(found) == [0.8, 0.2]
    assert "lower raw score" in found.notes[-1]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"Pongo": (0, 1)}, "no task 'Pong'.*'Pongo'"),
        ({}, "no task 'Pong'"),
        ({"Pong": (3, 3)}, "same low and high"),
        ({"Pong": (0, float("nan"))}, "finite"),
        ({"Pong": 3}, r"must be \(low, high\)"),
        ("reference.csv", "read_reference"),
    ],
)
def test_a_reference_that_gives_no_scale_is_refused(reference, message):
    with pytest.raises(ConfigError, match=message):
        normalize(results(1, 2), reference)


def test_without_a_reference_each_task_has_its_own_range():
    found = normalize(Results([*results(1, 2, 5), *results(-100, 0, task="Other")]))
    assert scores(found) == [0, 0.25, 1, 0, 1]
    assert "range in these results" in found.notes[0]


def test_curves_keep_a_small_gap_between_final_scores_small():
    runs = [Run("a", "t", end, end, curve=Curve([0, 1], [0, end])) for end in (495, 500)]
    diverged = Run("a", "t", 3, None, "failed", Curve([0, 1], [0, -1e9]))
    assert scores(normalize(Results([*runs, diverged]))) == [0.99, 1, None]


def test_a_task_on_which_all_tie_counts_as_the_middle():
    found = normalize(Results([*results(7, 7), Run("a", "lost", 1, None, "failed")]))
    assert scores(found) == [0.5, 0.5, None]
    assert "scored the same on Pong" in found.notes[-1]
