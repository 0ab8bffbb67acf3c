"""Holds a report against its recomputation: the embedded results, and everything that the page shows."""

import difflib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bs4 import BeautifulSoup, Tag

from pinnrl.analysis.wording import NUMBER, parsed

# These describe how a result was reached, which rounding can change on another machine.
_INCIDENTAL = re.compile(
    r"^(findings|verdicts|advice|accuracy|provenance\.(versions|device)|pinn)\b|\.(curve|scanned|checks|other_optima|escapes|limit"
    r"|paragraph|starts\w*|singular_value\w*|\w*eigenvectors|\w*disruptive|\w+_error(?<!standard_error)|other_estimates)\b"
)
_LEAST_ACCURACY, _MOST_STATED_ERROR = 1e-6, 1e-3
_BLOCKS = ("title", "h1", "h2", "h3", "p", "tr", "li", "blockquote", "figcaption", "div", "nav", "style", "body")


@dataclass(frozen=True)
class Difference:
    where: str
    stated: str
    recomputed: str
    matters: bool  # it lies beyond the stated accuracy


@dataclass(frozen=True)
class Comparison:
    values: int
    passages: int
    differences: list[Difference]


def compare(
    stated: dict[str, Any], page: BeautifulSoup, recomputed: dict[str, Any], own_page: BeautifulSoup
) -> Comparison:
    pairs = list(_leaves(stated, recomputed, ""))
    fractions = [(a, b) for _, a, b, _ in pairs if isinstance(b, float) and b != float(f"{b:.10g}")]
    is_same_code = stated["provenance"]["versions"].get("pinnrl") == recomputed["provenance"]["versions"]["pinnrl"]
    is_same_device = stated["provenance"].get("device") == recomputed["provenance"]["device"]
    # Where this machine rounds like the author's, everything must be equal.
    is_reproduced = is_same_code and is_same_device and sum(a != b for a, b in fractions) <= 0.1 * len(fractions)
    accuracy = 0.0 if is_reproduced else max(10 * _error_of(recomputed), _LEAST_ACCURACY)
    # Another version may have had another solver, with an error of its own.
    accuracy += 0.0 if is_same_code else 2 * min(_error_of(stated), _MOST_STATED_ERROR)
    found = []
    for path, first, second, size in pairs:
        if first != second or isinstance(first, bool) != isinstance(second, bool):
            is_free = not is_reproduced and bool(_INCIDENTAL.search(path) or (first is _ABSENT and not is_same_code))
            is_free |= path.startswith("provenance.versions.")
            is_near = (
                _is_number(first)
                and _is_number(second)
                and abs(first - second) <= _allowance(path, size, accuracy, recomputed)
            )
            found.append(Difference(path, _shown(first), _shown(second), not (is_free or is_near)))
    passages, own = _passages(page), _passages(own_page)
    found += _on_the_page(passages, own, accuracy, is_same_code)
    return Comparison(len(pairs), len(passages), found)


def _error_of(results: dict[str, Any]) -> float:
    error = accuracy.get("relative_error") if isinstance(accuracy := results.get("accuracy"), dict) else None
    return max(error, 0.0) if isinstance(error, float) and _is_number(error) else 0.0


_ABSENT = object()


def _leaves(first: Any, second: Any, path: str, size: float = 0.0) -> Iterator[tuple[str, Any, Any, float]]:
    """With the size that each is judged by: its own, or the largest in its vector."""
    if isinstance(first, dict) and isinstance(second, dict):
        for key in {**second, **first}:
            yield from _leaves(first.get(key, _ABSENT), second.get(key, _ABSENT), f"{path}.{key}".lstrip("."))
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        largest = max((abs(each) for each in second if _is_number(each)), default=0.0) * ("eigenvalues" not in path)
        for index, pair in enumerate(zip(first, second, strict=True)):
            yield from _leaves(*pair, f"{path}.{index}", largest)
    else:
        yield path, first, second, max(size, abs(second)) if _is_number(second) else 0.0


