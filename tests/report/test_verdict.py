import itertools
import subprocess
import sys

import numpy as np
import pytest

from rlkit.common.errors import ConfigError
from rlkit.evaluation import Curve, Results, Run
from rlkit.report import verdict
from rlkit.report.findings import CLAIMS
from rlkit.report.study import Study
from tests.report.support import HIGH, LOW, awkward, outcomes, table, with_curves


def test_a_clear_lead_is_better_and_the_baseline_sets_the_direction():
    results = table({"old": {"t": LOW}, "new": {"t": HIGH}})
    assert verdict(results).startswith("Final score: new is better than old.\n")
    assert "IQM difference +10.0" in verdict(results)
    assert verdict(results, "new").startswith("Final score: old is worse than new.\n")


def test_no_evidence_is_not_called_equality():
    text = verdict(table({"a": {"t": LOW}, "b": {"t": [2, 3, 4, 5, 6]}}))
    assert "no evidence that b differs from a. That does not show that they are equal." in text


def test_identical_methods_differ_in_at_most_a_twentieth_of_all_relabellings():
    """Each way to deal ten scores to two identical methods is as likely, so this is the rate."""
    scores = set(range(10))
    deals = [
        table({"a": {"t": own}, "b": {"t": scores - set(own)}})
        for own in itertools.combinations(scores, 5)
    ]
    claims = sum(outcomes(deal)["b", "final"] in CLAIMS for deal in deals)
    assert 0 < claims <= 0.05 * len(deals)


def test_three_seeds_on_one_task_are_too_few_however_far_apart():
    text = verdict(table({"a": {"t": LOW[:3]}, "b": {"t": HIGH[:3]}}))
    assert "too few seeds" in text
    assert "at least 4 seeds" in text  # 2 / C(6, 3) = 0.1, and 2 / C(8, 4) = 0.029


def test_seeds_are_not_too_few_if_a_sweep_would_pass_beside_the_other_tests():
    """Four seeds can give p = 0.029, which Holm does not double once c's test has passed."""
    rest = {"a": {"t": LOW[:4]}, "c": {"t": range(20, 30)}}
    assert outcomes(table(rest | {"b": {"t": HIGH[:4]}}))["b", "final"] == "better"
    assert outcomes(table(rest | {"b": {"t": LOW[:4]}}))["b", "final"] == "no evidence"


def test_one_seed_gives_no_claim_even_on_many_tasks():
    results = table({m: {f"t{i}": [s] for i in range(20)} for m, s in (("a", 0), ("b", 1))})
    assert outcomes(results) == {("b", "final"): "too few seeds"}
    assert "nan" not in verdict(results)


def test_a_lead_that_holds_alone_may_not_among_many_comparisons():
    pair = {"a": {"t": LOW}, "b": {"t": [4.5, 12, 13, 14, 15]}}  # p = 4 / 252
    assert outcomes(table(pair))["b", "final"] == "better"
    crowd = table(pair | {f"c{i}": {"t": LOW} for i in range(3)})
    assert outcomes(crowd)["b", "final"] == "no evidence"
    assert "An interval that leaves out zero is not enough" in verdict(crowd)


def test_ranks_alone_do_not_make_a_method_better():
    """The seven bad runs give p = 0.01, but lie in the quarter that the IQM leaves out."""
    results = table({"a": {"t": [500] * 23 + [9] * 7}, "b": {"t": [500] * 30}})
    assert outcomes(results) == {("b", "final"): "unclear"}


def test_tasks_that_disagree_are_named():
    text = verdict(table({"a": {"up": LOW, "down": HIGH}, "b": {"up": HIGH, "down": LOW}}))
    assert "The tasks disagree: b is ahead of a on some and behind on others." in text
    assert "ahead on up, and behind on down." in text


def test_a_small_split_between_tasks_is_put_down_to_chance():
    more = [2, 3, 4, 5, 6]
    text = verdict(table({"a": {"up": LOW, "down": more}, "b": {"up": more, "down": LOW}}))
    assert "may be chance" in text
    assert "disagree" not in text


