"""What a newcomer writes first either works, or is refused with what to write instead."""

import statistics
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlkit
from rlkit.agent import DQN, PPO, OffPolicyAgent, OnPolicyAgent, OnPolicyOptions
from rlkit.common.errors import ConfigError, EnvError, RlkitWarning
from rlkit.env.makers import NAMED_CLASSES
from rlkit.xploit.encoder import Encoder, MlpEncoder
from tests.agent.helpers import same, small


class Doors(gym.Env):
    """The second door raises. `where` is the key of the mask, in the info or the observation."""

    action_space = spaces.Discrete(2)

    def __init__(self, where="action_mask", in_obs=False):
        self.where, self.in_obs = where, in_obs
        parts = {where: spaces.MultiBinary(2)} if in_obs else {}
        self.observation_space = spaces.Dict({"x": spaces.Box(0, 1, (3,)), **parts})

    def reset(self, *, seed=None, options=None):
        obs, mask = {"x": np.ones(3, np.float32)}, {self.where: np.array([1, 0], np.int8)}
        return (obs | mask, {}) if self.in_obs else (obs, mask)

    def step(self, action):
        if action:
            raise ValueError("locked")
        obs, info = self.reset()
        return obs, 1.0, True, False, info


class Gradient(OnPolicyAgent):
    class Options(OnPolicyOptions):
        num_steps = 2
        num_epochs = 1

    def setup(self):
        self.optimizer = self.adam(self.actor)

    def losses(self, batch):
        params = self.policy(self.actor.features(batch.obs))
        return -self.distribution.score(params, batch.action, batch.mask)[0] * batch.advantage

    def update(self, batch):
        self.optimizer.minimize(self.losses(batch).mean())


def mine(base=Gradient, **members):
    return type("Mine", (base,), members)


def options(base=Gradient.Options, **members):
    return type("Options", (base,), members)


class Forgetful(Encoder):
    def __init__(self, width: int = 2):
        self.width = width


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"update": lambda a, b: a.losses(b).mean()}, "returned its loss.*minimize"),
        ({"update": lambda a, b: a.optimizer.minimize(a.losses(b))}, r"mean\(\).*shape \(16,\)"),
        ({"update": lambda a, b: a.optimizer.minimize(b.log_prob.mean())}, "has no gradient"),
        ({"update": lambda a, b: a.optimizer.zero_grad()}, r"Call minimize\(loss\)"),
        ({"update": lambda a, b: a.record(loss=a.losses(b))}, r"loss has shape \(16,\)"),
        ({"setup": lambda a: a.adam()}, "nothing to train"),
        ({"setup": lambda a: a.set(encoder="mlp")}, "in `slots`"),
        ({"__init__": lambda a, env: None}, r"must call super\(\).__init__"),
        ({"encoder": "mlp"}, r"Mine.encoder would be ignored.*\{'encoder': 'mlp'\}"),
        ({"gamma": 0.9}, "Mine.gamma would be ignored.*Options"),
        ({"num_envs": 2}, "default_num_envs"),
        ({"slots": {"encoder": "mlp"}}, "no policy or distribution or storage"),
        ({"slots": Gradient.slots | {"encodr": "mlp"}}, "Did you mean 'encoder'"),
        ({"slots": Gradient.slots | {"encoder": MlpEncoder()}}, "Give a name"),
        ({"slots": Gradient.slots | {"policy": "q_network"}}, "cannot use QNetwork"),
        ({"Options": options(object)}, "Derive it from rlkit.agent.OnPolicyOptions"),
        ({"Options": options(seed=3, __annotations__={"seed": int})}, "takes seed= itself"),
        (
            {"Options": options(pretraining=True, __annotations__={"pretraining": bool})},
            "takes pretraining= itself",
        ),
    ],
)
def test_a_mistake_in_an_algorithm_is_named(members, message):
    with pytest.raises(ConfigError, match=message):
        mine(**members)("CartPole-v1").train(16)


