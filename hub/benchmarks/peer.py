"""Stable-Baselines3 with the settings of RL Baselines3 Zoo, to score beside rlkit's recipes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecNormalize
from torch import nn

#: `envs` and `normalize` shape the env. All else goes to the algorithm.
SETTINGS: dict[tuple[str, str], dict[str, Any]] = {
    ("a2c", "LunarLander-v3"): {
        "envs": 8,
        "gamma": 0.995,
        "learning_rate": lambda left: 8.3e-4 * left,
        "ent_coef": 1e-5,
    },
    ("ppo", "Hopper-v5"): {
        "normalize": True,
        "n_steps": 512,
        "batch_size": 32,
        "n_epochs": 5,
        "gamma": 0.999,
        "gae_lambda": 0.99,
        "learning_rate": 9.80828e-5,
        "ent_coef": 0.00229519,
        "vf_coef": 0.835671,
        "max_grad_norm": 0.7,
        "policy_kwargs": {
            "log_std_init": -2,
            "ortho_init": False,
            "activation_fn": nn.ReLU,
            "net_arch": [256, 256],
        },
    },
}


def train(agent: str, env: str, steps: int, seed: int) -> Callable[[int, int], float]:
    """Trains, and returns a function from a number of episodes and a seed to the mean return."""
    settings = dict(SETTINGS[agent, env])
    envs: VecEnv = make_vec_env(env, settings.pop("envs", 1), seed)
    if settings.pop("normalize", False):
        envs = VecNormalize(envs, gamma=settings.get("gamma", 0.99))
    model = getattr(sb3, agent.upper())("MlpPolicy", envs, seed=seed, device="cpu", **settings)
    model.learn(steps)

    def score(episodes: int, seed: int) -> float:
        test: VecEnv = make_vec_env(env, 10, seed)
        if isinstance(envs, VecNormalize):
            test = VecNormalize(test, training=False, norm_reward=False)
            test.obs_rms = envs.obs_rms
        return float(
            np.mean(evaluate_policy(model, test, episodes, True, return_episode_rewards=True)[0])
        )

    return score
