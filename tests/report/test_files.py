import csv
import io
import json
import re
import shutil
import subprocess
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from rlkit.common.errors import CheckpointError
from rlkit.evaluation import Results, Run, read
from rlkit.report import figures, tables, write_report
from rlkit.report.findings import compare
from rlkit.report.folder import LEDGER, replace_report
from rlkit.report.look import Lettering, looks
from rlkit.report.study import Study
from rlkit.report.text import for_latex, for_spreadsheet
from rlkit.run import disk
from tests.report.support import AWKWARD, HIGH, LOW, awkward, table, with_curves

FIGURES = "curves efficiency intervals improvement profiles area-intervals area-improvement".split()  # noqa: SIM905


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def texts(table):
    return [[f"{cell.text} {cell.small}".strip() for cell in row] for row in table.rows]


def test_file_names_owe_nothing_to_the_names_in_the_results(awkward_report):
    expected = {"report.html", "scores.csv", "aggregates.csv", "table.tex"}
    expected |= {f"{name}.{kind}" for name in FIGURES for kind in ("png", "pdf")}
    assert {file.name for file in awkward_report.files} == expected
    assert set(contents(awkward_report.page.parent)) == expected | {LEDGER}


@pytest.mark.parametrize("name", FIGURES)
def test_a_figure_fits_a_paper_embeds_truetype_and_keeps_a_methods_colour(awkward_report, name):
    pdf = awkward_report.page.with_name(f"{name}.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) / 72 in (3.25, 6.75)
    color = np.array(to_rgb(looks(AWKWARD, AWKWARD[0])["=1+1"].color))
    color = 0.75 * color + 0.25 if "intervals" in name or "improvement" in name else color
    pixels = imread(awkward_report.page.with_name(f"{name}.png"))[::2, ::2, :3]
    assert (abs(pixels - color).max(-1) < 0.01).sum() > 100


def test_figures_hold_names_as_given_and_the_mean_of_the_runs(monkeypatch):
    drawn = {}

    def keep(figure, name, caption):
        drawn[name] = figure
        return figures.Picture(name, caption, b"", b"", (0, 0))

    monkeypatch.setattr(figures, "_picture", keep)
    tasks = [f"t{i}" for i in range(13)]
    scores = {"_a": dict.fromkeys(tasks, (1, 5)), "$b$": dict.fromkeys(tasks, (7, 9))}
    study = Study(with_curves(table(scores)), None, None)
    figures.Painter(study, compare(study)).pictures()
    assert [axes.get_title() for n in (1, 2) for axes in drawn[f"curves-{n}"].axes] == tasks
    legend = drawn["curves-2"].legends[0].get_texts()
    assert [(t.get_text(), t.get_parse_math()) for t in legend] == [("_a", False), ("$b$", False)]
    means = [line.get_ydata().tolist() for line in drawn["curves-2"].axes[0].lines]
    assert means == [[0, 1.5, 3], [0, 4, 8]]


def test_thirty_methods_look_different_and_long_names_stay_apart():
    names = [f"{'a' * 80}{index:02}{'z' * 80}" for index in range(30)]
    assert len({look[:2] for look in looks(names, names[0]).values()}) == 30
    labels = Lettering(names).labels(names, 20).values()
    assert len(set(labels)) == 30
    assert max(len(line) for label in labels for line in label.split("\n")) <= 20


def test_the_same_results_give_the_same_bytes_whatever_matplotlibs_settings(tmp_path):
    results = table({"a": {"t": LOW}})
    write_report(results, tmp_path / "first")
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "savefig.bbox": "tight"}):
        before = matplotlib.rcParams.copy()
        write_report(results, tmp_path / "second")
        assert dict.__eq__(matplotlib.rcParams, before)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


