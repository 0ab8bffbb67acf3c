"""Errors in a spec: position, excerpt, caret, cause and fix."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pinnrl.language.source import Span

MOST_ERRORS = 20
_EXCERPT_WIDTH = 140
_UNSUPPORTED = "not supported yet: "


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or change its colours."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


@dataclass(frozen=True)
class Diagnostic:
    span: Span
    cause: str
    fix: str

    def __str__(self) -> str:
        span = self.span
        number, column = span.line, span.column - 1
        line = span.source.text[span.start - column :].partition("\n")[0]
        first = max(0, column - _EXCERPT_WIDTH // 2) if len(line) > _EXCERPT_WIDTH else 0
        excerpt = line[first : first + _EXCERPT_WIDTH]
        carets = "^" * max(1, min(span.end - span.start, len(excerpt) - column + first))
        margin = " " * len(str(number))
        return printable(
            f"{span.source.name}:{number}:{span.column}: error: {self.cause}\n"
            f"  {number} | {excerpt}\n"
            f"  {margin} | {' ' * (column - first)}{carets}\n"
            f"  {margin} = fix: {self.fix}"
        )


class SpecError(Exception):
    """The spec, its data or the call is wrong. Without diagnostics, it follows from an error already reported."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))

    @property
    def is_unsupported(self) -> bool:
        """Whether nothing is wrong with the spec but that it asks for more than there is."""
        return bool(self.diagnostics) and all(found.cause.startswith(_UNSUPPORTED) for found in self.diagnostics)


def error(span: Span, cause: str, fix: str) -> SpecError:
    return SpecError(Diagnostic(span, cause, fix))


def unsupported(span: Span, feature: str, fix: str = "remove it; this version cannot audit it") -> SpecError:
    return error(span, _UNSUPPORTED + feature, fix)


def suggest(word: str, choices: Iterable[str], otherwise: str) -> str:
    """A fix that names the nearest of `choices`, if any is near."""
    spelt = {choice.casefold(): choice for choice in sorted(choices)}
    near = difflib.get_close_matches(word.casefold()[:100], spelt, n=1, cutoff=0.65)
    return f"did you mean `{spelt[near[0]]}`?" if near else otherwise


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


class Errors:
    """Collects the errors of one run, so that a user sees them together."""

    def __init__(self, is_quiet: bool = False) -> None:
        self._found: dict[Diagnostic, None] = {}
        self._is_quiet = is_quiet

    def add(self, failure: SpecError) -> None:
        self._found.update(dict.fromkeys(failure.diagnostics))
        if len(self._found) >= MOST_ERRORS and not self._is_quiet:
            self.raise_any()

    @property
    def any(self) -> bool:
        return bool(self._found)

    @contextmanager
    def collect(self) -> Iterator[None]:
        try:
            yield
        except SpecError as failure:
            self.add(failure)

    def raise_any(self) -> None:
        if self._found:
            raise SpecError(*sorted(self._found, key=lambda found: found.span.start)) from None
