import shutil
from dataclasses import replace

import gymnasium as gym
import pytest
import torch
from gymnasium.envs.classic_control import CartPoleEnv
from huggingface_hub import ModelCard

import rlkit
from rlkit import RlkitError, RlkitWarning, hub
from rlkit.agent import DQN, PPO
from rlkit.evaluation import read_results
from rlkit.hub.card import model_card, plugins_of
from rlkit.hub.packed import read_model
from rlkit.hub.privacy import check_public, shareable
from rlkit.run import read_metrics
from rlkit.run.checkpoint import read_checkpoint, read_header
from tests.hub.support import contents


def card_of(model):
    return (model.folder / "README.md").read_text("utf-8")


def holding(folder, text):
    return [name for name, data in contents(folder).items() if str(text).encode() in data]


def test_a_packed_run_has_its_weights_score_and_curve_but_no_replay(run, packed):
    with rlkit.load(run) as before, hub.load_model(packed.folder) as after:
        assert (len(before.storage), len(after.storage)) == (400, 0)
        torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)
        played = before.eval(5, seed=7)
    [record] = read_results(packed.folder / "results.jsonl")
    assert record == packed.run
    assert (record.score, record.details["spread"]) == (played.mean_return, played.returns.std())
    assert (record.method, record.task, record.seed) == ("dqn", "CartPole-v1", 4)
    evaluations = [row["eval_return"] for row in read_metrics(run) if "eval_return" in row]
    assert (record.curve.steps, record.curve.returns) == ((0, 200, 400), tuple(evaluations))
    assert not holding(packed.folder, run.parent)


def test_hugging_face_reads_the_card(packed):
    card = ModelCard.load(packed.folder / "README.md")
    [result] = card.data.eval_results
    assert (card.data.library_name, card.data.pipeline_tag) == ("rlkit", "reinforcement-learning")
    assert (result.dataset_name, result.metric_type) == ("CartPole-v1", "mean_reward")
    assert float(result.metric_value.split(" +/- ")[0]) == pytest.approx(packed.run.score)
    for words in (
        "seed 4",
        "| `hidden` | `[8]` |",
        "python train.py",
        "no plugin",
        gym.__version__,
    ):
        assert words in card.text