def test_the_area_tells_apart_methods_whose_final_scores_saturate():
    results = Results(
        Run(method, "t", seed, 500, curve=Curve((0, 1, 2), (0, middle + seed, 500)))
        for method, middle in (("slow", 100), ("fast", 400))
        for seed in range(5)
    )
    final, area, cautions = verdict(results).split("\n\n")
    assert final.startswith("Final score: There is no evidence")
    assert area.startswith("Area under the learning curve: fast is better than slow.")
    assert "IQM difference +150" in area  # the middle point weighs a half
    assert "saturate on t" in cautions


def test_the_area_ends_at_the_median_length_and_an_early_stop_keeps_its_return():
    curves = [Curve((0, 1), (0, 8)), Curve((0, 4), (0, 8)), Curve((0, 8), (0, 8))]
    results = Results(Run("a", "t", seed, 8, curve=curve) for seed, curve in enumerate(curves))
    assert Study(results, None, None).area.values["a"]["t"].tolist() == [(4 + 3 * 8) / 4, 4, 2]
    assert "Runs differ in length on t (1 to 8 steps)" in verdict(results)


def test_equal_curves_logged_at_other_steps_tie():
    results = Results(
        Run(method, "t", seed, 0.1, curve=Curve(np.linspace(0, 1, points), [0.1] * points))
        for method, points in (("a", 7), ("b", 31))
        for seed in range(6)
    )
    assert outcomes(results)["b", "area"] == "no evidence"


def test_logging_the_same_learning_more_often_gains_no_area():
    def curve(points, seed):
        steps = np.linspace(0, 100, points)
        return Curve(steps, (1 - np.exp(-steps / 10)) * (100 + seed / 10))

    results = Results(
        Run(method, "t", seed, 100, curve=curve(points, seed))
        for method, points in (("a", 6), ("b", 101))
        for seed in range(5)
    )
    areas = Study(results, None, None).area.values
    assert areas["b"]["t"] == pytest.approx(areas["a"]["t"])
    assert "far more points than others on t (6 points)" in verdict(results)
    assert "points" not in verdict(results.select("b"))


@pytest.mark.parametrize("start", [10, 80])
def test_an_area_that_begins_late_says_so(start):
    curves = {"a": Curve((0, 100), (0, 1)), "b": Curve((start, 100), (0, 1))}
    text = verdict(Results(Run(method, "t", 0, 1, curve=own) for method, own in curves.items()))
    assert ("misses early training on t (step" in text) == (start == 80)


@pytest.mark.parametrize("tasks", ["t", "tu"])
@pytest.mark.parametrize("same", [float(np.float32(0.955)), sum([0.955] * 100) / 100 + 1e-15])
def test_one_top_score_that_was_rounded_in_two_ways_is_a_tie(tasks, same):
    def found(other):
        scores = {"a": dict.fromkeys(tasks, [0.955] * 6), "b": dict.fromkeys(tasks, [other] * 6)}
        return set(outcomes(with_curves(table(scores))).values())

    assert same != 0.955
    assert found(same) == {"no evidence"}
    assert found(0.955001) == {"better"}


@pytest.mark.parametrize("loser", ["a", "b"])
def test_failed_runs_that_could_overturn_a_lead_make_it_provisional(loser):
    scores = {"a": {"t": LOW}, "b": {"t": HIGH}}
    scores[loser] = {"t": [*scores[loser]["t"], None, None]}
    text = verdict(table(scores))
    assert "b is ahead of a, but runs are missing" in text
    assert f"2 of 12 runs failed: 2 of {loser}." in text
    assert "better than" not in text


def test_a_lead_that_survives_its_failed_runs_says_so():
    text = verdict(table({"a": {"t": range(12)}, "b": {"t": [*range(20, 31), None]}}))
    assert "b is better than a." in text
    assert "even if every missing run goes against it" in text


def test_a_task_on_which_every_run_failed_counts_against_the_method():
    results = table({"a": {"t": LOW, "u": LOW}, "b": {"t": HIGH, "u": [None] * 5}})
    assert outcomes(results) == {("b", "final"): "provisional"}


