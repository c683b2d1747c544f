import json
import sys
from types import SimpleNamespace

import gymnasium as gym
import pytest
from gymnasium.envs.registration import EnvSpec

import rlkit
from rlkit.agent import PPO
from rlkit.common.errors import ConfigError, MissingExtraError
from rlkit.run import read_metrics
from tests.run.wandb_support import offline_wandb, records  # noqa: F401

pytestmark = pytest.mark.usefixtures("offline_wandb")


def small(run_dir, **options):
    logger = {"name": "wandb", **options}
    return PPO("CartPole-v1", num_envs=1, num_steps=8, log_every=8, run_dir=run_dir, logger=logger)


def table(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def sessions(folder):
    """What each `wandb.init` under `folder` wrote, in order."""
    found = []
    for file in sorted(folder.glob("wandb/offline-run-*/*.wandb"), key=lambda f: f.stat().st_mtime):
        kinds = {}
        for record in records(file):
            kind = record.WhichOneof("record_type")
            kinds.setdefault(kind, []).append(getattr(record, kind))
        rows = [table(history.item) for history in kinds.get("history", [])]
        found.append(SimpleNamespace(run=kinds["run"][0], rows=rows, exit=kinds["exit"][0]))
    return found


def test_it_gets_the_config_and_every_row_and_resumes_into_the_same_run(tmp_path):
    small(tmp_path, project="poles", run_name="first", group="g", tags="a, b").train(16)
    agent = rlkit.load(tmp_path)
    agent.train(8)
    first, second = sessions(tmp_path / "logs")
    run, config = first.run, table(first.run.config.update)
    assert (run.project, run.display_name, run.run_group) == ("poles", "first", "g")
    assert list(run.tags) == ["a", "b"]
    assert (config["agent"], config["env"], config["num_steps"]) == ("ppo", "CartPole-v1", 8)
    assert config["storage"]["name"] == "rollout"
    assert second.run.run_id == run.run_id
    sent = first.rows + second.rows
    assert [row["_step"] for row in sent] == [0, 8, 16, 24]
    assert [{k: x for k, x in row.items() if k[0] != "_"} for row in sent] == read_metrics(tmp_path)
    agent.reset().train(8)
    (third,) = sessions(tmp_path / "logs")
    assert third.run.run_id != run.run_id


def test_a_run_that_the_user_has_open_is_left_alone(tmp_path, offline_wandb):  # noqa: F811
    with offline_wandb.init(dir=tmp_path, config={"mine": 1}) as mine:
        offline_wandb.log({"own": 1})
        small(tmp_path / "run").train(8)
        assert offline_wandb.run is mine
        offline_wandb.log({"own": 2})
        assert dict(mine.config) == {"mine": 1}
    (session,) = sessions(tmp_path)
    assert [(row["own"], "steps" in row) for row in session.rows] == [(1, False), (2, False)]
    assert len(sessions(tmp_path / "run" / "logs")[0].rows) == 2


def test_the_key_is_in_no_file_of_the_run_and_an_error_marks_it_as_failed(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", key := "k3y" * 13 + "0")
    with pytest.raises(ZeroDivisionError):
        small(tmp_path).train(8, callbacks=lambda agent: 1 / 0)
    assert sessions(tmp_path / "logs")[0].exit.exit_code == 1
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert tmp_path / "checkpoint" / "manifest.json" in files
    assert [file for file in files if key.encode() in file.read_bytes()] == []
    with pytest.raises(ConfigError, match="no option 'api_key'"):
        small(tmp_path / "other", api_key=key)


@pytest.mark.parametrize(
    ("options", "why"), [({"mode": "online"}, "(?i)api.key.*"), ({"project": "a/b"}, "a/b.*")]
)
def test_a_refusal_by_wandb_is_explained_and_leaves_the_folder_free(tmp_path, options, why):
    with pytest.raises(ConfigError, match=why) as refusal:
        small(tmp_path, **options).train(8)
    assert "mode='offline'" in str(refusal.value)
    assert PPO("CartPole-v1", run_dir=tmp_path).train(8)["steps"] == 8


def test_without_wandb_the_extra_is_named(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "wandb", None)
        with pytest.raises(MissingExtraError, match=r"\[wandb\]"):
            small(tmp_path).train(8)


def test_an_envs_secret_is_not_sent(tmp_path, monkeypatch):
    spec = EnvSpec("Keyed-v0", lambda api_key, size: gym.make("CartPole-v1").unwrapped)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    given = {"api_key": "hunter2", "size": 3}
    PPO(spec.id, env_kwargs=given, num_envs=1, run_dir=tmp_path, logger="wandb").train(1)
    sent = table(sessions(tmp_path / "logs")[0].run.config.update)
    assert sent["env_kwargs"] == {"api_key": "***", "size": 3}
