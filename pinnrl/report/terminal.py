"""Progress and the closing verdict table, for the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar
from rich.table import Column, Table
from rich.text import Text

from pinnrl.language.diagnostics import printable
from pinnrl.progress import Progress
lazy from pinnrl.analysis.results import Results
lazy from pinnrl.analysis.wording import percent
lazy from pinnrl.report import summary

Styled = tuple[str, str]  # a text and its style
_COLOURS = {"good": "green", "weak": "yellow", "bad": "red"}


@contextmanager
def progress_bar() -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Bar(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("reading the spec", total=None)

        def show(description: str, done: int, total: int) -> None:
            bar.tasks[0].total, bar.tasks[0].finished_time = total or None, None  # which `update` cannot undo
            bar.update(task, description=description, completed=done)

        yield show


@dataclass(frozen=True)
class Verdicts:
    findings: list[Styled]
    columns: dict[str, list[Styled]]
    determined: str

    @classmethod
    def of(cls, results: Results) -> Verdicts:
        rows, profile, structural = summary.rows(results), summary.profile_of(results), results.structural
        columns = {"": [(row.name, "") for row in rows]}
        if results.is_numeric:
            heading = "estimate" if "fit" in results.analyses else "value"
            columns[heading] = [(f"{row.value} {row.unit}".strip(), "") for row in rows]
        if structural:
            columns["structural"] = [(row.structural, _COLOURS[row.structural_tone]) for row in rows]
        if results.is_numeric:
            columns["standard error"] = [(row.error, "") for row in rows]
            columns |= {f"{percent(profile.level)} interval": [(row.interval, "") for row in rows]} if profile else {}
            columns["verdict"] = [(row.verdict, _COLOURS[row.tone]) for row in rows]
        elif structural:
            columns["evidence"] = [(structural.verdicts[row.name].evidence, "") for row in rows]
        findings = [(f"{f.severity.name.lower()}: {f.title}", "bold" * (not f.severity)) for f in results.findings]
        combinations = (
            structural.combinations if structural and structural.combinations != results.problem.names else []
        )
        return cls(findings, columns, ", ".join(combinations))

    def print(self) -> None:
        def plain(text: str, style: str = "") -> Text:
            return Text(printable(text).replace("`", ""), style)

        console = Console()
        if not console.is_terminal:
            console.width = 160  # a log should not fold the table
        for finding in self.findings:
            console.print(plain(*finding))
        table = Table(*(Column(heading, overflow="fold") for heading in self.columns), box=box.SIMPLE_HEAD)
        for cells in zip(*self.columns.values(), strict=True):
            table.add_row(*(plain(*cell) for cell in cells))
        console.print(table)
        if self.determined:
            console.print(plain(f"determined: {self.determined}"))
