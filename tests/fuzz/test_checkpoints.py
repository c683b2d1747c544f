"""Checkpoints that are forged with care: their checksums are right, and their content is not."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from torch import nn

import rlkit
from rlkit.agent import DQN
from rlkit.common.errors import CheckpointError, ConfigError, RlkitWarning
from rlkit.run.checkpoint import read_part
from rlkit.run.manifest import read_manifest
from rlkit.xploit.storage import HotColdReplay
from tests.agent.helpers import small
from tests.compatibility.kept import ROOT
from tests.fuzz.forgery import Forgery

KEPT = ROOT / "format-1"


@pytest.fixture
def forgery():
    return Forgery(KEPT / "sac-hot-cold")


@pytest.fixture
def load(forgery, tmp_path):
    return lambda **options: rlkit.load(forgery.write(tmp_path / "forged"), **options)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the campaign forks, and sets Linux's limits")
def test_random_forgeries_load_or_are_refused_in_little_time_and_memory():
    command = [sys.executable, "-m", "tests.fuzz.campaign", "100"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT.parents[2])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "'loaded'" in done.stdout
    assert "'refused'" in done.stdout


@pytest.mark.parametrize("kind", ["agent", "env"])
@pytest.mark.parametrize("as_option", [False, True])
def test_an_agent_or_env_in_a_modules_place_is_not_made(
    forgery, load, kind, as_option, tmp_path, monkeypatch
):
    (tmp_path / "planted.py").write_text("raise SystemExit('it ran')")
    monkeypatch.syspath_prepend(tmp_path)
    name, config = ("ppo", {"env": "planted:Env"}) if kind == "agent" else ("gymnasium", {})
    node = {"kind": kind, "name": name, "plugin": "rlkit", "config": config}
    forgery.manifest["options" if as_option else "modules"]["lr" if as_option else "encoder"] = node
    with pytest.raises(ConfigError, match="only a module can"):
        load()


def test_a_segment_is_not_read_from_outside(forgery, load):
    segments = forgery.state("storage")["segments"]
    segments[0] = str(KEPT / "sac-hot-cold" / segments[0]["file"])
    with pytest.raises(CheckpointError, match="not one of its files"):
        load()


@pytest.mark.parametrize("name", ["outside", "forged/../outside"])
def test_the_cold_tier_does_not_go_where_a_checkpoint_says(forgery, load, name, tmp_path):
    forgery.manifest["modules"]["storage"]["config"]["directory"] = str(tmp_path / name)
    with pytest.warns(RlkitWarning, match="--set storage.directory"):
        agent = load()
    with agent:
        agent.train(40)
        assert agent.storage.metrics()["cold_bytes"]
        assert not (tmp_path / "outside").exists()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("how", ["inside", "TMPDIR", "module", "table"])
def test_the_cold_tier_stays_in_the_checkpoint_or_where_the_user_says(
    forgery, load, how, tmp_path, monkeypatch
):
    folder = tmp_path / ("forged/cold" if how == "inside" else "cold")
    forgery.manifest["modules"]["storage"]["config"]["directory"] = str(folder)
    if how == "TMPDIR":
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
    given = {"module": HotColdReplay(32, directory=folder), "table": {"directory": folder}}
    with load(**{"storage": given[how]} if how in given else {}):
        assert list(folder.glob("*/*.cold"))


@pytest.mark.parametrize(("kept", "key"), [("sac-hot-cold", "alpha"), ("ppo", "directory")])
def test_loading_changes_no_other_option_of_a_storage(kept, key):
    with pytest.raises(ConfigError, match="only the directory of a hot/cold replay"):
        rlkit.load(KEPT / kept, storage={key: "1"})


@pytest.mark.parametrize(
    "options",
    [
        {"xml_file": "robot.xml"},
        {"level": "/etc/level"},
        {"levels": ("a", "../b")},
        {"task": {"map": "C:\\maps\\a"}},
    ],
    ids=str,
)
def test_an_env_gets_a_path_only_from_the_user(options, tmp_path, monkeypatch):
    made = []
    spec = gym.envs.registration.EnvSpec("Any-v0", lambda **kw: made.append(kw) or CartPoleEnv())
    monkeypatch.setitem(gym.registry, spec.id, spec)
    agent = small(DQN, spec.id, env_kwargs=options)
    assert agent.finetune(num_envs=2).train(2)["steps"] == 2
    path = agent.save(tmp_path / "saved")
    made.clear()
    for use in (lambda agent: agent.eval(1), lambda agent: agent.train(1), DQN.finetune):
        with pytest.raises(ConfigError, match="may not choose a path"):
            use(rlkit.load(path))
    assert not made
    rlkit.load(path, spec.id, env_kwargs=options).train(1)
    assert made[0] == options


def test_a_link_in_a_run_folder_is_neither_read_nor_written_through(tmp_path):
    run = Path(shutil.copytree(KEPT / "run-folder", tmp_path / "run"))
    (tmp_path / "outside").write_text("mine\n")
    (run / "metrics.jsonl").unlink()
    (run / "metrics.jsonl").symlink_to(tmp_path / "outside")
    with pytest.raises(CheckpointError, match="symbolic link"):
        rlkit.load(run).train(40)
    assert (tmp_path / "outside").read_text() == "mine\n"
    record = read_manifest(run / "checkpoint").parts["progress"]
    file = run / "checkpoint" / record["file"]
    file.symlink_to(file.rename(tmp_path / "part"))
    with pytest.raises(CheckpointError, match="symbolic link"):
        read_part(run / "checkpoint", record)


@pytest.mark.parametrize("hidden", [[10**4] * 2, [500] * 2_000, [1] * 10**5], ids=len)
def test_networks_far_larger_than_the_weights_are_not_filled(forgery, load, hidden, monkeypatch):
    filled, fill = [], nn.Linear.reset_parameters
    monkeypatch.setattr(
        nn.Linear, "reset_parameters", lambda layer: filled.append(layer.weight) or fill(layer)
    )
    forgery.manifest["options"]["hidden"] = hidden
    with pytest.raises(CheckpointError, match="networks far larger"):
        load()
    assert 0 < sum(weight.nbytes for weight in filled) < 2**25
    assert nn.Linear(2**11, 2**11)  # outside a load, there is no limit


def test_a_space_far_larger_than_the_weights_is_not_made(forgery, load):
    forgery.manifest["env"]["observation_space"].update(shape=[2**27], low=[0], high=[1])
    with pytest.raises(CheckpointError, match="spaces far larger"):
        load()


@pytest.mark.parametrize("count", [0, 10**9, "2", None])
def test_the_number_of_envs_is_checked_as_an_argument_is(forgery, load, count):
    forgery.manifest["env"]["num_envs"] = count
    with pytest.raises(ConfigError, match="num_envs must be"):
        load()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("env", lambda env: env + 1),
        ("first", lambda first: first[:, None]),
        ("truncated", lambda truncated: truncated[1:]),
        ("terminated", lambda terminated: terminated.astype("f4")),
        ("obs[0]", lambda obs: obs[:, 1:]),
        ("action[0]", lambda action: action * np.nan),
        ("extras.version", lambda version: version[:0]),
    ],
)
def test_rows_that_do_not_fit_are_refused_at_load(name, change, tmp_path):
    forgery = Forgery(KEPT / "run-folder" / "checkpoint")
    arrays = forgery.arrays["storage"]
    arrays[f"storage.rows.{name}"] = change(arrays[f"storage.rows.{name}"])
    with pytest.raises(CheckpointError, match="does not hold an agent"):
        rlkit.load(forgery.write(tmp_path / "forged"))


def test_weights_that_are_not_numbers_give_an_error_of_ours(tmp_path):
    forgery = Forgery(KEPT / "run-folder" / "checkpoint")
    forgery.arrays["actor"]["actor.distribution.log_std"][:] = np.nan
    with pytest.raises(rlkit.RlkitError, match="not finite"):
        rlkit.load(forgery.write(tmp_path / "forged")).train(2)


def test_a_stored_action_that_is_no_choice_gives_an_error_of_ours(tmp_path):
    forgery = Forgery(KEPT / "ppg")
    forgery.arrays["storage"]["storage.rows.extras.sample"][:] = -1
    with pytest.raises(rlkit.RlkitError, match="not a whole number from 0 to 1"):
        rlkit.load(forgery.write(tmp_path / "forged")).train(8)


def test_a_total_of_tokens_that_is_no_number_is_refused_at_load(tmp_path):
    forgery = Forgery(KEPT / "text")
    forgery.state("backbone")["usage"]["dict"]["requests"] = "many"
    with pytest.raises(CheckpointError, match="many"):
        rlkit.load(forgery.write(tmp_path / "forged"))


@pytest.mark.parametrize(("name", "part"), [("first", np.s_[:, None]), ("mask", np.s_[:, 1:])])
def test_recorded_observations_that_do_not_fit_are_refused_at_load(name, part, tmp_path):
    forgery = Forgery(KEPT / "ppo")
    arrays = forgery.arrays["recording"]
    arrays[f"recording.rows.{name}"] = arrays[f"recording.rows.{name}"][part]
    with pytest.raises(CheckpointError, match=f"{name} is not an array of shape"):
        rlkit.load(forgery.write(tmp_path / "forged"))


def test_a_stored_column_of_another_shape_gives_an_error_of_ours(tmp_path):
    forgery = Forgery(KEPT / "ppg")
    arrays, name = forgery.arrays["storage"], "storage.rows.extras.sample"
    arrays[name] = arrays[name][..., None]
    with pytest.raises(rlkit.RlkitError, match="cannot be joined"):
        rlkit.load(forgery.write(tmp_path / "forged")).train(8)


@pytest.mark.parametrize("keys", [["fingerprints"], ["total"], ["origin", "wrappers"]], ids=str)
def test_an_env_whose_state_is_malformed_starts_anew_and_says_so(forgery, load, keys):
    forgery.state("envs")["envs"][0]["dict"].update(dict.fromkeys(keys))
    agent = load()
    with pytest.warns(RlkitWarning, match=r"1 of 2 envs .* start new episodes"):
        assert agent.train(2)["steps"] == 62


def test_an_episodes_memory_that_is_no_table_is_refused_at_load(tmp_path):
    forgery = Forgery(KEPT / "td3-ride")
    forgery.state("reward")["parts"]["dict"]["counts"]["dict"]["kept"] = [1, 1]
    with pytest.raises(CheckpointError, match="not a table"):
        rlkit.load(forgery.write(tmp_path / "forged"))


def test_an_episodes_length_beyond_any_float_is_refused_at_load(tmp_path):
    forgery = Forgery(KEPT / "ppo")
    forgery.state("progress")["stats"]["dict"]["recent"][0]["tuple"][1] = 10**400
    with pytest.raises(CheckpointError, match="too large"):
        rlkit.load(forgery.write(tmp_path / "forged"))
