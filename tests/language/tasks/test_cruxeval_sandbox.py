import pytest

from rlkit.common.errors import EnvError
from rlkit.language.tasks.cruxeval.sandbox import Job, Limits, evaluate

FINE = Job("def f(x):\n    print(x)\n    return x * 2", "f(x)", {"x": [1]})


@pytest.mark.parametrize(
    ("code", "limits"),
    [
        ("1 / 0", Limits()),
        ("raise SystemExit", Limits()),
        ("for _ in range(100): pass", Limits(lines=50)),
        ("while True:\n    try: pass\n    except BaseException: pass", Limits()),
        ("sum(range(10**12))", Limits(cpu_seconds=0.2)),
        ("import time; time.sleep(600)", Limits(wall_seconds=2)),
        ("'x' * 2**29", Limits()),
    ],
    ids=["error", "exit", "lines", "endless", "cpu", "wall", "memory"],
)
def test_a_job_that_fails_or_passes_a_limit_has_no_result_and_spares_the_next(code, limits):
    assert evaluate([Job(code, "True", {}), FINE], limits) == [None, "[1, 1]"]


def test_files_cannot_be_made_changed_removed_or_read(tmp_path):
    kept = tmp_path / "kept"
    kept.write_text("text")
    attempts = [
        "open(p + '2', 'w')",
        "open(p, 'w')",
        "os.remove(p)",
        "os.mkdir(p + '2')",
        "open(p)",
    ]
    jobs = [Job("import os", attempt, {"p": str(kept)}) for attempt in attempts]
    assert evaluate(jobs) == [None] * len(jobs)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["text"]


def test_code_cannot_evaluate_an_argument():
    assert evaluate([Job("", "eval(x)", {"x": "1 + 1"})]) == [None]


def test_only_the_standard_library_is_there_and_no_variable(monkeypatch):
    monkeypatch.setenv("RLKIT_TEST_VARIABLE", "1")
    jobs = [
        Job("import os", "dict(os.environ)", {}),
        Job("import numpy", "True", {}),
        Job("", "'a'.encode('shift_jis')", {}),
    ]
    assert evaluate(jobs) == ["{}", None, "b'a'"]


def test_jobs_share_no_state():
    job = Job("import sys; sys.runs = getattr(sys, 'runs', 0) + 1", "sys.runs", {})
    assert evaluate([job, job]) == ["1", "1"]


def test_a_set_has_the_same_order_in_every_run():
    job = Job("", "list(x)", {"x": set("abcdefghijklmnop")})
    assert evaluate([job]) == evaluate([job]) != [None]


def test_limits_that_cannot_be_set_are_an_error_and_not_a_wrong_answer():
    with pytest.raises(EnvError, match="limits could not be set"):
        evaluate([FINE], Limits(cpu_seconds=-1))
