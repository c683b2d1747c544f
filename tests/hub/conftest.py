import pytest

from rlkit import hub
from rlkit.agent import DQN
from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A short run with a replay, and evaluations at steps 0, 200 and 400. Leave it as it is."""
    folder = tmp_path_factory.mktemp("hub") / "run"
    options = {"hidden": (8,), "learning_starts": 100, "eval_every": 200, "num_eval_episodes": 2}
    with DQN("CartPole-v1", seed=4, run_dir=folder, **options) as agent:
        agent.train(400)
    return folder


@pytest.fixture(scope="session")
def packed(run):
    return hub.pack(run, run.parent / "packed", episodes=5, seed=7, command="python train.py")
