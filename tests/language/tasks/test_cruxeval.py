import json
import os
import subprocess
import sys

import pytest

from rlkit.common.errors import DataError
from rlkit.language.tasks.catalog import create
from rlkit.language.tasks.cruxeval.prediction import InputPrediction, OutputPrediction
from rlkit.language.tasks.cruxeval.repair import Repair
from rlkit.language.tasks.cruxeval.sandbox import assertion, hold
from tests.language.support import needs_data

EVENS = {
    "id": "evens",
    "code": "def f(numbers, start):\n    total = start + 1\n    for n in numbers:\n"
    "        if n % 2 == 0:\n            total += n * 3\n    return total - 5",
    "input": "[1, 2, 4], 10",
    "output": repr(10 + 1 + (2 + 4) * 3 - 5),
}
SAME = {
    "id": "same",
    "code": "def f(x):\n    return x",
    "input": "list('ab')",
    "output": "['a','b']",
}


def task(name, root, *rows, **options):
    (root / "cruxeval").mkdir(exist_ok=True)
    lines = (row if isinstance(row, str) else json.dumps(row) for row in rows)
    (root / "cruxeval" / "cruxeval.jsonl").write_text("\n".join(lines))
    return create(f"text/cruxeval-{name}", data_dir=str(root), **options)


def answer(env, reply, **options):
    env.reset(options={"task": 0, **options})
    return env.step(reply or env.solution())[1:3]


def patched(code, patch):
    place, _, new = patch.partition(": ")
    lines, at = code.split("\n"), int(place.removeprefix("line ")) - 1
    lines[at] = lines[at].removesuffix(lines[at].lstrip()) + new
    return "\n".join(lines)


def assert_only_the_solution_repairs(env):
    code, patches, _ = env.puzzle
    programs = [code, *(patched(code, patch) for patch in patches)]
    held = hold(assertion(env.row, code=program) for program in programs)
    assert held == [False, *(patch == env.solution() for patch in patches)]
    assert len(set(programs)) == env.num_patches + 1


def test_an_output_is_compared_by_value_and_a_wrong_one_is_final(tmp_path):
    env = task("output", tmp_path, SAME)
    assert env.reset(seed=0)[0]["observation"].endswith("assert f(list('ab')) == ??")
    assert answer(env, '[ "a", "b" ]') == (1, True)
    assert answer(env, "('a', 'b')") == (0, True)


def test_any_input_that_gives_the_output_is_right(tmp_path):
    env = task("input", tmp_path, EVENS)
    assert EVENS["input"] not in env.reset(seed=0)[0]["observation"]
    assert answer(env, f"f([], start={int(EVENS['output']) - 1 + 5})") == (1, True)
    assert answer(env, "f([], 0)") == answer(env, "f('raises')") == (0, True)


@pytest.mark.parametrize("name", ["output", "input", "repair"])
def test_code_in_a_reply_is_not_run_and_leaves_another_try(tmp_path, name):
    env, mark = task(name, tmp_path, EVENS), tmp_path / "mark"
    env.reset(seed=0)
    code = f"open({str(mark)!r}, 'w')"
    obs, *rest = env.step(f"assert f({code}) == {code}")
    assert rest == [0, False, False, {"is_success": False, "invalid_action": True}]
    assert obs["observation"].startswith("Reply with")
    assert not mark.exists()
    assert env.step(env.solution())[1:3] == (1, True)


def test_an_input_that_is_no_literal_is_kept_apart_and_solved_by_its_value(tmp_path):
    env = task("input", tmp_path, SAME, EVENS)
    assert [row.id for row in env.rows("all")] == [row.id for row in env.rows("train")] == ["evens"]
    assert answer(env, None, split="nonliteral") == (1, True)
    assert env.solution() == "f(['a', 'b'])"


@pytest.mark.parametrize("num_patches", [2, 6])
def test_exactly_one_patch_repairs_the_code(tmp_path, num_patches):
    env = task("repair", tmp_path, EVENS, num_patches=num_patches)
    choices = env.reset(seed=0)[0]["choices"].split("\n")
    assert_only_the_solution_repairs(env)
    assert [answer(env, choice) for choice in choices] == [
        (choice == env.solution(), True) for choice in choices
    ]
    assert answer(env, f"```python\n{env.solution().partition(': ')[2]}\n```") == (1, True)


