"""From results to a verdict, and to a folder with the whole report."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlkit.common.errors import require
from rlkit.common.options import check_value
from rlkit.common.secrecy import without_secrets
from rlkit.evaluation import Results
from rlkit.report import tables
from rlkit.report.findings import compare
from rlkit.report.folder import replace_report
from rlkit.report.study import Reference, Study
from rlkit.report.wording import word
from rlkit.run import disk

PAGE = "report.html"


@dataclass(frozen=True)
class Report:
    page: Path
    verdict: str
    files: tuple[Path, ...] = field(repr=False)  # all that were written, with the page
    findings: tuple[dict[str, Any], ...] = field(repr=False)  # the verdict as JSON data


def verdict(
    results: Results, baseline: str | None = None, reference: Reference | None = None
) -> str:
    """How each method compares with the baseline, by default the first, in plain text."""
    study = Study(results, baseline, reference)
    return str(word(study, compare(study)))


def write_report(
    results: Results,
    out: disk.PathLike,
    *,
    baseline: str | None = None,
    reference: Reference | None = None,
    title: str | None = None,
) -> Report:
    """Writes a page, figures and tables into the folder `out`, in place of an earlier report.

    `reference` gives each task the scores that count as 0 and 1.
    """
    folder, title = disk.as_path(out), check_value("title", title, str | None)
    study = Study(results, baseline, reference)
    for package in ("matplotlib", "jinja2"):
        require(package, "report")
    from rlkit.report.figures import Painter
    from rlkit.report.page import render_page

    findings = compare(study)
    words, painter = word(study, findings), Painter(study, findings)
    pictures = painter.pictures()
    files = {"scores.csv": tables.scores_csv(study)}
    if study.final.block:
        files["aggregates.csv"] = tables.aggregates_csv(study)
        files["table.tex"] = tables.as_latex(tables.aggregates(study, study.final, findings))
    for name, picture in pictures.items():
        files |= {f"{name}.png": picture.png, f"{name}.pdf": picture.pdf}
    files[PAGE] = render_page(
        without_secrets(title or results.title or "Results"), words, painter, pictures
    )
    replace_report(folder, files)
    paths = tuple(folder / name for name in files)
    return Report(folder / PAGE, str(words), paths, tuple(each.as_json() for each in findings))
