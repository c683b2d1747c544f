import numpy as np
import pytest

from rlkit.agent import SAC
from rlkit.common.errors import ConfigError
from rlkit.env import EnvSource, make_robosuite_env
from tests.extras.support import (
    assert_command_line_works,
    assert_resumes,
    assert_trains_saves_and_evaluates,
    collector_of,
)
from tests.rollout.support import run


def test_the_horizon_truncates_and_success_is_reported():
    with collector_of("robosuite/Lift", env_kwargs={"horizon": 3}) as collector:
        rows = run(collector, 4)
    assert (rows.truncated.tolist(), rows.terminated.any()) == ([False, False, True, False], False)
    assert [episode.success for episode in collector.episodes] == [False]
    assert (rows.obs[0][0] != rows.obs[0][3]).any()


def test_episodes_resume_exactly_in_a_worker(nothing_is_left):
    assert_resumes(make_robosuite_env(horizon=5), 7, (0, 1))


def test_each_env_draws_its_own_pictures():
    envs = make_robosuite_env(from_pixels=True)
    assert envs.observation_space.shape == (3, 3, 84, 84)
    assert EnvSource(envs).frame_stack == 3
    action = np.ones(envs.action_space.shape, np.float32)
    with envs() as first, envs() as second:
        start = first.reset(seed=0)[0]
        second.reset(seed=1)
        among_others = first.step(action)[0]
        second.reset(seed=0)
        np.testing.assert_array_equal(second.step(action)[0], among_others)
    assert (among_others[-1] != start[-1]).any()


def test_a_task_for_two_arms_gets_two():
    one, two = (make_robosuite_env(task).action_space.shape[0] for task in ("Lift", "TwoArmLift"))
    assert two == 2 * one


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_id": "Lfit"}, "Lift"),
        ({"control_frequency": 10}, "control_freq"),
        ({"ignore_done": False}, "rlkit sets it"),
        ({"camera": "agentveiw"}, "agentview"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        make_robosuite_env(**options)


def test_sac_trains_saves_and_evaluates(tmp_path):
    agent = SAC(make_robosuite_env(horizon=10), learning_starts=8, batch_size=8)
    assert_trains_saves_and_evaluates(agent, 12, tmp_path / "saved")


def test_the_command_line_reaches_it(cli):
    report, _ = assert_command_line_works(cli, "robosuite/Lift", "horizon=6", export=False)
    assert report["success_rate"] == 0