def test_the_seed_changes_the_bug_and_the_place_of_its_fix(tmp_path):
    envs = [task("repair", tmp_path, EVENS, num_patches=2, mutation_seed=n) for n in range(8)]
    for env in envs:
        env.reset(seed=0)
    assert len({env.puzzle.code for env in envs}) > len(envs) / 2
    assert {env.puzzle.patches.index(env.solution()) for env in envs} == {0, 1}


def test_a_repair_is_the_same_in_another_process(tmp_path):
    env = task("repair", tmp_path, EVENS)
    script = (
        "from rlkit.language.tasks.cruxeval.repair import Repair\n"
        f"print(Repair(data_dir={str(tmp_path)!r}).reset(seed=0))"
    )
    variables = {**os.environ, "PYTHONHASHSEED": "7"}
    there = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert there.strip() == str(env.reset(seed=0))


def test_a_row_that_cannot_be_mutated_gives_way_to_the_next(tmp_path):
    env = task("repair", tmp_path, EVENS, SAME, SAME, SAME)
    env.reset(options={"task": 1})
    assert env.row.id == "evens"
    with pytest.raises(DataError, match="No function of the split test"):
        env.reset(options={"split": "test"})


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("{", "Expecting"),
        ("[]", "must hold a dict"),
        ({"id": "x"}, "'code' is missing"),
        ({**SAME, "output": 3}, "'output' must hold a str"),
        ({**SAME, "output": "x"}, "not a literal"),
        ({**SAME, "input": "("}, "not Python"),
        ({**SAME, "code": "def f(:"}, "not Python"),
        ({**SAME, "code": "g = 1"}, "no function f"),
        ({**SAME, "input": repr("a" * 2_000)}, "bytes"),
    ],
)
def test_a_malformed_row_is_named(tmp_path, row, message):
    with pytest.raises(DataError, match=rf"cruxeval\.jsonl, line 2: .*{message}"):
        task("output", tmp_path, EVENS, row)


@pytest.mark.parametrize("name", ["input", "repair"])
def test_a_row_whose_own_assertion_fails_is_named(tmp_path, name):
    with pytest.raises(DataError, match="line 1: its code does not turn"):
        answer(task(name, tmp_path, {**EVENS, "output": "None"}), None)


def test_a_missing_file_and_an_empty_split_are_named(tmp_path):
    (tmp_path / "cruxeval").mkdir()
    with pytest.raises(DataError, match=r"cruxeval\.jsonl: No such file"):
        OutputPrediction(data_dir=str(tmp_path))
    with pytest.raises(DataError, match="no row of the split test"):
        task("output", tmp_path, EVENS, split="test").reset()


@needs_data("cruxeval")
def test_the_real_splits_partition_the_official_rows():
    output, inputs = OutputPrediction(), InputPrediction()
    assert [output.count(split) for split in output.splits] == [600, 800, 200]
    assert {*output.rows("train"), *output.rows("test")} == set(output.rows("all"))
    assert {*inputs.rows("all"), *inputs.rows("nonliteral")} == set(output.rows("all"))
    assert (inputs.count("all"), inputs.count("nonliteral")) == (800 - 12, 12)


@needs_data("cruxeval")
@pytest.mark.parametrize(("kind", "stride"), [(OutputPrediction, 1), (InputPrediction, 40)])
def test_real_rows_are_shown_whole_and_won_by_their_solutions(kind, stride):
    env = kind(split="all", history=0)
    for number, row in enumerate(env.rows("all")):
        obs, _ = env.reset(options={"task": number})
        assert obs["task"].endswith(".")
        assert obs["observation"].startswith(row.code)
        assert env.step("?")[0]["observation"].endswith(obs["observation"])
        if number % stride == 0:
            assert env.step(env.solution())[1] == 1


@needs_data("cruxeval")
def test_real_repairs_have_one_fix_and_even_the_longest_are_shown_whole():
    env = Repair(split="all", history=0)
    rows = env.rows("all")
    by_size = sorted(range(len(rows)), key=lambda n: len(rows[n].code + rows[n].input))
    for number in [*by_size[::100], *by_size[-3:]]:
        env.reset(options={"task": number})
        assert_only_the_solution_repairs(env)
        assert env.step("?")[0]["observation"].endswith(f"== {env.row.output}")
