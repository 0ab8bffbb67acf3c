"""Recomputes a report from the record that it carries. Its spec is parsed like any other, and no other file is read."""

import json
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup

from pinnrl import compiler
from pinnrl.analysis.results import Settings
from pinnrl.files.errors import FileError
from pinnrl.files.paths import MOST_DATA_BYTES, MOST_SPEC_BYTES, read_bytes
from pinnrl.language.source import Source
from pinnrl.progress import Progress
from pinnrl.report.comparison import Comparison, compare
from pinnrl.report.html import render_html
from pinnrl.report.record import MARK, record_of
from pinnrl.report.results_json import to_document


def verify(path: Path, progress: Progress) -> tuple[Comparison, dict[str, tuple[Any, Any]]]:
    """Also each version that differs: the report's, and this installation's."""
    page = BeautifulSoup(read_bytes(path, str(path), MOST_DATA_BYTES), "html.parser", from_encoding="utf-8")
    if len(marked := page.find_all("template", id=MARK)) != 1:
        raise FileError(
            f"`{path}` carries no record to recompute it from",
            "give a report.html, compiled with this version or a later one",
        )
    try:
        record = json.loads("".join(map(str, marked[0].extract().children)))
        stated = record["results"]
        provenance, versions = stated["provenance"], dict(stated["provenance"]["versions"])
        source = Source.of(Path(record["name"]).name, provenance["spec"][:MOST_SPEC_BYTES])
        settings = Settings(int(provenance["seed"]), float(provenance["tolerance"]))
        checked = compiler.check(
            source, record["data"], provenance["analyze"], [str(each) for each in provenance["set"]]
        )
    except ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError:
        raise FileError(
            f"the record in `{path}` is damaged", "ask its author for the report as it was written"
        ) from None
    results = compiler.analyse(checked, settings.seed, settings.tolerance, progress)
    recomputed = record_of(results, to_document(results))["results"]
    own_page = BeautifulSoup(render_html(results, progress), "html.parser")
    ours = recomputed["provenance"]["versions"]
    changed = {name: (versions[name], own) for name, own in ours.items() if versions.get(name, own) != own}
    return compare(stated, page, recomputed, own_page), changed
