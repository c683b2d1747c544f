import os
import signal
import time

import pytest

from rlkit.benchmark import read_rows, run_jobs
from rlkit.common.errors import ConfigError, DataError, TrainingError


def test_only_missing_cases_run_and_rows_come_in_the_order_asked(tmp_path):
    file = tmp_path / "rows.jsonl"
    run_jobs(lambda x: {"y": sum(x)}, [{"x": (1, 2)}], file)
    rows = run_jobs(lambda x: {"y": -sum(x)}, [{"x": (3, 4)}, {"x": (1, 2)}, {"x": (3, 4)}], file)
    assert [row["y"] for row in rows] == [-7, 3, -7]
    assert len(read_rows(file)) == 2
    assert [path.name for path in tmp_path.iterdir()] == [file.name]


def test_an_error_a_crash_or_an_exit_costs_only_its_own_run(tmp_path):
    def run(way):
        if way == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if way == "exit":
            raise SystemExit(3)
        return {"fine": {"n": 1}, "list": [], "clash": {"way": 1}}[way]

    ways = ["crash", "fine", "exit", "error", "list", "clash"]
    with pytest.raises(TrainingError) as failure:
        run_jobs(run, [{"way": way} for way in ways], tmp_path / "rows.jsonl", jobs=1)
    lead, *lines = str(failure.value).splitlines()
    assert lead.startswith("5 of 6 runs failed")
    reasons = ["SIGKILL", "status 3", "KeyError", "Return a dict", "another way"]
    assert [reason in line for reason, line in zip(reasons, lines, strict=True)] == [True] * 5
    assert read_rows(tmp_path / "rows.jsonl") == [{"way": "fine", "n": 1}]


def test_a_run_that_hangs_fails_at_its_limit(tmp_path):
    with pytest.raises(TrainingError, match=r"limit of 0\.1 s"):
        run_jobs(lambda: time.sleep(1e4), [{}], tmp_path / "rows.jsonl", timeout=0.1)


def test_jobs_run_at_once_and_share_the_threads(tmp_path):
    def meet(me):
        (tmp_path / f"here{me}").touch()
        while not (tmp_path / f"here{1 - me}").exists():
            time.sleep(0.01)
        return {"threads": os.environ["OMP_NUM_THREADS"]}

    rows = run_jobs(meet, [{"me": 0}, {"me": 1}], tmp_path / "rows.jsonl", jobs=2, threads=5)
    assert [row["threads"] for row in rows] == ["2", "2"]
    with pytest.raises(ConfigError, match="3 jobs need a thread each"):
        run_jobs(meet, [], tmp_path / "rows.jsonl", jobs=3, threads=2)


def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    (file := tmp_path / "rows.jsonl").write_text('{"x": 1}\n{"x": \n')
    with pytest.raises(DataError, match="Line 2"):
        run_jobs(dict, [{"x": 2}], file)
    assert file.read_text() == '{"x": 1}\n{"x": \n'


def test_a_case_does_not_get_the_row_of_a_larger_one(tmp_path):
    file = str(tmp_path / "rows.jsonl")
    for case in ({"seed": 1, "lr": 0.1}, {"seed": 1}):
        run_jobs(lambda seed, lr=0.5: {"used": lr}, [case], file)
    assert [row["used"] for row in read_rows(file)] == [0.1, 0.5]
