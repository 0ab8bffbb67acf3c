"""A compiler for identifiability audits."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from pinnrl import analysis, hardware
from pinnrl.files.errors import FileError
from pinnrl.hardware import HardwareError
from pinnrl.language.diagnostics import SpecError
from pinnrl.untrustworthy import Untrustworthy
lazy from pinnrl.audit import Audit
lazy from pinnrl.compiler import analyse, check
lazy from pinnrl.files.paths import DataFolder, read_spec
lazy from pinnrl.language.source import Source
lazy from pinnrl.progress import silent

__all__ = ["FileError", "HardwareError", "SpecError", "Untrustworthy", "analysis", "compile"]


def compile(
    spec: str | os.PathLike[str],
    *,
    analyze: str | None = None,
    seed: int = 0,
    tolerance: float = 1e-3,
    data_root: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, float | str] | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Audit:
    """Checks a spec and runs its analyses. A string with a line break is the spec's text; anything else is its path.

    Raises SpecError if the spec or its data are wrong, FileError if the spec cannot be read, and HardwareError if the
    device or the cluster cannot be used. An analysis without a trustworthy result is listed in the audit's `failures`.
    """
    if isinstance(spec, str) and ("\n" in spec or "\r" in spec):
        source, folder = Source.of("spec.pid", spec), Path.cwd()
    else:
        source, folder = read_spec(Path(spec)), Path(spec).parent
    changes = [f"{name} = {value}" for name, value in (overrides or {}).items()]
    checked = check(source, DataFolder(folder, None if data_root is None else Path(data_root)), analyze, changes)
    with hardware.chosen(device, scheduler, warnings.warn):
        return Audit(analyse(checked, seed, tolerance, silent))