def test_a_method_that_lacks_a_task_is_compared_on_the_rest_and_left_out_of_aggregates():
    both = {"t": LOW, "u": LOW}
    results = table({"a": both, "b": both, "c": {"t": HIGH}})
    assert list(Study(results, None, None).final.aggregates) == ["a", "b"]
    for words in ("c is better than a", "c, on t only", "lacking for c on u", "out the method c"):
        assert words in verdict(results)


def test_a_reference_whose_high_is_low_turns_the_order():
    results = table({"a": {"t": LOW}, "b": {"t": HIGH}})
    assert outcomes(results, reference={"t": (20, 0)}) == {("b", "final"): "worse"}


def test_thirty_methods_on_57_tasks_get_a_short_verdict():
    tasks = [f"t{i}" for i in range(57)]
    text = verdict(table({f"m{i}": dict.fromkeys(tasks, (0,)) for i in range(30)}))
    assert "m9 and 20 more" in text
    assert len(text) < 600


@pytest.mark.parametrize(
    ("scores", "words"),
    [
        ({"a": {"t": LOW}}, "a is the only method, so nothing is compared. Its IQM is 3.00"),
        ({"a": {"t": [None]}, "b": {"t": [None]}}, "No run finished"),
        ({"a": {"t": [None]}, "b": {"t": LOW}}, "The baseline, a, has no finished run"),
        ({"a": {"t": LOW}, "b": {"u": LOW}}, "b cannot be compared with a"),
    ],
)
def test_with_nothing_to_compare_it_says_why(scores, words):
    assert words in verdict(with_curves(table(scores)))


def test_a_name_cannot_steer_the_terminal():
    text = verdict(awkward())
    assert "\x1b" not in text
    assert r"\x1b[2J\n" in text


@pytest.mark.parametrize(
    ("results", "baseline", "words"),
    [
        (table({"ppo": {"t": LOW}}), "PPO", "Did you mean 'ppo'"),
        (Results([]), None, "no runs"),
        ("results.jsonl", None, "rlkit.evaluation.read"),
    ],
)
def test_bad_input_is_refused(results, baseline, words):
    with pytest.raises(ConfigError, match=words):
        verdict(results, baseline)


def test_a_verdict_needs_no_extra_and_a_report_names_its_own(tmp_path):
    script = """
import sys
sys.modules.update(matplotlib=None, jinja2=None, torch=None)
from rlkit.evaluation import Results, Run
from rlkit.report import verdict, write_report
results = Results([Run("a", "t", 0, 1.0)])
print(verdict(results))
write_report(results, sys.argv[1])
"""
    command = [sys.executable, "-c", script, tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "only method" in done.stdout
    assert "[report] extra" in done.stderr
    assert not (tmp_path / "out").exists()


def test_differences_on_the_results_own_scale_say_so():
    results = table({"a": dict.fromkeys("tu", [499] * 5), "b": dict.fromkeys("tu", [500] * 5)})
    assert "IQM difference +1.000" in verdict(results)
    assert "scaled by its own range" in verdict(results)
    fixed = verdict(results, reference=dict.fromkeys("tu", (0, 1e5)))
    assert "own range" not in fixed
    assert "IQM difference +0.00001" in fixed


@pytest.mark.parametrize("copies", [True, False])
def test_a_finding_that_rests_on_copies_of_one_run_says_so(copies):
    results = Results(
        Run(method, "t", seed, top, curve=Curve(range(6), np.linspace(seed * (not copies), top, 6)))
        for method, top in (("a", 10), ("b", 20))
        for seed in range(5)
    )
    assert ("runs of a and b have the very same curve" in verdict(results)) == copies


@pytest.mark.parametrize("turn", [0, 1])
def test_a_finding_that_rests_on_one_policy_for_many_tasks_says_so(turn):
    scores = {
        method: {f"t{i}": np.roll(own, i * turn).tolist() for i in range(5)}
        for method, own in (("a", LOW), ("b", HIGH))
    }
    assert ("same seeds of a and b do well" in verdict(table(scores))) == (turn == 0)


def test_a_caution_among_the_notes_is_repeated():
    runs = table({"old": {"t": LOW}, "new": {"t": HIGH}})
    text = verdict(Results(runs, notes=["Caution: Budgets differ.", "Plain."]))
    assert ("- Budgets differ." in text, "Plain" in text) == (True, False)
