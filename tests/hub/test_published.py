"""What ships in hub/published, and the functions that load it."""

import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from rlkit import RlkitError, RlkitWarning, hub
from rlkit.common.bundled import bundled
from rlkit.evaluation import Curve, Performance, Results, Run, write_results
from rlkit.hub.results import read_set
from rlkit.xploit.storage import Replay
from tests.hub.support import contents

ROOT = Path(__file__).parents[2]
each_model = pytest.mark.parametrize("model", hub.models(), ids=lambda model: model.address)


@each_model
def test_a_model_plays_at_its_listed_score_and_an_untrained_one_does_not(model):
    """Rounding on another CPU can at worst make the episodes a new sample of the same policy."""
    listed, how = model.run.score, model.run.details
    tolerance = 4 * how["spread"] * math.sqrt(2 / how["episodes"]) + 0.02 * abs(listed)
    play = {"seed": how["eval_seed"], "deterministic": how["deterministic"]}
    with hub.load_model(model.run.method, model.run.task) as agent:
        assert agent.steps == how["steps"]
        assert agent.eval(how["episodes"], **play).mean_return == pytest.approx(
            listed, abs=tolerance
        )
        assert not (isinstance(agent.storage, Replay) and len(agent.storage))
        assert agent.reset().eval(4, **play).mean_return < listed - 3 * tolerance


@each_model
def test_a_model_is_the_last_policy_of_seed_1_of_the_published_runs(model):
    mine = model.run
    first = hub.load_curves(agent=mine.method, env=mine.task).runs[0]
    assert mine.seed == first.seed == 1
    assert mine.score == pytest.approx(first.score, abs=1e-3)
    assert mine.curve.returns == pytest.approx(first.curve.returns, abs=1e-3)
    assert mine.details["steps"] == mine.curve.steps[-1] == hub.recipe(mine.method, mine.task).steps
    assert all(mine.details[key] == first.details[key] for key in ("command", "commit", "version"))
    assert model.evaluation in (model.folder / "README.md").read_text("utf-8")
    row = f"| `{model.address}` | {mine.details['steps']:,} | {mine.score:.3f} ± "
    assert row in (bundled("docs") / "hub.md").read_text("utf-8")


def test_every_pair_with_curves_has_a_model():
    pairs = {f"hub:{run.method}/{run.task}" for run in hub.load_curves()}
    assert pairs == {model.address for model in hub.models()} >= {"hub:ppo/CartPole-v1"}


def test_every_run_has_its_command_and_version():
    runs = [run for name in hub.result_sets() for run in read_set(name)]
    assert runs
    assert [run for run in runs if not all(map(run.details.get, ("command", "version")))] == []
    for run in [*read_set("recipes"), *read_set("recipes-final")]:
        assert re.fullmatch("[0-9a-f]{12}", run.details["commit"])
        assert re.search(f"{run.method}.{run.task} --seeds? {run.seed} ", run.details["command"])


def test_the_final_scores_are_those_that_the_benchmark_measured():
    rows = map(json.loads, (ROOT / "hub/results/scores.jsonl").read_text().splitlines())
    ours = {(r["agent"], r["env"], r["seed"]): r["return"] for r in rows if r["library"] == "rlkit"}
    assert {(r.method, r.task, r.seed): r.score for r in read_set("recipes-final")} == ours
    scores = hub.load_scores(agent="SAC")
    assert list(scores) == ["MountainCarContinuous-v0", "Pendulum-v1"]
    expected = np.mean([score for (agent, *_), score in ours.items() if agent == "sac"])
    assert Performance(scores, resamples=100).mean().value == pytest.approx(expected)


def test_the_folder_is_small_and_names_no_machine():
    files = {name: data for name, data in contents(bundled("published")).items() if data}
    assert sum(map(len, files.values())) < 6_000_000
    local = re.compile(rb"""["\s=]/(home|root|tmp|work|Users|var|mnt|opt)/""")
    assert [name for name, data in files.items() if local.search(data)] == []


