import sys
from functools import partial

import numpy as np
import pettingzoo
import pytest
from games import SPREAD, Game, Masked, Mixed, Shifts, StateSecret, same, small
from mpe2 import simple_spread_v4
from rlkit_multiagent import IPPO, MAPPO, TeamEnv

import rlkit
from rlkit.common.errors import ConfigError, EnvError, MissingExtraError, RlkitWarning, SpaceError


def test_the_team_plays_the_episode_that_the_parallel_env_would():
    plain, team = simple_spread_v4.parallel_env(), TeamEnv(simple_spread_v4.parallel_env())
    plain.reset(seed=3), team.reset(seed=3)
    team.action_space.seed(0)
    while plain.agents:
        action = team.action_space.sample()
        expected, rewards, *_ = plain.step(action)
        obs, reward, terminated, truncated, _ = team.step(action)
        np.testing.assert_equal(obs["agents"], expected)
        np.testing.assert_equal(obs["state"], plain.state())
        assert reward == pytest.approx(sum(rewards.values()))
        assert (terminated, truncated) == (False, not plain.agents)


@pytest.mark.parametrize("env", [Shifts, Shifts()], ids=["function", "object"])
def test_evaluation_gives_each_agents_return_and_their_sum(env):
    result = IPPO(env).eval(3)
    paid = {a: Shifts.WAGES.get(a, 0) * len(range(*shift)) for a, shift in Shifts.SHIFTS.items()}
    assert {a: list(r) for a, r in result.agent_returns.items()} == {a: [paid[a]] * 3 for a in paid}
    assert (result.mean_return, result.lengths.tolist()) == (sum(paid.values()), [5] * 3)


def test_frames_come_from_an_id_and_from_a_function():
    for env in (SPREAD, simple_spread_v4.parallel_env):
        frames = []
        small(IPPO, env, env_kwargs={"max_cycles": 2}).eval(1, on_frame=frames.append)
        assert [frame.shape[2] for frame in frames] == [3] * 3


def test_an_env_that_pettingzoo_has_registered_has_an_id(monkeypatch):
    spec = pettingzoo.EnvSpec("mine/shifts_v0", Shifts)
    monkeypatch.setitem(pettingzoo.parallel_registry, spec.id, spec)
    assert small(IPPO, "pettingzoo/mine/shifts_v0").team.names == list(Shifts.possible_agents)


@pytest.mark.parametrize(
    "task", ["", "/mine", "/mine/x_v0", "/mine:x", "/mpe2/mine", "/mpe2.mine/x"]
)
def test_an_id_imports_no_module_of_its_choosing(task, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ConfigError, match="names no parallel env"):
        IPPO(f"pettingzoo{task}")
    assert "mine" not in sys.modules


def test_an_id_takes_no_folder_to_read():
    with pytest.raises(ConfigError, match="takes no auto_rom_install_path"):
        IPPO("pettingzoo/atari/pong_v3", env_kwargs={"auto_rom_install_path": "roms"})


def test_a_missing_mpe2_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpe2", None)
    with pytest.raises(MissingExtraError, match=r"rlkit-multiagent\[mpe\]"):
        IPPO(SPREAD)


@pytest.mark.parametrize(
    ("env", "error", "words"),
    [
        ("CartPole-v1", SpaceError, "For one agent, use PPO"),
        (simple_spread_v4.env, ConfigError, "agents take turns"),
        (type("Empty", (Game,), {"possible_agents": []}), ConfigError, "every agent that may"),
    ],
    ids=["single", "turns", "empty"],
)
def test_other_kinds_of_env_are_refused(env, error, words):
    with pytest.raises(error, match=words):
        MAPPO(env)


def test_one_env_cannot_play_two_episodes_at_once():
    env = Game()
    with pytest.raises(ConfigError, match="same env twice"):
        small(IPPO, lambda: env).train(2)


class Vanishes(Game):
    def step(self, actions):
        obs, rewards, _, truncated, infos = super().step(actions)
        return obs, rewards, {}, truncated, infos


class Unseen(Shifts):
    def step(self, actions):
        obs, *rest = super().step(actions)
        return {agent: obs[agent] for agent in self.agents}, *rest


class Unlisted(Game):
    def step(self, actions):
        result, self.agents = super().step(actions), ["stranger"]
        return result


class HalfMasked(Mixed):
    def info(self, agent):
        return {"action_mask": [1, 1]} if agent == "speaker" else {}


class Stuck(Masked):
    def mask(self, agent):
        return np.zeros(3, np.int8)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        (Vanishes, "neither terminated nor truncated"),
        (Unseen, "cut is present or truncated, so it needs an observation"),
        (Unlisted, "Add it to possible_agents"),
        (HalfMasked, "but driver has Box"),
        (Stuck, "allows no action"),
    ],
)
def test_a_result_that_cannot_be_learned_from_is_explained(env, words):
    with pytest.raises(EnvError, match=words):
        small(IPPO, env).train(16)


def test_a_state_without_a_space_is_not_dropped_silently():
    with pytest.warns(RlkitWarning, match="no state_space"):
        MAPPO(type("Spaceless", (StateSecret,), {"state_space": None}))


class Robot(Shifts):
    metadata = {}  # noqa: RUF012


class Saves(Robot):
    def state_dict(self):
        return {"time": self.time, "agents": self.agents}

    def load_state_dict(self, state):
        vars(self).update(state)


def resumed(env, folder):
    first, whole = small(MAPPO, env), small(MAPPO, env)
    first.train(6), whole.train(32)
    second = rlkit.load(first.save(folder), env)
    second.train(26)
    return second, whole


@pytest.mark.parametrize("env", [Shifts, Saves, partial(Masked, "info")])
def test_a_simulator_or_an_env_with_a_state_dict_resumes_mid_episode(env, tmp_path):
    assert same(*resumed(env, tmp_path / "saved"))


def test_an_unknown_env_is_not_replayed(tmp_path):
    with pytest.warns(RlkitWarning, match="not known to be a simulator"):
        assert not same(*resumed(Robot, tmp_path / "saved"))
