"""All that a user does with an agent, on a device that is given by name."""

import warnings

import torch

import rlkit
from rlkit.agent import OnPolicyAgent
from rlkit.common.errors import RlkitWarning
from rlkit.deploy.graph import PolicyGraph
from tests.agent.helpers import same
from tests.matrix import cells

STEPS = 16


def small(name, env, device, **changes):
    cls = rlkit.registry.get("agent", name)
    options = {"hidden": (8,), "batch_size": 8, "num_envs": 2, "scheduler": None}
    if issubclass(cls, OnPolicyAgent):
        options |= {"num_steps": 4, "num_epochs": 1}
    else:
        options |= {"learning_starts": 12, "train_every": 4, "gradient_steps": 2, "target_every": 4}
    counts = {"aux_every": 2, "aux_epochs": 1, "value_epochs": 1, "group_size": 2}
    options |= {key: count for key, count in counts.items() if hasattr(cls.Options, key)}
    return cls(env, device=device, **options | changes)


def tour(device, name, obs, action, modules, folder):
    """`modules` has the registered name for each slot that it fills."""
    env = cells.env_for(obs, action)
    specs = {slot: cells.Cell(name, slot, module).spec() for slot, module in modules.items()}
    options = {"normalize_obs": obs == "vector", "num_workers": int("scheduler" in modules)}
    with small(name, env, device, **options, **specs) as agent:
        use(agent, env, folder)


def use(agent, env, folder, steps=STEPS):
    """Trains, acts, evaluates, saves, loads onto both devices, and makes what export traces."""
    before, updates = agent.state_dict(), agent.updates
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(CUDA graphs|pinning)", RlkitWarning)
        while agent.learns and agent.updates == updates:  # GRPO waits for whole episodes
            agent.train(steps)
    weights = agent.state_dict()
    assert all(t.device.type == torch.device(agent.device).type for t in weights.values())
    assert not (agent.learns and same(before, weights))
    obs, _ = env().reset(seed=0)
    agent.act(obs, first=True, deterministic=False)
    agent.eval(1)
    saved = agent.save(folder / "saved")
    with rlkit.load(saved, env, device="cpu") as host:
        assert same(host, {name: tensor.cpu() for name, tensor in weights.items()})
        if agent.learns and not hasattr(agent.options, "group_size"):
            ours, theirs = (torch.as_tensor(a.value(obs)) for a in (agent, host))
            if agent.backbone is None:  # a language model is bfloat16 on CUDA alone
                torch.testing.assert_close(ours, theirs, atol=1e-2, rtol=1e-2)
    with rlkit.load(saved, env, device=agent.device) as again:
        if again.learns:
            again.train(steps // 2)
    if agent.backbone is None:
        graph = PolicyGraph(agent.actor, masked=False)
        feed = graph.signature.feed(agent.actor.inputs.example(2), None)
        assert all(output.is_cpu for output in graph(*map(torch.from_numpy, feed.values())))
