"""What a spec leaves generic. `structural` does without it, and every other analysis needs it."""

from collections.abc import Iterator, Sequence

from pinnrl.language.diagnostics import Diagnostic
from pinnrl.language.syntax import Node
from pinnrl.model.namespace import Namespace
from pinnrl.model.nodes import Jet, jets_in
from pinnrl.model.problem import System

_NEEDED = "which numeric analyses need"


def find_gaps(names: Namespace, statements: Sequence[Node], system: System) -> tuple[Diagnostic, ...]:
    return (*_in_declarations(names, statements), *_in_conditions(names, system))


def _in_declarations(names: Namespace, statements: Sequence[Node]) -> Iterator[Diagnostic]:
    noisy = {name.text for statement in statements if statement.kind == "noise" for name in statement[0]}
    for name, declaration in names.declared.items():
        kind, span, has = declaration.kind, declaration.name.span, declaration.statement.find
        if kind == "parameter" and not has("value"):
            fix = f"give your best guess: `parameter {name} = 1`"
            yield Diagnostic(span, f"the parameter `{name}` has no nominal value, {_NEEDED}", fix)
        elif kind == "let" and not has("value"):
            yield Diagnostic(span, f"`{name}` has no value, {_NEEDED}", "add `= NUMBER`")
        elif kind == "input" and not has("source"):
            fix = f'add `from "file.csv"`, or write a formula with `let {name} = …`'
            yield Diagnostic(span, f"the input `{name}` has no data, {_NEEDED}", fix)
        elif kind == "sensor" and name not in noisy:
            yield Diagnostic(span, f"`{name}` has no noise model, {_NEEDED}", f"add `noise {name} ~ normal(SD)`")


def _in_conditions(names: Namespace, system: System) -> Iterator[Diagnostic]:
    for field in without_initial(names, system):
        fix = f"add `initial {field.label} = …`; if it is unknown, make it a parameter"
        yield Diagnostic(names.declared[field.state].name.span, f"`{field.label}` has no initial condition", fix)
    for state in without_boundary(names, system):
        fix = f"add `boundary {state} = … at {names.space[0]} = …` for each end"
        yield Diagnostic(names.declared[state].name.span, f"`{state}` has no boundary condition", fix)


def jets_of_equations(names: Namespace, system: System) -> list[Jet]:
    return jets_in(*(names.expand_fluxes(equation.residual) for equation in system.equations))


def without_initial(names: Namespace, system: System) -> list[Jet]:
    """The states, and their lower derivatives in time, whose start is unknown."""
    time, stated = str(names.time), {relation.left for relation in system.initial}
    jets = [] if system.solution else jets_of_equations(names, system)
    needed = {
        Jet.of(jet.state, [time] * order)
        for jet in jets
        if jet.state not in names.gathers
        for order in range(jet.axes.count(time))
    }
    return sorted(needed - stated, key=str)


def without_boundary(names: Namespace, system: System) -> list[str]:
    """The states with a second derivative in space and no `boundary` line at all."""
    time = str(names.time)
    bounded = {jet.state for jet in jets_in(*(relation.residual for relation in system.boundary))}
    jets = [] if system.solution else jets_of_equations(names, system)
    closed = {time, *map(str, system.periodic)}
    return sorted(
        {j.state for j in jets if sum(axis not in closed for axis in j.axes) > 1} - bounded - names.gathers.keys()
    )
