"""The page that lists the reports of several specs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pinnrl.files.output import write_atomically
lazy from pinnrl.report.html import environment

OUTCOMES = {0: ("done", "good"), 1: ("a gate is not met", "weak"), 2: ("refused", "bad"), 3: ("incomplete", "bad")}


@dataclass(frozen=True)
class Entry:
    spec: str
    status: int
    summary: str  # or the error
    title: str = ""
    link: str = ""


def write_index(entries: Sequence[Entry], folder: Path) -> Path:
    page = environment().get_template("index.html").render(entries=entries, outcomes=OUTCOMES)
    write_atomically(folder, {"index.html": page.encode("utf-8", "replace")})
    return folder / "index.html"
