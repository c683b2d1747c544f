import json
from pathlib import Path

import pytest

from rlkit import hub
from rlkit.cli.reporting import _read
from rlkit.evaluation import write_results
from tests.report.support import HIGH, LOW, table


@pytest.fixture
def files(cli):
    for name, scores in (("old", LOW), ("new", HIGH)):
        write_results(table({"ppo": {"t": scores}}), f"{name}.jsonl")


def test_named_paths_are_compared_with_the_first(cli, files):
    done = cli("report old=old.jsonl new=new.jsonl --title", "My study")
    assert done.status == 0
    assert done.out.startswith("Final score: new is better than old.")
    assert "Wrote report/report.html" in done.err
    assert "<h1>My study</h1>" in Path("report/report.html").read_text()


def test_json_has_the_findings_on_the_scale_of_the_reference(cli, files):
    Path("scale.csv").write_text("task;random;human\nt;0,5;20,5\n")
    line = "report a=old.jsonl b=new.jsonl --baseline b --reference scale.csv --decimal ,"
    made = json.loads(cli(line, "--out", "paper", "--json").out)
    (finding,) = made["findings"]
    assert (finding["method"], finding["outcome"]) == ("a", "worse")
    assert finding["iqm_difference"]["value"] == pytest.approx(-10 / 20)
    assert Path(made["page"]) == Path("paper/report.html").absolute()


def test_a_tables_options_reach_the_reader(cli):
    Path("s.csv").write_text("method;seed;train;test\na;1;9;1,500\n")
    done = cli("report s.csv --column test --decimal , --task Maze")
    assert "Its IQM is 1.50" in done.out
    assert "Maze" in Path("report/report.html").read_text()


def test_the_hubs_methods_are_kept_apart_from_ones_own(files):
    methods = hub.load_curves().methods
    assert _read(["hub"], {}).methods == _read(["hub:recipes"], {}).methods == methods
    assert _read(["old.jsonl", "hub"], {}).methods == ["ppo", *(f"hub/{m}" for m in methods)]
    assert _read(["x=hub", "old.jsonl"], {}).methods[-1] == "ppo"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("nowhere", "no file or folder nowhere"),
        ("old.jsonl --baseline pop", "Did you mean 'ppo'"),
        ("old.jsonl --decimal ,", "Leave it out"),
        ("old.jsonl --out new.jsonl", "Cannot write a report"),
        ("old.jsonl --reference nowhere.csv", "nowhere.csv"),
        ("hub:nothing", "no set of results 'nothing'"),
        ("hub --tag return", "not for the hub"),
    ],
)
def test_a_mistake_gives_a_message_and_no_report(cli, files, line, words):
    done = cli(f"report {line}")
    assert (done.status, done.out) == (2, "")
    assert words in done.err
    assert not Path("report").exists()
