import json
import sys
from functools import partial

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from offline_support import SMALL, Anything, by_minari
from rlkit_offline import BC, IQL, record

import rlkit
from rlkit.common.errors import ConfigError, DataError, RlkitWarning, SpaceError
from rlkit.run.checkpoint import read_checkpoint, write_checkpoint


def edit_metadata(root, dataset, change):
    file = root / dataset / "data" / "metadata.json"
    metadata = json.loads(file.read_text())
    change(metadata)
    file.write_text(json.dumps(metadata))


def edit_spec(root, dataset, **changes):
    def change(metadata):
        metadata["env_spec"] = json.dumps(json.loads(metadata["env_spec"]) | changes)

    edit_metadata(root, dataset, change)


def test_the_replay_holds_the_steps_of_a_data_set_that_minari_wrote():
    seen = np.arange(6.0).reshape(3, 2)
    ends = {"terminations": [False, True], "truncations": [False, False]}
    agent = IQL(Anything, dataset=by_minari("two-v0", {"observations": seen, **ends}, {}), **SMALL)
    agent.train(0)
    (rows,) = agent.storage.contents()
    assert rows.obs[0][:2].tolist() == seen[:2].tolist()
    assert rows.next_obs[0][:2].tolist() == seen[1:].tolist()
    assert rows.terminated.tolist() == [False, True, False, False]
    assert rows.truncated.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"rewards": [1.0, np.nan]}, r"reward holds nan.*step 1"),
        ({"observations": np.array([[0, 0], [0, 0], [np.inf, 0]])}, r"obs holds inf.*step 2"),
        ({"actions": np.array([[np.nan], [0]])}, "action holds nan"),
        ({"observations": np.zeros((2, 2))}, "obs must be 3"),
        ({"terminations": [True, False]}, "step 0 ends the episode"),
    ],
)
def test_a_bad_episode_is_named_and_nothing_is_stored_or_written(tmp_path, fault, message):
    agent = IQL(Anything, dataset=by_minari("bad-v0", {}, fault), run_dir=tmp_path / "run")
    with pytest.raises(DataError, match=f"episode 1 of the data set bad-v0, {message}"):
        agent.train(1)
    assert not len(agent.storage)
    assert not (tmp_path / "run").exists()


def test_actions_beyond_the_bounds_are_clipped_with_a_warning():
    agent = IQL(Anything, dataset=by_minari("wild-v0", {"actions": np.array([[-7], [0.5]])}, {}))
    with pytest.warns(RlkitWarning, match="up to 6 outside their bounds"):
        agent.train(0)
    (rows,) = agent.storage.contents()
    assert rows.action[0][:, 0].tolist() == [-1, 0.5, 0, 0]


def test_an_n_step_return_stays_in_its_episode_also_once_online():
    stops = {"truncations": [False, False]}
    ends = {"rewards": [10.0, 10.0], "terminations": [False, True]}
    how = {"n_step": 3, "gamma": 0.5, "offline_steps": 0, **SMALL}
    agent = IQL(Anything, dataset=by_minari("three-v0", stops, ends, stops), **how)
    agent.train(3)
    batch = agent.storage.sample(200)
    columns = batch.index.tolist(), batch.reward.tolist(), batch.discount.tolist()
    found = [row[1:] for row in sorted(set(zip(*columns, strict=True)))]
    cut = [(1 + 0.5, 0.5**2), (1, 0.5)]
    assert found[:6] == [*cut, (10 + 5, 0), (10, 0), *cut]


def test_a_missing_data_set_is_not_downloaded(pendulum):
    with pytest.raises(DataError, match=f"Did you mean '{pendulum}'.*minari download"):
        IQL("Pendulum-v1", dataset="pendulum/randon-v0").train(1)


@pytest.mark.parametrize("name", ["../pendulum/own-v0", "/data/own-v0", "ab/../../own-v0"])
def test_a_checkpoint_cannot_name_a_data_set_outside_minaris_folder(pendulum, name, tmp_path):
    saved = read_checkpoint(IQL("Pendulum-v1", dataset=pendulum, **SMALL).save(tmp_path / "saved"))
    saved.header["options"]["dataset"] = name
    write_checkpoint(tmp_path / "forged", saved.header, saved.state)
    with pytest.raises(ConfigError, match="is not a Minari id"):
        rlkit.load(tmp_path / "forged")


def test_an_empty_data_set_is_refused():
    with pytest.raises(DataError, match="is empty"):
        IQL(Anything, dataset=by_minari("none-v0")).train(1)


