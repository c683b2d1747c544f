"""What earlier releases saved still loads, acts as it did, and trains on."""

import json
import shutil

import numpy as np
import pytest

import rlkit
from rlkit.run import read_metrics
from rlkit.run.manifest import FORMAT_VERSION
from tests.agent.helpers import same
from tests.compatibility.kept import FAMILIES, ROOT, answers, env_of

KEPT = sorted(path.with_suffix("") for path in ROOT.glob("*/*.json"))


def test_every_format_has_a_checkpoint_of_each_family():
    assert {path.parent.name for path in KEPT} == {f"format-{n + 1}" for n in range(FORMAT_VERSION)}
    assert {path.name for path in KEPT if path.parent == KEPT[-1].parent} == set(FAMILIES)
    assert list(ROOT.glob("format-1/sac-hot-cold/*.cold"))


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_kept_checkpoint_acts_as_it_did_and_trains_on(kept, backend, tmp_path):
    record = json.loads(kept.with_suffix(".json").read_text())
    with rlkit.load(shutil.copytree(kept, tmp_path / "copy"), env_of(kept.name)) as agent:
        assert (agent.steps, agent.updates) == (record["steps"], record["updates"])
        for name, given in answers(agent, record["obs"]).items():
            if np.array(given).dtype.kind == "f":  # whose last bits differ between CPUs
                np.testing.assert_allclose(given, record[name], atol=1e-5, rtol=1e-5)
            else:
                assert given == record[name]
        before = agent.state_dict()
        agent.train(40)
        assert agent.steps == record["steps"] + 40
        assert agent.updates > record["updates"]
        assert not same(agent, before)
        assert same(agent, rlkit.load(agent.save(tmp_path / "again"), env_of(kept.name)))


def test_a_kept_run_folder_goes_on_with_its_log(tmp_path):
    folder = shutil.copytree(ROOT / "format-1" / "run-folder", tmp_path / "run")
    before = read_metrics(folder)
    with rlkit.load(folder) as agent:
        agent.train(40)
    after = read_metrics(folder)
    assert after[: len(before)] == before
    assert [row["steps"] for row in after[len(before) :]] == [80, 100]
    assert rlkit.load(folder).steps == 100
