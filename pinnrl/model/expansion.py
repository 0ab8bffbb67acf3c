"""Works out what each `per` and `knots` parameter stands for, before any expression that uses it is lowered."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import sympy as sp

from pinnrl.language.diagnostics import Errors, SpecError, error
from pinnrl.model.data import DataFiles, Selection
from pinnrl.model.expressions import Lowerer
from pinnrl.model.families import PerLevel, UnknownFunction
from pinnrl.model.moving import without_parameters
from pinnrl.model.namespace import Declaration, Namespace
from pinnrl.model.nodes import symbol
from pinnrl.model.points import lower_at
from pinnrl.model.variables import lower_axis, lower_interval

MOST_MEMBERS = 1000


def expand_parameters(
    names: Namespace,
    input_axes: Mapping[str, sp.Symbol],
    files: DataFiles,
    selections: Mapping[str, Selection | None],
    errors: Errors,
) -> None:
    def is_family(declaration: Declaration) -> bool:
        return any(declaration.statement.find(clause) for clause in ("per", "knots", "over", "arguments"))

    if not (declared := list(filter(is_family, names.of_kind("parameter")))):
        return
    rough = Lowerer(names, input_axes, Errors(is_quiet=True))  # it gives the constants; the next one reports errors
    families: dict[str, PerLevel | UnknownFunction] = {}
    for declaration in declared:
        with errors.collect():
            is_per = declaration.statement.find("per")
            found = _per_level(rough, declaration, files, selections) if is_per else _function(rough, declaration)
            families[declaration.name.text] = found
    errors.raise_any()
    names.forget_gathers(lambda _: True)
    names.expand(families)


def _function(lowerer: Lowerer, declaration: Declaration) -> UnknownFunction:
    names, statement, name = lowerer.names, declaration.statement, declaration.name.text
    knots, over = statement.find("knots"), statement.find("over")
    if len(declaration.arguments) != 1 or knots is None:
        fix = f"write it like `parameter {name}(x) = 1 knots 6`"
        raise error(statement.span, "an unknown function has one argument and a number of `knots`", fix)
    if (count := float(knots[0].text)) not in range(2, MOST_MEMBERS + 1):
        raise error(knots.span, f"the knots number from 2 to {MOST_MEMBERS:,}", "give a whole number between these")
    argument = declaration.arguments[0].text
    if over:
        lower, upper = lower_interval(lowerer, over[0])
    elif symbol(argument) in names.axes and (axis := lower_axis(lowerer, names.declared[argument])).ends is None:
        lower, upper = axis.lower, axis.upper
    else:
        lower, upper = 0.0, np.inf
    if not np.isfinite(upper - lower):
        raise error(
            knots.span, f"`{argument}` has no fixed, finite range to spread the knots over", "add `over [a, b]`"
        )
    places = np.linspace(np.longdouble(repr(lower)), np.longdouble(repr(upper)), int(count)).astype(float)
    return UnknownFunction(argument, places.tolist(), [f"{name}[{i}]" for i in range(1, int(count) + 1)])


def _per_level(
    lowerer: Lowerer, declaration: Declaration, files: DataFiles, selections: Mapping[str, Selection | None]
) -> PerLevel:
    names, per = lowerer.names, declaration.statement.find("per")
    assert per is not None
    covariate = names.coordinate(per[0])
    if covariate in names.axes or declaration.arguments or declaration.statement.find("knots"):
        raise error(
            per.span, "`per` gives a plain parameter one value for each value of a covariate", "use one of those"
        )
    found: set[float] = set()
    for sensor in names.of_kind("sensor"):
        name, selection = sensor.name.text, selections.get(sensor.name.text)
        with suppress(SpecError):  # it is reported when the sensor is lowered
            stated = lower_at(lowerer, without_parameters(lowerer, sensor.statement)[0].find("at"), {})
            if covariate in stated:
                found.update(stated[covariate].tolist())
            elif selection and selection.has(covariate.name):
                found.update(files.extract(selection, lowerer, name, [covariate.name]).values[covariate.name].tolist())
    if not 0 < len(found) <= MOST_MEMBERS:
        cause = f"the sensors give `{covariate}` {len(found):,} values, and `per` takes from 1 to {MOST_MEMBERS:,}"
        raise error(per.span, cause, f"give `{covariate}` in each sensor's `at` or file")
    return PerLevel(
        covariate,
        {f"{declaration.name.text}[{repr(level + 0.0).removesuffix('.0')}]": level for level in sorted(found)},
    )
