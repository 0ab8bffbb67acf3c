"""Functions of the parameters that the observations spell out: an exhaustive summary, where one is within reach."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from pinnrl.algebra.elimination import Eliminator
from pinnrl.algebra.fibre import taylor_coefficients
from pinnrl.algebra.fields import Modular
from pinnrl.algebra.graph import CALL, Node
from pinnrl.algebra.ideal import simple_ratios
from pinnrl.algebra.local import LocalTest
from pinnrl.algebra.notation import Notation, expanded, label, primitive
from pinnrl.algebra.polynomials import Fraction, Polynomial, collect, size, used
from pinnrl.algebra.system import Effort, TooHard

_MOST_COEFFICIENTS = 40
_MOST_VALUES = 40
_MOST_RUNS = 4
_LONGEST_SHOWN = 300  # in characters
_EFFORT_OF_A_VALUE = 1e6


@dataclass
class Summary:
    """Its functions are candidates: on a special trajectory, not all of them are determined."""

    functions: list[Fraction] = field(default_factory=list)
    equations: list[str] = field(default_factory=list)  # the input-output equations, if all are short
    is_whole: bool = False  # whether the elimination came to its end


def summarise(test: LocalTest, point: Modular, notation: Notation, depth: int, effort: Effort) -> Summary:
    system, graph, summary = test.system, test.system.graph, Summary()
    with suppress(TooHard):
        for flow in test.flows[:_MOST_RUNS]:
            shown = []
            for relation in Eliminator(flow, point, None, effort).relations():
                summary.functions += ratios_of_coefficients([relation.polynomial], notation)
                signals = {
                    i: system.labels.get(node, "?") + "'" * order for i, (node, order) in relation.signals.items()
                }
                shown.append(equation_text(relation.polynomial, signals, notation))
            if len(test.flows) == 1 and all(shown):
                summary.equations = shown
        summary.is_whole = True
    is_stated = any(set(run.initial.values()) - set(system.nuisances) for run in system.runs)
    taylor = taylor_coefficients(test, min(depth, 8))[0] if is_stated else []
    arguments = [graph.arguments[call][0] for call in system.calls]
    for nodes in (system.values, taylor, arguments):
        for node in nodes[:_MOST_VALUES]:
            with suppress(TooHard):
                fraction = Notation(graph, graph.leaves([node])).fraction(node, Effort(_EFFORT_OF_A_VALUE))
                summary.functions += ratios_of_coefficients(fraction, notation)
    return summary


def ratios_of_coefficients(polynomials: Sequence[Polynomial], notation: Notation) -> list[Fraction]:
    """The coefficients are those of the monomials in whatever the notation has no name for."""
    names, allowed = polynomials[0].context().names(), set(notation.ring.names())
    found: list[Polynomial] = []
    for polynomial in (p for p in polynomials if not p.is_zero()):
        found += (c for _, c in collect(polynomial, [i for i in used(polynomial) if names[i] not in allowed]))
    simplest = (
        primitive(c.project_to_context(notation.ring)) for c in sorted(found, key=size)[: 10 * _MOST_COEFFICIENTS]
    )
    return simple_ratios(list({str(c): c for c in simplest}.values())[:_MOST_COEFFICIENTS])


def equation_text(polynomial: Polynomial, signals: Mapping[int, str], notation: Notation) -> str:
    """With the terms of each monomial in the signals together. Empty if it is long, or has something nameless."""
    graph, names = notation.graph, polynomial.context().names()
    constants: list[Node] = [int(names[i][1:]) for i in used(polynomial) if i not in signals]
    if len(polynomial) > _LONGEST_SHOWN // 4 or any("?" in name for name in signals.values()):
        return ""
    if any(graph.kinds[node] == CALL and node not in notation.leaves for node in constants):
        return ""
    labels = {i: signals[i] if i in signals else label(graph, int(names[i][1:])) for i in used(polynomial)}
    terms, ring = [], polynomial.context()
    order = sorted(signals, key=lambda i: (-len(signals[i]), signals[i]))
    for powers, coefficient in reversed(list(collect(primitive(polynomial), order))):
        monomial = ring.term(exp_vec=[dict(zip(order, powers, strict=True)).get(i, 0) for i in range(ring.nvars())])
        if coefficient.is_constant() or monomial.is_one():
            terms.append(expanded(coefficient * monomial, labels))
        elif len(coefficient) == 1:
            terms.append(f"{expanded(coefficient, labels)}*{expanded(monomial, labels)}")
        else:
            sign = -1 if all(value < 0 for value in coefficient.coeffs()) else 1
            terms.append(f"{'-' * (sign < 0)}({expanded(sign * coefficient, labels)})*{expanded(monomial, labels)}")
    text = " + ".join(terms).replace("+ -", "- ") + " = 0"
    return text if len(text) <= _LONGEST_SHOWN else ""
