"""For each kind: what its example in `templates/` is, and the commands that try it."""

from typing import NamedTuple


class Example(NamedTuple):
    summary: str
    commands: tuple[str, ...]
    needs: str = "rlkit-core"


def _train(pair: str, *flags: str) -> str:
    return " ".join(["rlkit train", pair, "--steps 5000", *flags, "--out runs/first"])


def _in_slot(summary: str, pair: str = "ppo CartPole-v1") -> Example:
    return Example(summary, (_train(pair, "--no-recipe --set $kind=$name"),))


EXAMPLES = {
    "agent": Example("The policy gradient, with a baseline", (_train("$name CartPole-v1"),)),
    "backbone": Example(
        "A bigram model of the chat that it is given",
        ("rlkit eval react text/MiniGrid-Empty-5x5-v0 --episodes 1 --set backbone=$name",),
        needs="rlkit-core[minigrid]",
    ),
    "encoder": _in_slot("Sines and cosines of learned projections"),
    "planner": _in_slot("Running averages, each with a learned decay"),
    "policy": _in_slot("An actor-critic with a linear path beside the actor"),
    "storage": _in_slot("Prioritized replay with a cap on priorities", "dqn CartPole-v1"),
    "scheduler": _in_slot("Runs the rollouts that have had the fewest steps"),
    "distribution": _in_slot("A Laplace distribution over Box actions", "ppo Pendulum-v1"),
    "augmentation": _in_slot("Sets random values to zero"),
    "reward": _in_slot("A bonus for rarely visited cells of a random hash"),
    "logger": _in_slot("Each training episode as a line of a CSV file"),
    "env": Example("A corridor with a goal at one end", (_train("ppo $name"),)),
    "exporter": Example(
        "A zip file with the ONNX policy and a model card",
        (_train("ppo CartPole-v1"), "rlkit export runs/first policy.$name"),
        needs="rlkit-core[onnx]",
    ),
    "recipe": Example(
        "Settings for a small PPO on CartPole", (_train("ppo CartPole-v1", "--set recipe=$name"),)
    ),
}
