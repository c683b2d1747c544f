"""Generated TextWorld games. Each takes seconds to compile, so the tests share a few."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from rlkit.common.errors import ConfigError, DataError, EnvError
from rlkit.language import make_text_env


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("games")


def make(folder, **options):
    return closing(make_text_env("textworld", data_dir=str(folder), **{"games": 1} | options)())


def solved(env, **options):
    """The first observation, and each step of the solution."""
    first, steps = env.reset(options={"task": 0, **options})[0], []
    while not steps or not (steps[-1][2] or steps[-1][3]):
        steps.append(env.step(env.unwrapped.solution()))
    return first, steps


def wander(env):
    seen = [env.reset(seed=0)[0]]
    for turn in range(8):
        choices = seen[-1]["choices"].split("\n")
        obs, _, done, _, _ = env.step(choices[turn * 5 % len(choices)])
        seen.append(obs)
        if done:
            break
    return [[obs[key] for key in ("task", "observation", "choices")] for obs in seen]


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_solution_wins_each_split_in_silence_and_the_splits_differ(folder, capfd):
    with make(folder) as env:
        played = [solved(env, split=split) for split in ("train", "test")]
        with pytest.raises(EnvError, match="Nothing is left"):
            env.unwrapped.solution()
    for first, steps in played:
        assert [reward for _, reward, *_ in steps] == [0, 0, 1]  # the quest's length is 3
        assert steps[-1][4] == {"is_success": True, "invalid_action": False}
        texts = [first["observation"], *(obs["observation"] for obs, *_ in steps)]
        assert all(text and not any(s in text for s in (">", "$$", "RESTART")) for text in texts)
    assert played[0][0]["task"] != played[1][0]["task"]
    assert capfd.readouterr() == ("", "")


def test_the_options_shape_the_game(folder):
    with make(folder, rooms=1, objects=9, quest_length=1) as env:
        assert len(solved(env)[1]) == 1
        with pytest.raises(ConfigError, match="the split train has 1"):
            env.reset(options={"task": 1})
    infos = json.loads(next(folder.glob("textworld/*-1-9-1/*/game.json")).read_text())["infos"]
    kinds = [info["type"] for _, info in infos]
    assert kinds.count("r") == 1
    assert sum(kind not in ("r", "d", "I", "P") for kind in kinds) >= 9


def test_copies_do_not_disturb_one_another(folder):
    with make(folder) as env, make(folder, split="test") as other:
        _, alone = solved(env)
        env.reset(seed=0)
        for expected in alone:
            other.reset(seed=0)
            other.step("look")
            assert env.step(env.unwrapped.solution()) == expected


SCRIPT = """
import json, sys
import numpy as np
from rlkit.language import make_text_env
np.random.seed(0)
env = make_text_env("textworld", data_dir=sys.argv[1], games=1)()
seen = [env.reset(seed=0)[0]] + [env.step(action)[0] for action in json.loads(sys.argv[2])]
assert np.random.rand() == np.random.RandomState(0).rand(), "the global generator was used"
print(json.dumps([[obs[key] for key in ("task", "observation", "choices")] for obs in seen]))
"""


def test_two_new_processes_that_generate_at_once_replay_an_episode(folder, tmp_path):
    with make(folder) as env:
        seen = wander(env)
    lists = [choices.split("\n") for _, _, choices in seen[:-1]]
    actions = json.dumps([choices[turn * 5 % len(choices)] for turn, choices in enumerate(lists)])
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT, tmp_path, actions],
            env=os.environ | {"PYTHONHASHSEED": seed},
            stdout=subprocess.PIPE,
        )
        for seed in "12"
    ]
    assert [json.loads(process.communicate()[0]) for process in processes] == [seen, seen]


def test_a_kept_game_is_reused_and_a_damaged_one_is_made_again(folder, tmp_path):
    with make(folder) as env:
        expected = wander(env)
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    story = next(tmp_path.glob("textworld/*-3-6-3/0/game.z8"))
    made = story.stat().st_mtime_ns
    with make(tmp_path) as env:
        env.reset(seed=0)
        assert story.stat().st_mtime_ns == made
        story.write_bytes(story.read_bytes()[:1000])
        assert wander(env) == expected


def test_resets_leave_no_interpreters_or_descriptors(folder):
    def held():
        maps = psutil.Process().memory_maps()
        return psutil.Process().num_fds(), sum("libfrotz" in region.path for region in maps)

    with make(folder) as env:
        env.reset(seed=0)
        before = held()
        for _ in range(3):
            env.reset(seed=0)
        assert all(now <= earlier for now, earlier in zip(held(), before, strict=True))


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "textworld").touch()
    with make(tmp_path) as env, pytest.raises(DataError, match="folder that can be written"):
        env.reset(seed=0)


@pytest.mark.parametrize("option", ["rooms", "quest_length", "games"])
def test_sizes_of_zero_are_refused(folder, option):
    with pytest.raises(ConfigError, match=f"{option} must be"):
        make(folder, **{option: 0})