def _allowance(path: str, size: float, accuracy: float, recomputed: dict[str, Any]) -> float:
    """An estimate or an end of an interval is as exact as a small share of its standard error."""
    if not accuracy:
        return 1e-9 * size + 1e-13 * bool(_INCIDENTAL.search(path))
    bounds = recomputed.get("fisher", {}).get("sd") or recomputed.get("fit", {}).get("standard_error", {})
    named = re.match(r"(?:point|fit\.estimate|profile|region\.extent)\.([^.]+)", path)
    if named and (bound := bounds.get(named[1])):
        return 0.02 * bound
    return accuracy * (1 if "correlation" in path or "share" in path else size)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e308


def _shown(value: Any) -> str:
    return "nothing" if value is _ABSENT else repr(value)[:200]


def _passages(page: BeautifulSoup) -> list[tuple[str, str]]:
    """Each block's kind and text, with whatever could hide or restyle it. Figures count by their descriptions."""
    texts: dict[int, tuple[str, list[str]]] = {}
    for node in page.descendants:
        block = node if isinstance(node, Tag) and node.name in _BLOCKS else node.find_parent(_BLOCKS)
        _, parts = texts.setdefault(id(block), (block.name if block else "", []))
        if not isinstance(node, Tag):
            parts.append(str(node))
            continue
        marks = {
            key: value
            for key, value in node.attrs.items()
            if key in ("alt", "hidden") or (key == "style" and node.name != "img")
        }
        parts.append(
            " | " * (node.name == "td")
            + f"[{node.name}]" * (node.name == "script")
            + f"[{' '.join(map(str, marks.values())) or 'hidden'}]" * bool(marks)
        )
    return [(kind, text) for kind, parts in texts.values() if (text := " ".join("".join(parts).split()))]


def _on_the_page(
    stated: list[tuple[str, str]], own: list[tuple[str, str]], accuracy: float, is_same_code: bool
) -> Iterator[Difference]:
    """Passages are paired by their words, and then their numbers are compared."""
    words = [[(kind, NUMBER.sub("#", text)) for kind, text in passages] for passages in (stated, own)]
    for tag, start, stop, own_start, own_stop in difflib.SequenceMatcher(
        None, words[0], words[1], autojunk=False
    ).get_opcodes():
        first, second = stated[start:stop], own[own_start:own_stop]
        if tag != "equal":
            is_table = any(kind == "tr" and not text.startswith("Versions") for kind, text in (*first, *second))
            texts = (" / ".join(text for _, text in each)[:300] or "nothing" for each in (first, second))
            yield Difference(
                "the page",
                next(texts),
                next(texts),
                (is_table or is_same_code) and not _are_versions(*first, *second),
            )
            continue
        for (kind, text), (_, expected) in zip(first, second, strict=True):
            if text != expected:
                is_of_the_solver = not is_same_code and kind != "tr" and "noise-weighted Jacobian" in expected
                is_near = all(
                    _is_near(*pair, accuracy)
                    for pair in zip(NUMBER.findall(text), NUMBER.findall(expected), strict=True)
                )
                yield Difference(
                    "the page",
                    *_around_the_change(text, expected),
                    not (is_near or is_of_the_solver or text.startswith("Versions")),
                )


def _are_versions(*passages: tuple[str, str]) -> bool:
    return all(kind == "tr" and text.startswith("Versions") for kind, text in passages)


def _is_near(stated: str, expected: str, accuracy: float) -> bool:
    """On another machine a value may round to the next last digit, and a rounding error may be anything."""
    (first, _), (second, digit) = parsed(stated), parsed(expected)
    is_noise = max(abs(first), abs(second)) < 1e-12
    return stated == expected or (
        bool(accuracy) and (is_noise or math.isclose(first, second, rel_tol=accuracy, abs_tol=1.01 * digit))
    )


def _around_the_change(first: str, second: str) -> tuple[str, str]:
    start = max(
        0, next((i for i, pair in enumerate(zip(first, second, strict=False)) if len(set(pair)) > 1), len(second)) - 80
    )
    return "…" * bool(start) + first[start : start + 200], "…" * bool(start) + second[start : start + 200]
