"""Two records -> what differs, in words."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pinnrl.analysis.wording import number
from pinnrl.language.spacing import one_line
from pinnrl.language.syntax import Node
from pinnrl.report.difference.record import PRACTICAL, Figure, Record

ABSENT = "–"
_NAME_OR_NUMBER = re.compile(r"(`[^`]*`)|−?[0-9]+(?:\.[0-9]+)?(?:×10[⁻⁰¹²³⁴-⁹]+)?")
_HASH_DIGITS = 12
_WITHOUT_SUBJECT = ("title", "note", "time", "analyze", "steady")


@dataclass(frozen=True)
class Table:
    title: str
    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]  # each starts with the user's name or text that it is about


@dataclass(frozen=True)
class Difference:
    names: tuple[str, str]
    statements: list[tuple[str, str]]  # before and after; empty for one that is added or removed
    tables: list[Table]
    notes: list[str]


def compare(before: Record, after: Record) -> Difference:
    notes, statements = [], []
    if before.statements is not None and after.statements is not None:
        statements = _statements(before.statements, after.statements)
    elif before.spec_hash != after.spec_hash:
        notes.append("The specs differ, if only in layout. One audit lacks a readable text, so no statement is listed.")
    if not (before.has_practical and after.has_practical):
        notes.append("The practical verdicts are not compared, since an audit is too old to hold them.")
    figures = list(_figures(before, after))
    data = [
        (name, (old or ABSENT)[:_HASH_DIGITS], (new or ABSENT)[:_HASH_DIGITS])
        for name, old, new in _unequal(before.data, after.data)
    ]
    verdicts = list(_verdicts(before, after, {row[0] for row in figures}))
    if not (verdicts or figures):
        notes.append("No verdict, estimate, standard error or interval has changed beyond numerical error.")
    if not (statements or data) and (before.spec_hash == after.spec_hash or (before.statements and after.statements)):
        notes.append("The experiment is the same.")
    settings = [(name, old, new) for name, old, new in _unequal(before.settings, after.settings) if old and new]
    tables = [
        Table("Data", ("file", "SHA-256 before", "after"), data),
        Table("Verdicts", ("of", "verdict", "before", "after"), verdicts),
        Table("Numbers", ("of", "number", "before", "after", "ratio"), figures),
        Table("Settings and versions", ("of", "before", "after"), settings),
    ]
    return Difference((before.name, after.name), statements, [table for table in tables if table.rows], notes)


def _unequal[K, V](before: Mapping[K, V], after: Mapping[K, V]) -> Iterator[tuple[K, V | None, V | None]]:
    return ((key, before.get(key), after.get(key)) for key in {**after, **before} if before.get(key) != after.get(key))


def _statements(before: Sequence[Node], after: Sequence[Node]) -> list[tuple[str, str]]:
    """A removed and an added statement on one subject are one change."""
    removed, added = _without(before, after), _without(after, before)
    earlier = defaultdict(list)
    for statement in removed:
        earlier[_subject(statement)].append(one_line(statement.span.text))
    changes = [(olds.pop(0) if (olds := earlier[_subject(new)]) else "", one_line(new.span.text)) for new in added]
    return changes + [(old, "") for olds in earlier.values() for old in olds]


def _without(statements: Sequence[Node], others: Sequence[Node]) -> list[Node]:
    alike = defaultdict(list)
    for statement in statements:
        alike[statement.shape].append(statement)
    for other in others:
        del alike[other.shape][-1:]
    return [statement for left in alike.values() for statement in left]


def _subject(statement: Node) -> object:
    if statement.kind in _WITHOUT_SUBJECT:
        return statement.kind
    if statement.kind == "boundary":
        return statement[2].shape
    return statement.kind, next((node.text for node in statement.walk() if node.kind == "name"), "")


def _verdicts(before: Record, after: Record, moved: set[str]) -> Iterator[tuple[str, ...]]:
    def wording(verdict: str | None) -> str:
        return _NAME_OR_NUMBER.sub(lambda found: found[1] or "#", verdict or "")

    for (topic, name), old, new in _unequal(before.verdicts, after.verdicts):
        if topic == PRACTICAL:
            # Numerical error can tip a rounded number, so those count only if the numbers behind them have moved.
            is_rounding = wording(old) == wording(new) and name not in moved
            if is_rounding or not (before.has_practical and after.has_practical):
                continue
        yield name, topic, *(ABSENT if words is None else words.replace("`", "") for words in (old, new))


def _figures(before: Record, after: Record) -> Iterator[tuple[str, ...]]:
    names = {name: place for place, name in enumerate(dict.fromkeys(n for _, n in [*after.figures, *before.figures]))}
    unequal = sorted(_unequal(before.figures, after.figures), key=lambda change: names[change[0][1]])
    for (topic, name), old, new in unequal:
        if old and new and math.isfinite(old.value) and math.isfinite(new.value):
            if abs(new.value - old.value) > old.slack + new.slack:
                ratio = new.value / old.value if old.value else 0.0
                shown = "×" + _apart(1.0, ratio)[1] if 0 < ratio < math.inf else ABSENT
                yield name, topic, *_apart(old.value, new.value), shown
        elif _shown(old) != _shown(new):
            yield name, topic, _shown(old), _shown(new), ABSENT


def _apart(old: float, new: float) -> tuple[str, str]:
    """With enough digits to show that they differ."""
    digits = next((digits for digits in range(3, 12) if number(old, digits - 1) != number(new, digits - 1)), 12)
    return number(old, digits), number(new, digits)


def _shown(figure: Figure | None) -> str:
    if figure is None:
        return ABSENT
    return "unknown" if math.isnan(figure.value) else "unbounded" if math.isinf(figure.value) else number(figure.value)
