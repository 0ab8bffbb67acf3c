"""The table of analyses and their options. Modules load only when they run, so `check` stays quick."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

from pinnrl.language.diagnostics import Errors, error, listed, suggest, unsupported
from pinnrl.language.syntax import Node

Plan = dict[str, dict[str, Any]]  # each analysis to run, in order, with its options


@dataclass(frozen=True)
class Option:
    allows: Callable[[float | str], bool]
    wanted: str


ANALYSES: Mapping[str, Mapping[str, Option]] = {
    "structural": {
        "time_limit": Option(lambda v: isinstance(v, float) and 0 < v <= 1e6, "seconds, from above 0 to 1e6")
    },
    "fit": {"starts": Option(lambda v: v in range(10_001), "a whole number from 0 to 10000")},
    "sensitivity": {},
    "fisher": {},
    "conditioning": {},
    "profile": {
        "level": Option(lambda v: isinstance(v, float) and 0.1 <= v < 1, "a probability from 0.1 to below 1"),
        "threshold": Option(lambda v: v == "chi2", '"chi2"'),
    },
}
DEFAULT = ("structural", "sensitivity", "fisher", "conditioning", "profile")
_LATER = (
    *("region", "multiscale", "manifold", "calibration", "design"),
    *(f"pinn.{name}" for name in ("fit", "training", "sensitivity", "profile", "calibration")),
)


def load(name: str) -> ModuleType:
    return import_module(f"pinnrl.analysis.{name}")


def needs_numbers(plan: Plan) -> bool:
    return bool(plan.keys() - {"structural"})


def plan(
    statements: Sequence[Node], has_data: bool, is_generic: bool, constant: Callable[[Node, str], float], errors: Errors
) -> Plan:
    asked: Plan = {}
    for request in (request for statement in statements for request in statement):
        with errors.collect():
            path, *keywords = request
            name = _known(path)
            if name == "fit" and not has_data:
                raise error(path.span, "`fit` needs data", 'give each sensor a file: `from "data.csv"`')
            for key, value in keywords:
                if key.text in asked.setdefault(name, {}):
                    raise error(key.span, f"`{key.text}` is given twice", "remove one of the two")
                asked[name][key.text] = _option(name, key, value, constant)
            asked.setdefault(name, {})
    wanted = {*(asked if statements else DEFAULT[:1] if is_generic else DEFAULT), *["fit"] * has_data}
    return {name: asked.get(name, {}) for name in ANALYSES if name in wanted}


def _known(path: Node) -> str:
    name = ".".join(part.text for part in path)
    if name in _LATER:
        raise unsupported(path.span, f"the analysis `{name}`", f"choose from {listed(ANALYSES)}")
    if name not in ANALYSES:
        raise error(path.span, f"unknown analysis `{name}`", suggest(name, ANALYSES, f"choose from {listed(ANALYSES)}"))
    return name


def _option(analysis: str, key: Node, value: Node, constant: Callable[[Node, str], float]) -> float | str:
    options = ANALYSES[analysis]
    if key.text not in options:
        fix = suggest(key.text, options, f"its options are {listed(options)}" if options else "it has none; remove it")
        raise error(key.span, f"`{analysis}` has no option `{key.text}`", fix)
    given = value.text if value.kind == "string" else constant(value, "an option")
    if not options[key.text].allows(given):
        raise error(value.span, f"`{key.text}` cannot be {value.span.text}", f"write {options[key.text].wanted}")
    return given
