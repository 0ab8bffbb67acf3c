"""Progress and the closing verdict table, for the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Column, Table
from rich.text import Text

from pinnrl.language.diagnostics import printable
from pinnrl.progress import Progress

if TYPE_CHECKING:
    from pinnrl.analysis.results import Results

_COLOURS = {"good": "green", "weak": "yellow", "bad": "red"}


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading the spec", total=None)

        def show(description: str, done: int, total: int) -> None:
            bar.tasks[0].total = total or None  # `update` cannot take a total away again
            bar.update(task, description=description, completed=done)

        yield show


def print_verdicts(results: "Results") -> None:
    from pinnrl.analysis.wording import percent
    from pinnrl.report import summary

    def plain(text: str, style: str = "") -> Text:
        return Text(printable(text).replace("`", ""), style)

    console, rows, profile = Console(), summary.rows(results), summary.profile_of(results)
    if not console.is_terminal:
        console.width = 160  # a log should not fold the table
    for finding in results.findings:
        console.print(plain(f"{finding.severity.name.lower()}: {finding.title}", "bold" * (not finding.severity)))
    columns = {"": [plain(row.name) for row in rows]}
    if results.is_numeric:
        columns["estimate" if "fit" in results.analyses else "value"] = [
            plain(f"{r.value} {r.unit}".strip()) for r in rows
        ]
    if structural := results.structural:
        columns["structural"] = [plain(row.structural, _COLOURS[row.structural_tone]) for row in rows]
    if results.is_numeric:
        columns["standard error"] = [plain(row.error) for row in rows]
        columns |= {f"{percent(profile.level)} interval": [plain(row.interval) for row in rows]} if profile else {}
        columns["verdict"] = [plain(row.verdict, _COLOURS[row.tone]) for row in rows]
    elif structural:
        columns["evidence"] = [plain(structural.verdicts[row.name].evidence) for row in rows]
    table = Table(*(Column(heading, overflow="fold") for heading in columns), box=box.SIMPLE_HEAD)
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*cells)
    console.print(table)
    if structural and structural.combinations and structural.combinations != results.problem.names:
        console.print(plain(f"determined: {', '.join(structural.combinations)}"))