def test_a_missing_method_is_named():
    with pytest.raises(NotImplementedError, match=r"Mine needs a method setup\(self\)"):
        mine(OnPolicyAgent)("CartPole-v1")
    with pytest.raises(NotImplementedError, match=r"update\(self, batch\)"):
        mine(OnPolicyAgent, setup=Gradient.setup)("CartPole-v1", num_steps=1).train(8)


def test_an_update_that_never_steps_gives_a_warning():
    idle = mine(update=lambda agent, batch: agent.losses(batch).mean().backward())
    with pytest.warns(RlkitWarning, match="nothing is learned"):
        idle("CartPole-v1", num_epochs=40).train(16)


def test_a_new_default_needs_no_annotation_and_keeps_its_bounds():
    assert Gradient("CartPole-v1").options.num_steps == 2
    with pytest.raises(ConfigError, match="at least 1"):
        Gradient("CartPole-v1", num_steps=0)
    with pytest.raises(ConfigError, match=r"Write beta: float = 0\.5"):
        options(beta=0.5)


def test_an_algorithm_chooses_its_modules_by_name():
    members = {"setup": DQN.setup, "update": lambda agent, batch: None}
    with pytest.raises(ConfigError, match="has no policy or distribution"):
        mine(OffPolicyAgent, **members)("CartPole-v1")
    names = {"policy": "q_network", "distribution": "epsilon_greedy"}
    names["storage"] = {"name": "prioritized", "capacity": 64}
    cls = mine(OffPolicyAgent, slots=OffPolicyAgent.slots | names, **members)
    agent = small(cls, "CartPole-v1")
    assert agent.storage.config["capacity"] == 64
    assert agent.storage is not small(cls, "CartPole-v1").storage
    with pytest.raises(ConfigError, match="PrioritizedReplay needs each row's absolute TD error"):
        agent.train(20)
    agent.set(storage="uniform", policy="dueling_q_network").train(4)
    with pytest.raises(ConfigError, match="must be of type QNetwork"):
        agent.set(policy="actor_critic")


def test_adam_takes_parameters_and_record_takes_tensors():
    def setup(agent):
        agent.optimizer = agent.adam(agent.actor.parameters())

    def update(agent, batch):
        Gradient.update(agent, batch)
        agent.record(half=torch.ones(1, requires_grad=True) / 2)

    usual, agent = Gradient("CartPole-v1"), mine(setup=setup, update=update)("CartPole-v1")
    usual.train(32)
    half = agent.train(32)["half"]
    assert (type(half), half) == (float, 0.5)
    assert same(usual, agent)


@pytest.mark.parametrize("kind", [torch.optim.RMSprop, torch.optim.AdamW])
def test_an_algorithm_with_a_torch_optimiser_resumes_exactly(kind, tmp_path):
    class Torchy(Gradient):
        def setup(self):
            self.optimizer = kind(self.actor.parameters(), lr=1e-3)

        def update(self, batch):
            self.optimizer.zero_grad()
            self.losses(batch).mean().backward()
            self.optimizer.step()

    agent = Torchy("CartPole-v1")
    agent.train(32)
    resumed = rlkit.load(agent.save(tmp_path / "saved"), agent=Torchy)
    assert resumed.train(32)["updates"] == agent.train(32)["updates"] == 4
    assert same(agent, resumed)


