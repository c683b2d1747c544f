"""A first hour: bring an env, swap modules, write an algorithm, compare over seeds, and export.

It needs the extras `onnx` and `report`.
"""

import argparse
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import rlkit
from rlkit.agent import DQN, PPO, Minibatch, OnPolicyAgent, OnPolicyOptions
from rlkit.benchmark import Benchmark
from rlkit.report import write_report

SIDE = 5
MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
CORNERS = (SIDE - 1) * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


class Room(gymnasium.Env):
    """Walk from the middle to one of four doors. The mask forbids walking into a wall."""

    observation_space = Dict({"at": Box(-1, 1, (2,)), "door": Discrete(4)})
    action_space = Discrete(4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple:
        super().reset(seed=seed)
        self.at, self.door, self.steps = np.full(2, SIDE // 2), self.np_random.integers(4), 0
        return self.observe()

    def step(self, action: int) -> tuple:
        self.at, self.steps = self.at + MOVES[action], self.steps + 1
        obs, info = self.observe()
        out = bool((self.at == CORNERS[self.door]).all())
        return obs, 1.0 if out else -0.05, out, self.steps >= 20, info

    def observe(self) -> tuple[dict, dict]:
        ahead = self.at + MOVES
        obs = {"at": np.float32(self.at / (SIDE // 2) - 1), "door": self.door}
        return obs, {"action_mask": ((ahead >= 0) & (ahead < SIDE)).all(1)}


class PolicyGradient(OnPolicyAgent):
    """The plain policy gradient, with a learned baseline."""

    slots = OnPolicyAgent.slots | {"encoder": {"name": "mlp", "hidden": [32]}}

    class Options(OnPolicyOptions):
        lr = 3e-3
        num_steps = 8
        num_epochs = 1
        ent_coef: float = 0.02

    def setup(self) -> None:
        self.optimizer = self.adam(self.actor)

    def update(self, batch: Minibatch) -> None:
        features = self.actor.features(batch.obs)
        log_prob, entropy = self.distribution.score(self.policy(features), batch.action, batch.mask)
        error = self.actor.value(batch.obs, features).squeeze(1) - batch.returns
        gain = log_prob * batch.advantage + self.options.ent_coef * entropy
        self.optimizer.minimize((0.5 * error.square() - gain).mean())
        self.record(entropy=entropy.mean())


def main(folder: Path, steps: int = 12_000, seeds: int = 5) -> None:
    # Bring an env, and train.
    print(rlkit.doctor.check_env(Room))
    agent = PPO(Room)
    agent.train(steps)
    print("PPO:", agent.eval(20))

    # Swap three modules.
    swapped = DQN(Room, learning_starts=200, train_every=4)
    swapped.set(encoder="mlp", policy="dueling_q_network", storage="prioritized")
    swapped.train(steps // 4)
    print(swapped.describe())

    # Train the new algorithm. A checkpoint holds no code, so loading it takes the classes.
    mine = PolicyGradient(Room)
    mine.train(steps)
    mine.save(folder / "mine")
    mine = rlkit.load(folder / "mine", env=Room, agent=PolicyGradient)
    print("PolicyGradient:", mine.eval(20))

    # Compare over seeds.
    benchmark = Benchmark(
        agents=[PPO, PolicyGradient], tasks=[Room], steps=steps // 4, seeds=seeds, episodes=20
    )
    results = benchmark.run(folder / "comparison")
    print(write_report(results, folder / "comparison" / "report").verdict)

    # Export, and play the file.
    print(mine.export(folder / "mine.onnx"))
    policy, room = rlkit.deploy.load(folder / "mine.onnx"), Room()
    (obs, info), out, late = room.reset(seed=0), False, False
    while not (out or late):
        obs, _, out, late, info = room.step(policy.act(obs, mask=info["action_mask"]))
    print(f"The file {'left' if out else 'is still in'} the room after {room.steps} steps.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default="runs/first_hour")
    parser.add_argument("--seeds", type=int, default=5)
    main(**vars(parser.parse_args()))
