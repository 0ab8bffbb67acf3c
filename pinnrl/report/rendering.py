"""Results -> the files of the formats asked for."""

from collections.abc import Collection

from pinnrl.analysis.results import Results
from pinnrl.progress import Progress
from pinnrl.report.bundle import EXPORTS, FILE_NAMES, Bundle
from pinnrl.report.record import with_record
from pinnrl.report.results_json import to_document, to_text
lazy from pinnrl.report.exports import exports
lazy from pinnrl.report.html import render_html
lazy from pinnrl.report.pdf import INSTALL_HINT, render_pdf


def render(results: Results, formats: Collection[str], progress: Progress) -> Bundle:
    contents, exported, notes = {}, dict[str, bytes](), []
    document = to_document(results) if {"html", "json"} & set(formats) else {}
    if set(formats) - {"json"}:
        html = render_html(results, progress)
        if "html" in formats:
            contents["html"] = with_record(html, results, document).encode("utf-8", "replace")
        if not EXPORTS.isdisjoint(formats):
            exported = exports(html, formats)
        if "pdf" in formats:
            progress("laying out the PDF", 0, 0)
            if pdf := render_pdf(html):
                contents["pdf"] = pdf
            else:
                notes.append(f"report.pdf was not written: {INSTALL_HINT}")
    if "json" in formats:
        contents["json"] = (to_text(document) + "\n").encode("utf-8", "replace")
    files = {FILE_NAMES[kind]: content for kind, content in contents.items()} | exported
    return Bundle(files, notes, bool(results.failures))