class VecEnv:
    step = env_method = None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: PPO("MultiInputPolicy", Doors(), verbose=1), r"Write PPO\(env\)"),
        (lambda: PPO(policy="MlpPolicy", env=Doors()), r"Write PPO\(env\)"),
        (lambda: PPO(Doors, verbose=1), "progress=True"),
        (lambda: PPO(Doors, policy_kwargs={}), "hidden=.*encoder="),
        (lambda: DQN(Doors, exploration_fraction=0.1), "Did you mean 'epsilon'"),
        (lambda: PPO(VecEnv()), "Stable-Baselines3's vector envs.*num_envs="),
        (lambda: PPO([Doors, Doors]), "one function or class, with num_envs=2"),
        (lambda: PPO(Doors, clip_range_vf=0.2), "never clipped"),
        (lambda: DQN(Doors, n_timesteps=100), r"to train\(\)"),
        (lambda: PPO(Doors).load_state_dict, r"rlkit.load\(path\), or finetune"),
        (lambda: PPO(Doors).eval(Doors()), r"eval\(10, env="),
        (lambda: PPO(Doors).eval(env_kwargs={"in_obs": True}), "Pass env too"),
        (lambda: PPO(Doors).num_timesteps, r"no num_timesteps\. Use agent.steps"),
        (lambda: setattr(PPO(Doors), "learning_rate", 0.1), "no effect. Give lr="),
        (lambda: PPO(Doors).set(lr=0.1), r"finetune\(lr="),
        (lambda: PPO(Doors, encoder=nn.Linear(3, 4)), "CombinedEncoder.*FlattenObservation"),
        (Forgetful, r"must call super\(\).__init__"),
    ],
)
def test_a_habit_is_answered(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@pytest.mark.parametrize(
    ("how", "place"),
    [({"where": "action_masks"}, r"info\['action_masks'\]"), ({"in_obs": True}, "obs.action_mask")],
)
def test_a_mask_in_another_place_is_pointed_out(how, place):
    with pytest.warns(RlkitWarning, match=f"{place} looks like"), pytest.raises(EnvError):
        PPO(Doors, env_kwargs=how).train(64)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RlkitWarning)
        found = rlkit.doctor.check_env(Doors, env_kwargs=how).findings
    assert {"env-raises", "mask-unread"} <= {finding.code for finding in found}


def test_acting_without_the_mask_of_training_gives_a_warning():
    agent, (obs, info) = small(PPO, Doors), Doors().reset()
    with warnings.catch_warnings():
        warnings.simplefilter("error", RlkitWarning)
        agent.train(8)
        assert agent.act(obs, mask=info["action_mask"]) == 0
    with pytest.warns(RlkitWarning, match="trained with action masks"):
        agent.act(obs)


def test_loading_asks_for_all_missing_code_at_once(tmp_path):
    def make():
        return gym.make("CartPole-v1")

    agent = Gradient(make, encoder=nn.Linear(4, 4))
    path = agent.save(tmp_path / "saved")
    with pytest.raises(
        ConfigError, match=r"load\(path, agent=Gradient, encoder=\.\.\., env=\.\.\."
    ):
        rlkit.load(path)
    assert same(agent, rlkit.load(path, agent=Gradient, encoder=nn.Linear(4, 4), env=make))


