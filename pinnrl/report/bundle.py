"""The rendered files of a report, which are written together."""

import json
from dataclasses import dataclass
from pathlib import Path

from pinnrl.files.output import write_atomically

FILE_NAMES = {"html": "report.html", "pdf": "report.pdf", "json": "results.json"}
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
        kept = earlier if self.has_failures and not _has_failures(folder) else []
        write_atomically(folder, self.files, kept)
        if kept:
            notes.append(f"the earlier report is kept in {folder / 'previous'}")
        if stale := [name for name in earlier if name not in self.files]:
            notes.append(f"from an earlier run, and not updated: {', '.join(stale)}")
        return Written([folder / name for name in self.files], notes)


def _has_failures(folder: Path) -> bool:
    """Whether the report in a folder is known to be from a failed run, and so not worth keeping over a good one."""
    try:
        return bool(json.loads((folder / FILE_NAMES["json"]).read_bytes())["failures"])
    except OSError, ValueError, LookupError, TypeError:
        return False
