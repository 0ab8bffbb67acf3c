"""Lowers `prior`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from pinnrl.language.diagnostics import Errors, error, listed, suggest
from pinnrl.language.source import Span
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer
from pinnrl.model.noise import bind_arguments, family_name

_ARGUMENTS = {"normal": ("mean", "sd"), "lognormal": ("median", "sd_of_log")}
_MEANINGS = {"mean": "mean", "median": "median", "sd": "standard deviation", "sd_of_log": "sd of the logarithm"}


@dataclass(frozen=True)
class Prior:
    """One more observation of a parameter, or of its logarithm."""

    symbol: sp.Symbol
    centre: float  # the mean, or the median
    sd: float
    is_logarithmic: bool
    span: Span


def lower_priors(lowerer: Lowerer, statements: Sequence[Node], errors: Errors) -> tuple[Prior, ...]:
    priors: dict[sp.Symbol, Prior] = {}
    for statement in (statement for statement in statements if statement.kind == "prior"):
        with errors.collect():
            for prior in _lower_prior(lowerer, *statement):
                if priors.setdefault(prior.symbol, prior) is not prior:
                    raise error(statement[0].span, f"`{statement[0].text}` has a prior already", "remove one of them")
    return tuple(priors.values())


def _lower_prior(lowerer: Lowerer, name: Node, call: Node) -> list[Prior]:
    """A name that stands for several parameters gives each of them the prior."""
    declared = [declaration.name.text for declaration in lowerer.names.of_kind("parameter")]
    if name.text not in declared:
        fix = suggest(name.text, declared, f"name a parameter: {listed(declared[:20])}")
        raise error(name.span, f"`{name.text}` is not a parameter, so it can have no prior", fix)
    family = family_name(call)
    if family.kind != "name" or family.text not in _ARGUMENTS:
        fix = "write `normal(mean, sd)` or `lognormal(median, sd_of_log)`"
        raise error(family.span, f"`{family.span.text}` is not a family of priors", fix)
    nodes = bind_arguments(call, _ARGUMENTS[family.text], f"{family.text}(2, 0.1)", _MEANINGS)
    values = {key: lowerer.constant(node, "a prior") for key, node in nodes.items()}
    for key, value in values.items():
        if not math.isfinite(value) or (key != "mean" and value <= 0):
            wanted = "finite" if key == "mean" else "positive and finite"
            cause = f"the prior's {_MEANINGS[key]} must be {wanted}, but is {value:g}"
            raise error(nodes[key].span, cause, "correct it; a value that is known exactly is a `let`")
    centre, sd = values.values()
    members = (symbol for symbol in lowerer.names.parameters if symbol.name.partition("[")[0] == name.text)
    return [Prior(symbol, centre, sd, family.text == "lognormal", call.span) for symbol in members]