def test_csv_has_every_run_with_names_as_text_and_numbers_as_numbers(awkward_report):
    text = awkward_report.page.with_name("scores.csv").read_text("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC))
    assert len(rows) == len(awkward())
    assert (rows[0]["task"], rows[0]["score"], rows[0]["area"]) == ("'-x/../y", -9, -4.5)
    assert [rows[-1][key] for key in ("method", "seed", "status")] == ["'=1+1", -1, "unfinished"]
    cells = [cell for row in rows for cell in row.values() if isinstance(cell, str)]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


@pytest.mark.parametrize("name", ["=1", "+1", "-1", "@a", "  =1", "\t=1", "\r=1", "\n=1", "＝1"])
def test_no_spelling_of_a_formula_reaches_a_spreadsheet(name):
    assert for_spreadsheet(name)[0] in "'\\"


def test_the_scores_can_be_read_back(tmp_path):
    results = table({"a": {"t": [-1.5, 2.25, None], "u": [3, 4]}})
    (tmp_path / "scores.csv").write_bytes(tables.scores_csv(Study(results, None, None)))
    again = read(tmp_path / "scores.csv")
    assert [(str(r), r.score, r.status) for r in again] == [
        (str(r), r.score, r.status) for r in results
    ]


def test_the_main_table_says_where_its_columns_cover_different_tasks():
    def caption(last):
        every = dict.fromkeys("tuvw", LOW)
        study = Study(table({"a": every, "b": every, "c": dict.fromkeys(last, LOW)}), None, None)
        return tables.aggregates(study, study.final, compare(study)).caption

    assert "on 3 tasks" in caption("tuv")
    assert "over a, on all the tasks that both have." in caption("tuv")
    assert "over a." in caption("tuvw")
    assert "scaled by its own range" in caption("tuvw")


def test_latex_keeps_names_as_text(awkward_report):
    assert for_latex(r"[a_b] 5% \x--λ") == r"{[}a\_b{]} 5\% \textbackslash{}x{-}{-}$\lambda$"
    rows = re.findall(r"^.* \\\\$", awkward_report.page.with_name("table.tex").read_text(), re.M)
    assert [len(re.findall(r"(?<!\\)&", row)) for row in rows] == [5] * (1 + len(AWKWARD))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")
def test_the_table_compiles(awkward_report, tmp_path):
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("no booktabs")
    body = awkward_report.page.with_name("table.tex").read_text()
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{head}\n{body}\\end{{document}}")
    command = ["pdflatex", "-draftmode", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout


def test_the_table_of_tasks_has_raw_scores_and_counts_what_is_missing():
    study = Study(table({"a": {"t": [1, 3, None], "u": [-200]}, "b": {"t": [None]}}), None, None)
    assert texts(tables.per_task(study, "final")) == [
        ["t", "2.00 ± 1.41 2 of 3 runs", "– 0 of 1 run"],
        ["u", "−200 1 run", "– not run"],
    ]


def test_only_settings_that_differ_between_methods_are_listed():
    def config(run):
        own = {"lr": 0.2, "n": 8.0} if (run.method, run.task) == ("b", "u") else {}
        return (
            {"env": run.task, "lr": 0.1, "n": 8} | own | ({"k": "x"} if run.method == "b" else {})
        )

    runs = table({method: {"t": [1], "u": [1]} for method in "abc"})
    results = Results([*(replace(r, config=config(r)) for r in runs), Run("d", "t", 0, 1)])
    found = tables.config_differences(Study(results, None, None))
    assert texts(found) == [["b", "k", '"x"', "–", "all"], ["", "lr", "0.2", "0.1", "u"]]
    assert "Nothing in the config of c differs" in found.caption
    assert "no config to compare for d" in found.caption


def test_no_file_of_a_report_holds_a_secret_from_a_setting_an_error_or_a_note(tmp_path):
    said = "It was made with {'token': 'hunter2'}"
    runs = [
        Run("a", "t", 1, 1.0, config={"env_kwargs.size": 3}),
        Run("b", "t", 1, 2.0, config={"env_kwargs.api_key": "hunter2"}),
        Run("b", "t", 2, status="failed", error=said),
    ]
    report = write_report(Results(runs, notes=[said]), tmp_path)
    assert "env_kwargs.api_key" in report.page.read_text()
    assert "It was made with {'token': ***}" in (tmp_path / "scores.csv").read_text()
    assert not any(b"hunter2" in data for data in contents(tmp_path).values())


def test_throughput_is_the_median_with_its_range():
    speeds = (1000.0, 2000.0, 9000.0)
    results = Results(Run("a", "t", i, 0, steps_per_second=s) for i, s in enumerate(speeds))
    assert texts(tables.throughput(Study(results, None, None))) == [["t", "2,000 1,000 to 9,000"]]


@pytest.mark.parametrize(
    "scores",
    [
        {"a": {"t": [0]}},
        {"a": {"t": [None]}, "b": {"t": [7, 7]}},
        {"a": {"t": LOW}, "b": {"u": HIGH}},
    ],
    ids=["one run", "failed baseline", "no shared task"],
)
@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_thin_results_give_a_page_without_nan(scores, tmp_path):
    report = write_report(with_curves(table(scores)), tmp_path)
    page = re.sub(r"base64,[^\"]+", "", report.page.read_text())
    assert "<img" in page
    assert not re.search(r"\b(nan|inf|None)\b", page + report.verdict)
    json.dumps(report.findings, allow_nan=False)


def test_a_new_report_removes_the_old_figures_and_keeps_other_files(awkward_report, tmp_path):
    folder = shutil.copytree(awkward_report.page.parent, tmp_path / "out")
    (folder / "curves-9.png").write_text("mine")
    report = write_report(table({"a": {"t": [None]}}), folder)
    assert set(contents(folder)) == {"report.html", "scores.csv", LEDGER, "curves-9.png"}
    assert "NaN in seed 0" in report.page.read_text()


@pytest.mark.parametrize("name", ["kept", "stale", "new"])
def test_a_file_that_the_user_wrote_or_edited_stops_the_report(name, tmp_path):
    replace_report(tmp_path, {"kept": b"1", "stale": b"1"})
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(CheckpointError, match=f"holds {name}, which no report wrote"):
        replace_report(tmp_path, {"kept": b"2", "new": b"2"})
    assert contents(tmp_path) == before


def test_a_write_that_was_cut_short_is_cleared_up_by_the_next(tmp_path, monkeypatch):
    replace_report(tmp_path, {"a": b"1", "b": b"1"})
    whole = disk.replacing

    def full(path):
        if path.name == "d":
            raise OSError(28, "No space left on device")
        return whole(path)

    monkeypatch.setattr(disk, "replacing", full)
    with pytest.raises(CheckpointError, match="disk is full"):
        replace_report(tmp_path, {"a": b"2", "c": b"2", "d": b"2"})
    replace_report(tmp_path, {"e": b"3"})
    assert set(contents(tmp_path)) == {"e", LEDGER}


def test_a_ledger_cannot_reach_outside_its_folder(tmp_path):
    replace_report(tmp_path / "out", {"a": b"1"})
    (tmp_path / "mine").write_bytes(b"1")
    ledger = tmp_path / "out" / LEDGER
    ledger.write_text(ledger.read_text().replace('"a"', '"../mine"'))
    replace_report(tmp_path / "out", {"b": b"2"})
    assert (tmp_path / "mine").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [("{", "damaged"), ('{"format_version": 1}', "damaged"), ('{"format_version": 9}', "newer")],
)
def test_a_ledger_that_cannot_be_read_is_refused(text, words, tmp_path):
    (tmp_path / LEDGER).write_text(text)
    with pytest.raises(CheckpointError, match=words):
        replace_report(tmp_path, {"a": b"1"})