def test_a_class_in_a_file_is_an_env_once_the_user_names_it(tmp_path, monkeypatch):
    source = (
        "from gymnasium.envs.classic_control import PendulumEnv\n"
        "class Swing(PendulumEnv):\n"
        "    def step(self, action):\n"
        "        return super().step(action)[0], self.g, True, False, {}\n"
    )
    (tmp_path / "my_swings.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    path = small(PPO, "my_swings:Swing", env_kwargs={"g": 3.0}).save(tmp_path / "saved")
    NAMED_CLASSES.clear()  # as in a new process
    del sys.modules["my_swings"]
    with pytest.raises(ConfigError, match="may not import code"):
        rlkit.load(path).eval(1)
    assert "my_swings" not in sys.modules
    assert rlkit.load(path, "my_swings:Swing").eval(1).mean_return == 3.0
    with pytest.raises(ConfigError, match="no env called 'Path'"):
        PPO("pathlib:Path")


@pytest.mark.parametrize("first", [[True, [False]], [True] * 3, "yes"])
def test_marks_of_first_that_do_not_fit_the_batch_are_refused(first):
    with pytest.raises(rlkit.RlkitError, match="first must be one bool, or 2 of them"):
        PPO("CartPole-v1").act(np.zeros((2, 4)), first=first)


@pytest.mark.parametrize("env", [Doors(), gym.make("CartPole-v1")])
def test_all_that_reset_returns_is_not_taken_for_an_observation(env):
    with pytest.raises(rlkit.RlkitError, match=r"obs, info = env.reset\(\)"):
        PPO(env).act(env.reset())


def test_a_file_in_place_of_a_module_is_told_its_name():
    with pytest.raises(rlkit.RlkitError, match="not its file: doors:Doors"):
        PPO("envs/doors.py:Doors")


def test_an_option_given_to_load_leads_to_finetune(tmp_path):
    path = small(PPO).save(tmp_path / "saved")
    with pytest.raises(ConfigError, match=r"learning_rate cannot change.*finetune\(lr="):
        rlkit.load(path, learning_rate=0.1)
    assert rlkit.load(path).finetune(lr=0.1).options.lr == 0.1


def test_a_bonus_leaves_an_algorithms_own_loss_and_weight_in_the_metrics():
    def update(agent, batch):
        Gradient.update(agent, batch)
        agent.record(loss=-7.0, weight=3.0)

    row = mine(update=update)(Doors, reward={"name": "rnd", "weight": 0.5}).train(64)
    assert (row["loss"], row["weight"], row["bonus_weight"]) == (-7, 3, 0.5)
    assert row["bonus_loss"] >= 0


def test_an_agent_is_evaluated_on_any_env_that_fits():
    def lengths(**how):
        return agent.eval(3, **how).lengths.tolist()

    # No pole falls within five steps, so the time limits end these episodes.
    agent = small(PPO, "CartPole-v1", env_kwargs={"max_episode_steps": 2})
    assert lengths(env="CartPole-v1", env_kwargs={"max_episode_steps": 3}) == [3] * 3
    assert lengths(env=lambda: gym.make("CartPole-v1", max_episode_steps=4)) == [4] * 3
    own = gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1", max_episode_steps=5))
    assert lengths(env=own) == list(own.length_queue) == [5] * 3
    assert lengths() == lengths(env="CartPole-v1") == [2] * 3
    with pytest.raises(rlkit.RlkitError, match="Acrobot"):
        agent.eval(env="Acrobot-v1")
    with pytest.raises(ConfigError, match="the training env itself"):
        PPO(own).eval(env=gym.wrappers.TimeLimit(own, 2))


def test_another_env_plays_the_episodes_that_the_agents_own_would():
    agent = small(PPO, "CartPole-v1")
    usual, given = agent.eval(4), agent.eval(4, env=gym.make("CartPole-v1"))
    assert given.returns.tolist() == usual.returns.tolist()
    assert usual.std_return == pytest.approx(statistics.pstdev(usual.returns))


def test_an_exported_policy_warns_too_if_its_mask_is_left_out(tmp_path):
    agent, (obs, info) = small(PPO, Doors), Doors().reset()
    agent.train(8)
    agent.export(tmp_path / "doors.onnx")
    policy = rlkit.deploy.load(tmp_path / "doors.onnx")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RlkitWarning)
        assert policy.act(obs, mask=info["action_mask"]) == 0
        for batch in (1, 2):
            assert rlkit.deploy.latency(policy, batch=batch, calls=1).batch == batch
    with pytest.warns(RlkitWarning, match="takes an action mask"):
        policy.act(obs)


@pytest.mark.parametrize("name", ["lr", "steps", "episode_return", "eval_return"])
def test_a_recorded_figure_neither_replaces_one_of_rlkits_nor_is_lost(name):
    class Recording(PPO):
        def update(self, batch):
            super().update(batch)
            self.record(**{name: -7.0})

    with pytest.warns(RlkitWarning, match=f"recorded_{name}"):
        metrics = small(Recording, "CartPole-v1", eval_every=256, num_eval_episodes=1).train(256)
    assert metrics[f"recorded_{name}"] == -7
    assert metrics[name] > 0
