"""What every analysis gives back."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol


class Severity(IntEnum):
    PROBLEM = 0
    CAUTION = 1
    NOTE = 2


@dataclass(frozen=True)
class Finding:
    """In its text, names stand in backticks."""

    severity: Severity
    title: str
    detail: str
    advice: str


class Result(Protocol):
    def to_json(self) -> dict[str, Any]: ...

    def findings(self) -> list[Finding]: ...

    def methods(self) -> str: ...
