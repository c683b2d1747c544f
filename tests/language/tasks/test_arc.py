import json

import pytest

from rlkit.common.errors import ConfigError, DataError
from rlkit.language.tasks import InvalidActionError
from rlkit.language.tasks.arc import Arc, grid_in
from rlkit.language.tasks.catalog import create
from tests.language.support import needs_data


def mirrored(grid):
    return {"input": grid, "output": [row[::-1] for row in grid]}


SMALL = {"train": [mirrored([[1, 2]])], "test": [mirrored([[3, 4], [5, 6]])]}
DOUBLE = {"train": [mirrored([[1, 2, 3]])], "test": [mirrored([[7, 8]]), mirrored([[0, 9, 9]])]}


def arc(root, *tasks, **options):
    folder = root / "arc" / "training"
    folder.mkdir(parents=True, exist_ok=True)
    for number, task in enumerate(tasks):
        (folder / f"{number}.json").write_text(task if isinstance(task, str) else json.dumps(task))
    return create("text/arc", data_dir=str(root), **options)


@pytest.mark.parametrize(
    "reply",
    [
        "43\n65",
        "4 3\r\n6 5\r\n",
        "4, 3\n6, 5",
        "[[4,3],[6,5]]",
        "[4, 3],\n[6, 5]",
        json.dumps({"output": [[4, 3], [6, 5]]}, indent=2),
        "It is mirrored, so 2 things move.\n```\n43\n65\n```\nDone.",
        "Output: 43\n65",
        "Input:\n34\n56\nOutput:\n43\n65",
        "[[3, 4], [5, 6]] becomes [[4, 3], [6, 5]].",
    ],
)
def test_the_last_grid_is_read_in_any_usual_form(reply):
    assert grid_in(reply) == "43\n65"


@pytest.mark.parametrize(
    ("reply", "feedback"),
    [
        ("", "Reply with a grid"),
        ("I see 2 squares", "Reply with a grid"),
        ("123\n45", "2 to 3 cells"),
        ("[[10, 2]]", "one digit"),
        ("[[10]]", "one digit"),
        ("[[1, 2], [-1, 2], [3, 4]]", "one digit"),
        ("[[1, 2], []]", "0 to 2 cells"),
        ("12 3", "one digit"),
    ],
)
def test_a_reply_without_a_grid_gets_the_reason(reply, feedback):
    with pytest.raises(InvalidActionError, match=feedback):
        grid_in(reply)


@pytest.mark.parametrize(
    ("replies", "success"),
    [
        (["87", "990"], True),
        (["78", "87", "099", "990"], True),
        (["what?", "78", "again?", "87", "990"], True),
        (["78", "88"], False),
        (["87", "99", "991"], False),
    ],
)
def test_every_test_input_has_to_be_right_within_two_attempts(tmp_path, replies, success):
    env = arc(tmp_path, DOUBLE)
    env.reset(seed=0)
    *earlier, last = (env.step(reply)[1:] for reply in replies)
    assert all(step[:3] == (0, False, False) for step in earlier)
    assert last == (success, True, False, {"is_success": success, "invalid_action": False})


def test_without_history_the_second_attempt_still_sees_the_puzzle(tmp_path):
    env = arc(tmp_path, SMALL, history=0)
    env.reset(seed=0)
    obs = env.step("1")[0]
    assert obs["task"].endswith("Input:\n12\nOutput:\n21")
    assert obs["observation"].endswith("34\n56")


def test_max_cells_counts_every_grid(tmp_path):
    small, double = 2 * (2 + 4), 2 * (3 + 2 + 3)
    sizes = (small, double - 1, double)
    assert [arc(tmp_path, SMALL, DOUBLE, max_cells=n).count("training") for n in sizes] == [1, 1, 2]
    with pytest.raises(ConfigError, match=f"smallest has {small}"):
        arc(tmp_path, max_cells=small - 1)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ('{"train": [', r"0\.json: Expecting"),
        ([], r"0\.json: the file must hold a dict"),
        ({**SMALL, "test": []}, "'test' is empty"),
        ({**SMALL, "test": [{"input": [[1]]}]}, r"0\.json, test pair 1: 'output' is missing"),
        ({**SMALL, "train": [mirrored([[1]]), mirrored([[1], [1, 2]])]}, "train pair 2.*rectangle"),
        ({**SMALL, "train": [mirrored([[10]])]}, "from 0 to 9"),
        ({**SMALL, "train": [mirrored([[1] * 30] * 30)] * 5}, "examples take"),
    ],
)
def test_malformed_data_is_named(tmp_path, task, message):
    with pytest.raises(DataError, match=message):
        arc(tmp_path, task)


def test_a_split_without_files_is_named(tmp_path):
    with pytest.raises(DataError, match=r"training has no \.json"):
        arc(tmp_path)


@needs_data("arc")
@pytest.mark.parametrize("split", Arc.splits)
def test_every_real_task_is_shown_whole_and_solved_by_its_answers(split):
    env = Arc(split=split, history=0)
    paths = sorted((env.folder / split).glob("*.json"))
    assert env.count(split) == len(paths) == 400
    for number, path in enumerate(paths):
        task = json.loads(path.read_text())
        obs, _ = env.reset(options={"task": number})
        assert obs["task"].endswith(grid_in(json.dumps(task["train"][-1]["output"])))
        for pair in task["test"]:
            assert env.step("?")[0]["observation"].endswith(grid_in(json.dumps(pair["input"])))
            answer = json.dumps(pair["output"])
            assert answer in env.action_space
            assert grid_in(answer) == env.solution()
            _, reward, done, _, _ = env.step(answer)
        assert (reward, done) == (1, True)
