import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

from rlkit.agent import SAC, DrQv2
from rlkit.common.errors import ConfigError
from rlkit.env import EnvSource, make_dmc_env
from rlkit.xploit.storage import UniformReplay
from tests.extras.support import (
    assert_command_line_works,
    assert_resumes,
    assert_trains_saves_and_evaluates,
    collector_of,
    replay_bytes,
)
from tests.rollout.support import run

BRIEF = {"time_limit": 0.1}  # ten of cartpole's control steps


def without_a_display(program, backend=None):
    """What a program prints, in a new process because the backend is chosen on import."""
    unset = ("DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM")
    environ = {key: value for key, value in os.environ.items() if key not in unset}
    environ |= {"MUJOCO_GL": backend} if backend else {}
    done = subprocess.run([sys.executable, "-c", program], env=environ, capture_output=True)
    assert b"Traceback" not in done.stderr
    return done.stdout.decode()


def test_the_defaults_are_drq_v2s_pixels():
    envs = make_dmc_env(env_id="cartpole_balance", device="cpu")
    assert envs.name == "dmc/cartpole_balance"
    assert envs.observation_space == gym.spaces.Box(0, 255, (3, 3, 84, 84), np.uint8)
    assert envs.action_space == gym.spaces.Box(-1, 1, (1,), np.float32)
    assert EnvSource(envs).frame_stack == EnvSource("dmc/cartpole_balance").frame_stack == 3


def test_repeated_actions_sum_their_rewards_and_the_time_limit_truncates():
    def episode(**options):
        with make_dmc_env(task_kwargs=BRIEF, **options)() as env:
            env.reset(seed=0)
            steps = [env.step(np.ones(1, np.float32))]
            while not any(steps[-1][2:4]):
                steps.append(env.step(np.ones(1, np.float32)))
        assert steps[-1][2:4] == (False, True)
        return steps

    pixels, state = episode(), episode(from_pixels=False)
    assert (len(pixels), len(state)) == (5, 10)
    sums = np.reshape([step[1] for step in state], (5, 2)).sum(1)
    np.testing.assert_allclose([step[1] for step in pixels], sums)
    np.testing.assert_array_equal(pixels[-1][0][:2], pixels[-2][0][1:])
    assert (pixels[-1][0][2] != pixels[-1][0][1]).any()


@pytest.mark.parametrize("task", ["ball_in_cup_catch", "point_mass_hard", "finger_turn_easy"])
def test_states_resume_exactly(task):
    envs = make_dmc_env(task, num_envs=2, from_pixels=False, task_kwargs={"time_limit": 0.3})
    assert_resumes(envs, 40)


def test_pixels_resume_exactly_in_a_worker(nothing_is_left):
    assert_resumes(make_dmc_env(num_envs=2, task_kwargs=BRIEF), 7, (0, 1))


def test_each_episode_and_each_seed_starts_elsewhere():
    starts = set()
    for seed in (0, 1):
        with collector_of(make_dmc_env(seed=seed, from_pixels=False, task_kwargs=BRIEF)) as envs:
            rows = run(envs, 20)
        starts |= {obs.tobytes() for obs in rows.obs[0][rows.first]}
    assert len(starts) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_id": "cheeta_run"}, "cheetah_run"),
        ({"from_pixels": False, "height": 64}, "cannot take effect"),
        ({"camera_id": 9}, "cameras 0 to 1"),
        ({"task_kwargs": {"speed": 2}}, "speed"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        make_dmc_env(**options)


@pytest.mark.parametrize(
    ("given", "printed"), [(None, "egl True"), ("osmesa", "osmesa True"), ("off", "libosmesa6")]
)
def test_without_a_display_a_backend_is_chosen_unless_the_user_has(given, printed):
    program = """
import os, rlkit.env
try:
    obs, _ = rlkit.env.make_dmc_env()().reset()
    print(os.environ["MUJOCO_GL"], obs.std() > 0)
except rlkit.RlkitError as error:
    print(error)
"""
    assert printed in without_a_display(program, given)


def test_drqv2_trains_saves_and_evaluates(tmp_path):
    options = {"learning_starts": 8, "batch_size": 4, "storage": UniformReplay(capacity=100)}
    agent = DrQv2(make_dmc_env(task_kwargs=BRIEF), hidden=(32,), **options)
    assert_trains_saves_and_evaluates(agent, 12, tmp_path / "saved")


def test_the_replay_keeps_each_frame_once(tmp_path):
    agent = DrQv2("dmc/cartpole_balance", hidden=(8,), storage=UniformReplay(capacity=100))
    assert replay_bytes(agent, 40, tmp_path) == pytest.approx(40 * 3 * 84 * 84, rel=0.15)


def test_sac_trains_saves_and_evaluates_from_state(tmp_path):
    env_kwargs = {"from_pixels": False, "task_kwargs": BRIEF}
    agent = SAC("dmc/walker_walk", env_kwargs=env_kwargs, learning_starts=8, batch_size=8)
    assert_trains_saves_and_evaluates(agent, 18, tmp_path / "saved")


def test_gymnasiums_mujoco_tasks_are_filmed_without_a_display_too():
    program = """
from rlkit.env import EnvSource
with EnvSource("InvertedPendulum-v5").fresh("rgb_array") as env:
    env.reset()
    print(env.render().std() > 0)
"""
    assert without_a_display(program).strip() == "True"


def test_the_command_line_reaches_it(cli):
    report, _ = assert_command_line_works(cli, "dmc/cartpole_balance", "task_kwargs.time_limit=0.1")
    assert report["lengths"] == [5]
