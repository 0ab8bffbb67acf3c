"""Results -> one HTML page that needs no network and runs no script."""

import re
from functools import cache
from importlib import import_module
from pathlib import PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from pinnrl.analysis import wording
from pinnrl.analysis.results import Results
from pinnrl.analysis.structural import prose
from pinnrl.language.diagnostics import printable
from pinnrl.language.highlighting import highlighted_lines
from pinnrl.progress import Progress
from pinnrl.report import assumptions, digest, methods, structural, summary
from pinnrl.report.mathematics import typeset_model
from pinnrl.report.paragraph import paragraph
from pinnrl.report.results_json import spec_hash, versions
from pinnrl.resources import RESOURCES
lazy from pinnrl.report.figures import canvas, model, signals


def _prose(text: str) -> Markup:
    """Escapes text, and sets what stands in backticks as code."""
    return Markup(re.sub(r"`([^`]*)`", r"<code>\1</code>", str(escape(text))))


@cache
def environment() -> Environment:
    loader = FileSystemLoader(RESOURCES / "templates")
    found = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    found.filters.update(
        prose=_prose,
        number=wording.number,
        percent=wording.percent,
        with_error=wording.with_error,
        extent=summary.extent,
        unit=wording.unit_text,
        counted=wording.counted,
        count=assumptions.count_of,
        range=assumptions.range_of,
        symmetry=prose.symmetry,
    )
    found.globals["most_rows"] = wording.MOST_ROWS
    return found


def _figures(results: Results, progress: Progress) -> dict[str, Any]:
    if results.study is None:
        return {}
    scenes, drawn = (
        model.scenes(results.study),
        [name for name in results.analyses if name not in ("structural", "fit")],
    )
    with canvas.styled():
        progress("drawing figures", 0, len(drawn) + 1)
        figures = {"model": {"maps": model.solution_maps(scenes), "signals": signals.draw(scenes)}}
        for done, name in enumerate(drawn, 1):
            progress("drawing figures", done, len(drawn) + 1)
            figures[name] = import_module(f"pinnrl.report.figures.{name}").draw(results.analyses[name], scenes)
    return figures


@np.errstate(all="ignore")
def render_html(results: Results, progress: Progress) -> str:
    problem, rows, used = results.problem, summary.rows(results), versions(results)
    text = methods.methods(results, used["pinnrl"])
    page = environment().get_template("report.html")
    return page.render(
        results=results,
        problem=problem,
        study=results.study,
        fit=summary.fit_of(results),
        profile=summary.profile_of(results),
        rows=rows,
        brief=digest.brief(rows),
        parameter_groups=digest.parameter_groups(problem),
        noise_kinds=assumptions.noise_kinds(problem),
        paragraph=paragraph(results, rows),
        structural_groups=structural.groups(results.structural) if results.structural else [],
        sampling=prose.sampling(results.structural) if results.structural else "",
        assumptions=assumptions.assumptions(problem),
        mathematics=typeset_model(problem),
        extents=[assumptions.extent_of(problem, sensor) for sensor in problem.sensors],
        figures=_figures(results, progress),
        methods=text,
        references=methods.references(text),
        spec_name=PurePath(problem.source.name).name,
        spec_lines=map(Markup, highlighted_lines(printable(problem.source.text.expandtabs(4)).rstrip())),
        spec_hash=spec_hash(results),
        versions=used,
    )
