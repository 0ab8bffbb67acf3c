"""What the results of a problem depend on, so that they can be used again after other edits."""

import hashlib
from collections.abc import Sequence

import sympy as sp

from pinnrl.model.nodes import subexpressions
from pinnrl.model.problem import Problem

_WITHOUT_EFFECT = ("title", "note", "analyze", "require", "claim")


def fingerprint(problem: Problem) -> str:
    """Comments and layout do not enter it. The data do, as they were read."""
    statements = [statement for statement in problem.statements if statement.kind not in _WITHOUT_EFFECT]
    words = [(node.kind, len(node.children) or node.text) for statement in statements for node in statement.walk()]
    columns = [
        values
        for table in problem.carried["tables"].values()
        for values in (*table["columns"].values(), *table["noise"].values())
    ]
    columns += [matrix["root"] for matrix in problem.carried["matrices"].values()]
    return repr((words, [hashlib.sha256(values.tobytes()).hexdigest() for values in columns]))


def structure_of(groups: Sequence[Sequence[sp.Basic | None]]) -> object:
    """Equal only for equal expressions in equal places, and as short as their graph."""
    nodes = subexpressions(root for group in groups for root in group if root is not None)
    position = {node: index for index, node in enumerate(nodes)}
    graph = [(type(node).__name__, [position[part] for part in node.args] or sp.srepr(node)) for node in position]
    return graph, [[position.get(root) for root in group] for group in groups]