@pytest.mark.filterwarnings("ignore:lr's schedule reaches 0")
def test_using_a_model_writes_nothing(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    before = contents(bundled("published")), contents(run)
    for source in ("hub:dqn/CartPole-v1", run):
        with hub.load_model(source) as agent:
            agent.train(8)
            assert agent.run_dir is None
    assert (contents(bundled("published")), contents(run)) == before
    assert not contents(tmp_path)


def test_results_and_listings_import_no_torch():
    code = """
import sys, rlkit, rlkit.cli
assert rlkit.hub.load_curves() and rlkit.hub.load_scores(agent="ppo") and rlkit.hub.models()
for line in ("hub list", "hub show ppo/CartPole-v1", "hub show recipes --json"):
    rlkit.cli.app(line.split(), standalone_mode=False)
assert not {"torch", "huggingface_hub"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)


def test_a_new_file_is_a_new_set_and_its_failed_runs_are_not_hidden(tmp_path, monkeypatch, cli):
    shutil.copytree(bundled("published") / "results", tmp_path / "results")
    monkeypatch.setattr("rlkit.hub.results.bundled", lambda _: tmp_path)
    details = {"command": "rlkit benchmark new.toml", "version": "0.1.0"}
    done = Run("Hot cold", "A", 1, 2.5, curve=Curve([0, 9], [1, 2]), details=details)
    failed = Run("Hot cold", "A", 2, status="failed", error="no disk")
    other = Run("uniform", "B", 1, 7.0)
    write_results(Results([done, failed, other], "New"), tmp_path / "results/new.jsonl")
    assert hub.load_curves("new", env="A").runs == (done, failed)
    with pytest.warns(RlkitWarning, match="Hot cold on A with seed 2"):
        assert hub.load_scores("new", agent="hot cold") == {"A": [2.5]}
    assert hub.load_scores("new", env="B") == {"B": [7.0]}
    assert re.search(r"^new +3 +2 +yes +New$", cli("hub list").out, re.M)
    assert re.search(r"2.500 +0.1.0 +rlkit benchmark new.toml\n.* failed", cli("hub show new").out)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: hub.load_scores(), "several agents.*agent= one of: a2c, ddpg"),
        (lambda: hub.load_scores("ppo"), "give agent='ppo'"),
        (lambda: hub.load_scores(agent="sac", env="Hopper-v5"), "sac has no runs on 'Hopper-v5'"),
        (lambda: hub.load_curves("recipe"), "Did you mean 'recipes'"),
        (lambda: hub.load_curves("../results/recipes"), "no set of results"),
        (lambda: hub.load_curves("recipes-final"), "no curves. Use load_scores"),
        (lambda: hub.load_curves(agent="pp"), "Did you mean 'ppo'"),
        (lambda: hub.load_curves(env=["CartPole-v1"]), "env"),
        (lambda: hub.load_model("ppo"), "Give the id too"),
        (lambda: hub.load_model("ppo", "CartPole-v0"), "Did you mean 'ppo/CartPole-v1'"),
        (lambda: hub.load_model("td3", "Pendulum-v1"), "it has ppo/Pendulum-v1, sac/Pendulum-v1"),
        (lambda: hub.load_model("poo", "CartPole-v1"), "no agent or folder.*Did you mean 'ppo'"),
        (lambda: hub.load_model("hub:ppo"), "lacks its env"),
        (lambda: hub.load_model("me/model"), "does not exist.*hf://OWNER/NAME"),
        (lambda: hub.load_model("hub:ppo/CartPole-v1", revision="a"), "are for hf://"),
        (lambda: hub.load_model("https://example.com/me/model"), "hf://OWNER/NAME"),
        (lambda: hub.load_model(None), "not a path"),
    ],
)
def test_a_wrong_request_says_what_to_do(call, words):
    with pytest.raises(RlkitError, match=words):
        call()
