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
    headings = ["", "estimate" if "fit" in results.analyses else "value", "standard error"]
    headings += [f"{percent(profile.level)} interval"] if profile else []
    table = Table(*(Column(heading, overflow="fold") for heading in [*headings, "verdict"]), box=box.SIMPLE_HEAD)
    for row in rows:
        cells = [row.name, f"{row.value} {row.unit}".strip(), row.error, *[row.interval] * bool(profile)]
        table.add_row(*map(plain, cells), plain(row.verdict, _COLOURS[row.tone]))
    console.print(table)
