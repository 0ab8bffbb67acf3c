"""The rendered files of a report, which are written together."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pinnrl.files.output import write_atomically

FILE_NAMES = {"html": "report.html", "pdf": "report.pdf", "json": "results.json"}
_WITHOUT_FAILURES = b'"failures": {}'  # in the JSON and in the page's record; in a user's text, quotes are escaped
EXPORTS = frozenset({"svg", "csv", "tex"})


@dataclass(frozen=True)
class Written:
    paths: list[Path]
    notes: list[str]


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]
    notes: list[str]  # on what could not be rendered
    has_failures: bool

    def write(self, folder: Path) -> Written:
        earlier, notes = [name for name in FILE_NAMES.values() if (folder / name).is_file()], list(self.notes)
        kept = [name for name in earlier if self.has_failures and _is_worth_keeping(folder, name)]
        write_atomically(folder, self.files, kept)
        if kept:
            notes.append(f"the earlier report is kept in {folder / 'previous'}")
        if stale := [name for name in earlier if name not in self.files]:
            notes.append(f"from an earlier run, and not updated: {', '.join(stale)}")
        return Written([folder / name for name in self.files], notes)


def _is_worth_keeping(folder: Path, name: str) -> bool:
    """A file from a failed run must not replace a good one in `previous`. A PDF goes by the files beside it."""
    for witness in (name, "report.html", "results.json"):
        with suppress(OSError):
            if witness != "report.pdf":
                return _WITHOUT_FAILURES in (folder / witness).read_bytes()
    return not (folder / "previous" / name).exists()