@pytest.mark.parametrize("name", ["main_data.hdf5", "metadata.json"])
def test_a_file_that_was_cut_short_is_reported(pendulum, root, name):
    file = root / pendulum / "data" / name
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(DataError, match="cannot be read"):
        IQL("Pendulum-v1", dataset=pendulum).train(1)


def test_episodes_that_have_gone_missing_are_noticed(pendulum, root):
    edit_metadata(root, pendulum, lambda metadata: metadata.update(total_episodes=2))
    with pytest.raises(DataError, match="should have 60 steps, but its episodes have 40"):
        IQL("Pendulum-v1", dataset=pendulum).train(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observation_space": spaces.Box(-1, 1, (3,))}, r"obs Box\(2,\), but the env has Box\(3"),
        ({"action_space": spaces.Discrete(2)}, "but the env has Discrete"),
        ({"action_space": spaces.Box(-2, 2, (1,))}, r"env's is from \[-2"),
    ],
)
def test_other_spaces_are_refused(change, message):
    with pytest.raises(SpaceError, match=message):
        IQL(partial(Anything, **change), dataset=by_minari("some-v0", {})).train(1)


def test_masks_are_recorded_and_carry_on_online():
    env = partial(Anything, action_space=spaces.Discrete(3), masked=True)
    agent = IQL(env, dataset=record("random", "masked-v0", 2, env=env).id, offline_steps=2, **SMALL)
    agent.train(5)
    (rows,) = agent.storage.contents()
    assert rows.mask.tolist() == [[False, True, True]] * 9


def test_an_action_that_was_taken_against_its_mask_can_be_learned():
    env = partial(Anything, action_space=spaces.Discrete(3), masked=True)
    agent = BC(env, dataset=record(lambda obs: 0, "defiant-v0", 1, env=env).id, **SMALL)
    assert agent.train(1)["policy_loss"] < 2 * np.log(3)


def test_the_env_comes_from_the_spec_with_its_options_and_wrappers():
    how = {"env_kwargs": {"g": 3.0, "max_episode_steps": 5}}
    how["wrappers"] = [{"name": "FrameStackObservation", "stack_size": 2}]
    data = record("random", "moon-v0", 1, env="Pendulum-v1", **how)
    assert data.recover_environment().unwrapped.g == 3
    agent = IQL(dataset=data.id, **SMALL)
    assert agent.observation_space == data.observation_space
    assert agent.eval(1).mean_return == agent.finetune("Pendulum-v1", **how).eval(1).mean_return
    assert IQL(dataset=data.id, env_kwargs={"max_episode_steps": 7}).eval(1).lengths == [7]


def test_a_given_wrapper_goes_around_those_of_the_data_set():
    clip = {"name": "ClipReward", "min_reward": -1e-3, "max_reward": 0}
    data = record("random", "clipped-v0", 1, env="Pendulum-v1", wrappers=clip)
    agent = IQL(dataset=data.id, wrappers={"name": "TimeLimit", "max_episode_steps": 5}, **SMALL)
    assert agent.eval(1).mean_return == pytest.approx(5 * -1e-3)


def test_a_data_set_never_chooses_code_to_import(pendulum, root, tmp_path, monkeypatch):
    (tmp_path / "chosen_by_file.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    edit_spec(root, pendulum, entry_point="chosen_by_file:Env")
    assert IQL(dataset=pendulum).action_space == gym.make("Pendulum-v1").action_space

    edit_spec(root, pendulum, id="chosen_by_file:Unknown-v0")
    with pytest.raises(ConfigError, match="not among those registered"):
        IQL(dataset=pendulum)
    wrapper = {"name": "Own", "entry_point": "chosen_by_file:Own", "kwargs": {}}
    edit_spec(root, pendulum, id="Pendulum-v1", additional_wrappers=[wrapper])
    with pytest.raises(ConfigError, match="a file may not apply"):
        IQL(dataset=pendulum)
    edit_metadata(root, pendulum, lambda metadata: metadata.pop("action_space"))
    with pytest.raises(DataError, match="does not state its spaces"):
        IQL("Pendulum-v1", dataset=pendulum).train(1)
    assert "chosen_by_file" not in sys.modules


def test_without_a_spec_the_env_must_be_given():
    with pytest.raises(ConfigError, match="does not name its env"):
        IQL(dataset=by_minari("some-v0", {}))


def test_recordings_combine_into_one_data_set(pendulum):
    agent = BC(dataset=pendulum, **SMALL)
    minari.combine_datasets([minari.load_dataset(pendulum), record(agent, "own-v0", 1)], "both-v0")
    both = BC(dataset="both-v0", **SMALL)
    both.train(1)
    assert len(both.storage) == 80
