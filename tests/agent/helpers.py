import torch

from rlkit.agent import DQN, PPO, SAC

ENV = {PPO: "CartPole-v1", DQN: "CartPole-v1", SAC: "Pendulum-v1"}
AGENTS = list(ENV)


def small(cls, env=None, **options):
    """An agent that updates within a few dozen steps."""
    quick = {"num_steps": 8, "num_epochs": 2} if issubclass(cls, PPO) else {"learning_starts": 16}
    return cls(env or ENV[cls], **{"hidden": (16,), "batch_size": 8, **quick, **options})


def same(a, b):
    """Whether two agents or state dicts hold the same bits."""
    a, b = (x if isinstance(x, dict) else x.state_dict() for x in (a, b))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)
