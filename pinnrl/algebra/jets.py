"""The derivatives of fields at one point. The equations give some of them in terms of the others, which are free."""

from collections.abc import Mapping, Sequence

from pinnrl.algebra.derivatives import along
from pinnrl.algebra.graph import ONE, ZERO, Graph, Node


def jet_name(function: str, axes: Sequence[str]) -> str:
    return "'".join([function, *sorted(axes)])


class Jets:
    """A jet is a variable named like `u'x'x`.

    `solved` gives each state's highest derivative along the `lead` axis; `axes` those that each function depends on.
    """

    def __init__(
        self, graph: Graph, axes: Mapping[str, Sequence[str]], lead: str, solved: Mapping[str, tuple[int, Node]]
    ):
        self.graph, self.axes, self.lead, self.solved = graph, axes, lead, solved
        self._slopes: dict[str, dict[Node, Node]] = {}

    def derivative(self, node: Node, axes: Sequence[str]) -> Node:
        """Of an expression in free jets, and again in free jets."""
        for axis in axes:
            node = self._along(node, axis)
        return node

    def jet(self, function: str, axes: Sequence[str]) -> Node:
        order, rate = self.solved.get(function, (len(axes) + 1, ZERO))
        if (surplus := axes.count(self.lead) - order) < 0:
            return self.graph.variable(jet_name(function, axes))
        return self.derivative(rate, [*(axis for axis in axes if axis != self.lead), *[self.lead] * surplus])

    def _along(self, node: Node, axis: str) -> Node:
        def rate_of(leaf: Node) -> Node:
            function, *axes = str(self.graph.data[leaf]).split("'")
            if axis in self.axes.get(function, ()):
                return self.jet(function, [*axes, axis])
            return ONE if function == axis else ZERO

        return along(self.graph, [node], rate_of, self._slopes.setdefault(axis, {}))[0]