def test_the_cards_program_prints_the_cards_score(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = hub.pack(run, "pole", episodes=4, deterministic=False, address="pole")
    exec(card_of(model).split("```python")[1].split("```")[0], {})
    assert capsys.readouterr().out.startswith(f"return {model.run.score:.4g} ± ")
    assert "rlkit eval pole --episodes 4 --seed 10000 --stochastic" in card_of(model)


def test_odd_names_stay_text_in_the_card(packed):
    name = 'a: "b" #, `c` | <i>'
    record = replace(packed.run, task=name, config={"note": name})
    card = ModelCard(model_card(replace(packed, run=record), read_header(packed.folder), {}))
    assert card.data.eval_results[0].dataset_name == name
    assert '| `note` | `` a: "b" #, `c` \\| <i> `` |' in card.text


def test_plugins_are_found_in_nested_modules_and_envs(packed):
    header = read_header(packed.folder)
    member = {"kind": "reward", "name": "x", "plugin": "rlkit-x", "config": {}}
    header["modules"]["policy"]["config"]["members"] = [member]
    header["env"]["train"]["from"] = ["rlkit-maze", "maze"]
    assert plugins_of(header) == ["rlkit-maze", "rlkit-x"]
    assert "these plugins: `rlkit-maze`, `rlkit-x`." in model_card(packed, header, {})


def test_without_evaluations_the_curve_is_of_training_and_ends_at_the_checkpoint(tmp_path):
    with PPO("CartPole-v1", num_envs=1, log_every=1, run_dir=tmp_path / "run") as agent:
        agent.train(450)
        agent.save(tmp_path / "alone")
    with (tmp_path / "run/metrics.jsonl").open("a") as file:  # as a killed run leaves
        file.write('{"steps": 451, "episode_return": 1.0}\n')
    record = hub.pack(tmp_path / "run", tmp_path / "a", episodes=1).run
    assert 100 < len(record.curve.steps) <= 200
    assert (record.curve.steps[-1], "training episodes" in record.details["curve"]) == (450, True)
    assert hub.pack(tmp_path / "alone", tmp_path / "b", episodes=1).run.curve is None


def test_packing_changes_no_file_that_was_there(run, packed, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    for target in (tmp_path, tmp_path / "README.md", tmp_path / "README.md/in", packed.folder, run):
        before = contents(tmp_path), contents(run.parent)
        with pytest.raises(RlkitError, match=r"Cannot pack.*Choose"):
            hub.pack(run, target, episodes=1)
        assert (contents(tmp_path), contents(run.parent)) == before


def test_a_fresh_clone_can_be_packed_into(run, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".gitattributes").write_text("mine")
    before = contents(run)
    hub.pack(run, tmp_path, episodes=1)
    assert (tmp_path / ".gitattributes").read_text() == "mine"
    assert contents(run) == before


def test_a_file_that_appears_meanwhile_is_kept_and_nothing_else_is_left(run, tmp_path):
    def env():
        (tmp_path / "results.jsonl").write_text("mine")
        return gym.make("CartPole-v1")

    with pytest.raises(RlkitError, match="File exists"):
        hub.pack(run, tmp_path, episodes=1, env=env)
    assert contents(tmp_path) == {"results.jsonl": b"mine"}


def test_the_tag_the_logger_and_the_cold_tiers_folder_stay_behind(tmp_path):
    storage = {"name": "hot_cold", "hot_capacity": 64, "directory": tmp_path / "scratch"}
    how = {"storage": storage, "logger": "tensorboard", "tag": "for-acme"}
    with DQN("CartPole-v1", run_dir=tmp_path / "run", **how) as agent:
        agent.train(200)
    folder = hub.pack(tmp_path / "run", tmp_path / "out", episodes=1).folder
    for text in (tmp_path, "for-acme", "tensorboard"):
        assert holding(tmp_path / "run/checkpoint", text)
        assert not holding(folder, text)
    assert hub.load_model(folder).train(8)["steps"] == 208


class Guarded(CartPoleEnv):
    def __init__(self, render_mode=None, **_):
        super().__init__(render_mode)


@pytest.mark.parametrize("key", ["api_key", "map_file"])
def test_an_env_with_a_private_option_has_to_be_passed_by_whoever_loads(key, tmp_path, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Guarded-v0", Guarded, max_episode_steps=20)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    value = "hunter2" if key == "api_key" else str(tmp_path / "map.xml")
    with PPO(spec.id, env_kwargs={key: value}, run_dir=tmp_path / "run") as agent:
        agent.train(16)
    given = {"env": spec.id, "env_kwargs": {key: value}} if key == "map_file" else {}
    with pytest.warns(RlkitWarning, match=f"kwargs.{key} looks like"):
        model = hub.pack(tmp_path / "run", tmp_path / "out", episodes=2, **given)
    assert not holding(model.folder, value)
    assert "env=...)" in card_of(model)
    with hub.load_model(model.folder, spec.id) as agent:
        assert agent.eval(2, seed=10_000).mean_return == model.run.score
        assert agent.train(8)["steps"] == 24


def test_a_policy_that_needs_a_local_model_is_refused(packed):
    saved = read_checkpoint(packed.folder)
    saved.header["modules"]["backbone"] = {"config": {"model": "/home/me/llm"}}
    with pytest.raises(RlkitError, match=r"backbone\.model looks like a path"):
        shareable(saved.header, saved.state)


@pytest.mark.parametrize(
    "tree",
    [
        {"a": "~/data"},
        {"a": ["C:\\Users\\me"]},
        {"a": "file:///data"},
        {"a": "../me/data"},
        {"command": "rlkit train ppo X --out /home/me/run"},
        {"command": "rlkit train ppo X --set env_kwargs.api_key=hunter2"},
        {"url": "https://me:hunter2@example.com"},
        {"url": "https://example.com/?token=hunter2"},
        {"headers": {"Authorization": "hunter2"}},
        {"hf_token": "hunter2"},
        {"headers": {"X-Api-Key": "hunter2"}},
        {"command": "serve --api-key=hunter2"},
        {"command": "serve --token hunter2"},
    ],
)
def test_secrets_and_paths_are_told_without_being_repeated(tree):
    with pytest.raises(RlkitError, match="looks like") as caught:
        check_public(tree)
    assert "hunter2" not in str(caught.value)


def test_names_and_public_addresses_are_not_private():
    texts = ["ALE/Pong-v5", "hf://me/m@v1/a", "https://example.com/v1", "--out runs/a", "a / b"]
    texts += ["--set backbone.api_key_env=MY_KEY --set policy.plan_tokens=4"]
    assert check_public({"texts": texts, "api_key_env": "MY_KEY", "key": "image"}) is None
    assert check_public({"eos_token": "</s>"}) is None


def test_a_private_command_is_refused_before_anything_is_written(run, tmp_path):
    with pytest.raises(RlkitError, match="command looks like a path"):
        hub.pack(run, tmp_path / "out", command=f"rlkit train dqn X --out {run}")
    assert not contents(tmp_path)


def test_the_card_names_a_module_that_was_made_by_code(tmp_path):
    PPO("CartPole-v1", encoder=torch.nn.Linear(4, 4)).save(tmp_path / "saved")
    model = hub.pack(tmp_path / "saved", tmp_path / "a", episodes=1, encoder=torch.nn.Linear(4, 4))
    assert 'load_model("hf://OWNER/NAME", encoder=...)' in card_of(model)
    assert "rlkit eval" not in card_of(model)


def test_a_score_is_not_shown_for_a_checkpoint_that_was_saved_over(packed, tmp_path):
    folder = shutil.copytree(packed.folder, tmp_path / "copy")
    assert read_model(folder, "copy").run == packed.run
    hub.load_model(folder).reset().save(folder)
    with pytest.raises(RlkitError, match="not the one whose score"):
        read_model(folder, "copy")
