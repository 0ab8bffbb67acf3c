"""Lowers `prior`."""

from collections.abc import Sequence
from dataclasses import dataclass

from pinnrl.language.diagnostics import Errors, unsupported
from pinnrl.language.syntax import Node
from pinnrl.model.expressions import Lowerer


@dataclass(frozen=True)
class Prior: ...


def lower_priors(lowerer: Lowerer, statements: Sequence[Node], errors: Errors) -> tuple[Prior, ...]:
    for statement in (statement for statement in statements if statement.kind == "prior"):
        errors.add(unsupported(statement.span, "`prior`"))
    return ()
