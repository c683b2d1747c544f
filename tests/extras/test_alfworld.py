"""ALFWorld on its real games. It is among the heavy suites because its planner has to compile."""

import json
import os
import random
import re
import subprocess
import sys
import warnings
from pathlib import Path

import psutil
import pytest
from mementos.core import _memento_cache
from textworld.envs import PddlEnv

from rlkit.common.errors import ConfigError, DataError, EnvError, RlkitWarning
from rlkit.env.layers import EVALUATION_OPTIONS
from rlkit.language import make_text_env
from rlkit.language.tasks.alfworld_files import TASK_TYPES
from rlkit.language.tasks.household import display_names
from tests.language.support import needs_data

pytestmark = needs_data("alfworld")
SIMPLE = "pick_and_place_simple-SoapBottle-None-Toilet-424"  # a small room
WORDINGS = ("put {o} in/on {r}", "move {o} to {r}")


def make(**options):
    return make_text_env("alfworld", **{"split": "valid_unseen"} | options)()


def simple_game():
    split = Path(os.environ["RLKIT_DATA"]) / "alfworld/json_2.1.1/valid_unseen"
    return json.loads(min(split.glob(f"{SIMPLE}/*/game.tw-pddl")).read_text())


def write(root, game, split="valid_unseen", name=SIMPLE, trial=0):
    path = root / f"alfworld/json_2.1.1/{split}/{name}/trial_{trial}/game.tw-pddl"
    path.parent.mkdir(parents=True)
    path.write_text(game if isinstance(game, str) else json.dumps(game))
    return path


@pytest.fixture
def small(tmp_path):
    write(tmp_path, simple_game())
    return str(tmp_path)


def finish(env):
    steps = [env.step(env.unwrapped.solution())]
    while not (steps[-1][2] or steps[-1][3]):
        steps.append(env.step(env.unwrapped.solution()))
    return steps


def any_command(rng, choices):
    """Each verb is as likely as the others."""
    choices = choices.split("\n")
    verb = rng.choice(sorted({choice.split()[0] for choice in choices}))
    return rng.choice([choice for choice in choices if choice.startswith(verb)])


@pytest.mark.parametrize(
    ("task_type", "verb"),
    list(zip(TASK_TYPES, ("take", "use", "clean", "heat", "cool", "take"), strict=True)),
)
def test_the_solution_wins_each_type_in_silence(task_type, verb, capfd):
    arguments = sys.argv
    env = make(task_types=[task_type])
    first, _ = env.reset(options={"task": 0})
    assert "Your task is to: " in first["task"]
    assert first["observation"].startswith("You are in the middle of a room.")
    *before, (obs, reward, done, _, info) = finish(env)
    assert (reward, done, info) == (1, True, {"is_success": True, "invalid_action": False})
    assert not any(reward or info["invalid_action"] for _, reward, _, _, info in before)
    assert f"\x1e{verb} " in obs["history"]
    assert capfd.readouterr() == ("", "")
    assert sys.argv is arguments


def test_the_splits_have_the_published_sizes():
    env = make().unwrapped
    assert (env.count("valid_seen"), env.count("valid_unseen")) == (140, 134)
    assert sum(make(task_types=[t]).unwrapped.count("valid_unseen") for t in TASK_TYPES) == 134


def test_things_of_a_kind_are_numbered_from_the_last_id():
    ids = ["mug_bar_a", "mug_bar_c", "mug_bar_b", "sink_bar_a_bar_sinkbasin", "sink_bar_a", "me"]
    names = ["mug 3", "mug 1", "mug 2", "sinkbasin 1", "sink 1", "me"]
    assert display_names(ids) == dict(zip(ids, names, strict=True))


def test_texts_equal_textworlds_own_while_other_copies_play_and_the_planner_recovers(small):
    reference = PddlEnv()
    reference.load(simple_game())
    for key, name in display_names(reference._entity_infos).items():
        reference._entity_infos[key].name = name
    env, other, rng = make(data_dir=small), make(task_types=TASK_TYPES[1:2]), random.Random(0)
    state, (obs, _), (elsewhere, _) = reference.reset(), env.reset(seed=0), other.reset(seed=0)
    assert obs["observation"] in state.feedback
    tour = re.findall("go to .*", obs["choices"])
    for turn in range(50):
        assert obs["choices"].split("\n") == state.admissible_commands
        useless = re.findall(r"^take (?!soapbottle).*", obs["choices"], re.MULTILINE)
        if turn < 12:
            command = any_command(rng, obs["choices"])
        elif useless and tour:
            command, tour = useless[0], []  # the planner has to start with its hands full
        elif tour:
            command = tour.pop()
        else:
            command = env.unwrapped.solution()
        elsewhere = other.step(any_command(rng, elsewhere["choices"]))[0]
        (obs, _, done, _, _), (state, _, _) = env.step(command), reference.step(command)
        assert (obs["observation"], done) == (state.feedback.strip(), state.won)
        if done:
            break
    assert done
    assert re.search("\x1etake (?!soapbottle)", obs["history"])
    with pytest.raises(EnvError, match="nothing left to do"):
        env.unwrapped.solution()


