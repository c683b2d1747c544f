"""The HTML page, which holds its figures and its style, and has no script."""

import base64
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup, escape

from rlkit.common.version import __version__
from rlkit.common.wording import counted
from rlkit.report import tables
from rlkit.report.figures import Painter, Picture
from rlkit.report.findings import ALPHA
from rlkit.report.study import RESAMPLES
from rlkit.report.text import ranged, visible
from rlkit.report.wording import Verdict


def render_page(
    title: str, verdict: Verdict, painter: Painter, pictures: dict[str, Picture]
) -> bytes:
    study, findings = painter.study, painter.findings
    engine = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    engine.filters["base64"] = lambda data: Markup(base64.b64encode(data).decode())
    engine.filters["lines"] = lambda text: escape(visible(text, keep="\n\t"))
    template = engine.from_string((files(__package__) / "page.html").read_text("utf-8"))
    seeds = [len(runs) for tasks in study.raw.values() for runs in tasks.values()]
    notes = list(study.scaled_results.notes)
    if painter.lettering.lacking:
        notes.append("No installed font has some characters of these names: figures show codes.")
    sections = [
        {
            "key": measure.key,
            "name": measure.name.capitalize(),
            "prefix": "area-" * (measure.key == "area"),
            "aggregates": tables.aggregates(study, measure, []),
            "comparisons": tables.comparisons(study, measure, findings),
            "per_task": tables.per_task(study, measure.key),
        }
        for measure in study.measures
        if measure.block
    ]
    return template.render(
        title=title,
        size=[
            counted(len(study.methods), "method"),
            counted(len(study.tasks), "task"),
            ranged(seeds, "seed"),
            counted(len(study.results), "run"),
        ],
        study=study,
        verdict=verdict,
        colors={method: look.color for method, look in painter.looks.items()},
        pictures=pictures,
        curves=[picture for name, picture in pictures.items() if name.startswith("curves")],
        sections=sections,
        config=tables.config_differences(study),
        throughput=tables.throughput(study),
        missing=[run for run in study.results if run.status != "done"],
        notes=notes,
        tests=sum(bool(finding.pairs) for finding in findings),
        alpha=ALPHA,
        resamples=f"{RESAMPLES:,}",
        version=__version__,
    ).encode()


def _shown(value: Any) -> Any:
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return visible(value) if is_plain else value