@pytest.mark.parametrize("in_file", WORDINGS)
@pytest.mark.parametrize("typed", [*WORDINGS, "Action: Put {o} on {r}."])
def test_each_wording_works_on_each_kind_of_file(tmp_path, in_file, typed):
    game = simple_game()
    for wording in WORDINGS:
        game["grammar"] = game["grammar"].replace(wording, in_file)
    write(tmp_path, game)
    env = make(data_dir=str(tmp_path))
    env.reset(seed=0)
    while not (command := env.unwrapped.solution()).startswith(in_file.split()[0]):
        env.step(command)
    words = command.split()
    thing, place = " ".join(words[1:3]), " ".join(words[-2:])
    assert env.step(typed.format(o=thing, r="shelf 9"))[4]["invalid_action"]
    assert env.step(typed.format(o=thing, r=place))[4]["is_success"]


def test_an_episode_is_cut_after_50_replies(small):
    env = make(data_dir=small)
    env.reset(seed=0)
    assert [env.step("look")[3] for _ in range(50)] == [False] * 49 + [True]


SCRIPT = """
import json, sys
from rlkit.language import make_text_env
env = make_text_env("alfworld", split="valid_unseen")()
seen = [env.reset(seed=1)[0]] + [env.step(action)[0] for action in json.loads(sys.argv[1])]
print(json.dumps([[obs["observation"], obs["choices"]] for obs in seen]))
"""


def test_a_new_process_replays_an_episode():
    env, rng, actions = make(), random.Random(1), []
    seen = [env.reset(seed=1)[0]]
    for _ in range(40):
        actions.append(any_command(rng, seen[-1]["choices"]))
        seen.append(env.step(actions[-1])[0])
    command = [sys.executable, "-c", SCRIPT, json.dumps(actions)]
    replayed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert json.loads(replayed) == [[obs["observation"], obs["choices"]] for obs in seen]


def test_new_copies_and_games_leave_nothing_behind(small):
    def held():
        make(data_dir=small).reset(seed=0)
        copies = sum("libdownward" in region.path for region in psutil.Process().memory_maps())
        return psutil.Process().num_fds(), copies, len(_memento_cache)

    before = held()
    make().reset(seed=0)
    descriptors, copies, facts = held()
    assert (descriptors, copies) == before[:2]
    assert facts < before[2] + 50  # a game has hundreds


def test_without_a_train_split_only_training_warns(small, tmp_path):
    write(tmp_path, simple_game(), "valid_train")
    env = make(data_dir=small, split=None)
    with warnings.catch_warnings(action="error", category=RlkitWarning):
        assert env.reset(options=env.metadata[EVALUATION_OPTIONS])[1]["split"] == "valid_unseen"
    with pytest.warns(RlkitWarning, match="no train split.*rlkit data alfworld"):
        assert env.reset()[1]["split"] == "valid_train"
    with pytest.raises(DataError, match=r"no games in .*train"):
        make(data_dir=small, split="train")
    write(tmp_path, simple_game(), "train")
    assert make(data_dir=small, split=None).unwrapped.split == "train"


def test_games_that_alfworld_leaves_out_are_left_out(small, tmp_path):
    game = simple_game()
    write(tmp_path, game | {"solvable": False}, trial=1)
    write(tmp_path, game, name="pick_and_place_simple-AppleSliced-None-Fridge-1")
    write(tmp_path, game, name="pick_and_place_with_movable_recep-Pen-Mug-Desk-1")
    assert make(data_dir=small).unwrapped.count("valid_unseen") == 1
    with pytest.raises(DataError, match="no games of the types look_at_obj_in_light"):
        make(data_dir=small, task_types=["look_at_obj_in_light"]).reset()


@pytest.mark.parametrize("part", ["file", "pddl_domain", "pddl_problem", "grammar"])
def test_a_damaged_game_is_named_and_spares_the_others(tmp_path, part):
    playing = make()
    playing.reset(seed=0)
    game = simple_game()
    damaged = json.dumps(game)[:900] if part == "file" else game | {part: game[part][:900]}
    path = write(tmp_path, damaged)
    with pytest.raises(DataError, match="is not an ALFWorld game") as caught:
        make(data_dir=str(tmp_path)).reset()
    assert str(path) in str(caught.value)
    assert finish(playing)[-1][4]["is_success"]


@pytest.mark.parametrize("task_types", [[], ["heat"]], ids=["none", "unknown"])
def test_bad_task_types_are_refused_with_the_choices(task_types):
    with pytest.raises(ConfigError, match="pick_heat_then_place_in_recep"):
        make(task_types=task_types)
