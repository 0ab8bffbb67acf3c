"""Derivatives and Taylor coefficients as further nodes of a graph."""

from collections.abc import Callable, Collection, Mapping, Sequence

from flint import fmpq

from pinnrl.algebra.graph import CALL, ONE, POWER, PRODUCT, SUM, ZERO, Function, Graph, Node


def gradients(graph: Graph, roots: Sequence[Node], variables: Collection[Node]) -> list[dict[Node, Node]]:
    """Each root's derivatives by the variables that it uses. A call among the variables counts as independent."""
    slopes: dict[Node, dict[Node, Node]] = {variable: {variable: ONE} for variable in variables}
    for node in graph.below(roots, slopes):
        terms: dict[Node, list[Node]] = {}
        for index, argument in enumerate(graph.arguments[node]):
            if inner := slopes[argument]:
                outer = _partial(graph, node, index)
                for variable, slope in inner.items():
                    product = slope if outer == ONE else outer if slope == ONE else graph.multiply(outer, slope)
                    terms.setdefault(variable, []).append(product)
        slopes[node] = {v: graph.add(*parts) if len(parts) > 1 else parts[0] for v, parts in terms.items()}
    return [slopes[root] for root in roots]


def along(graph: Graph, roots: Sequence[Node], rate_of: Callable[[Node], Node], known: dict[Node, Node]) -> list[Node]:
    """Derivatives along a flow, given the rate of each variable. `known` remembers them between calls."""
    for node in graph.below(roots, known):
        arguments = graph.arguments[node]
        terms = (graph.multiply(_partial(graph, node, i), known[a]) for i, a in enumerate(arguments) if known[a])
        known[node] = graph.add(*terms) if arguments else rate_of(node)
    return [known[root] for root in roots]


def _partial(graph: Graph, node: Node, index: int) -> Node:
    kind, arguments = graph.kinds[node], graph.arguments[node]
    if kind == SUM:
        return ONE
    if kind == PRODUCT:
        return (
            arguments[1 - index] if len(arguments) == 2 else graph.multiply(*arguments[:index], *arguments[index + 1 :])
        )
    if kind == POWER:
        return graph.scale(graph.data[node], graph.power(arguments[0], graph.data[node] - 1))
    return _slope(graph, node)


def _slope(graph: Graph, call: Node) -> Node:
    """Repeating this makes only finitely many new calls, except for a function that we know nothing of."""
    (name, order), (x,) = graph.data[call], graph.arguments[call]

    def exp(factor: fmpq, argument: Node) -> Node:
        return graph.call(Function("exp", factor), argument)

    def over_root(argument: Node) -> Node:
        return exp(fmpq(-1, 2), graph.call(Function("log"), argument))

    square = graph.power(x, 2)
    match name:
        case "exp":
            return graph.scale(order, call)
        case "log":
            return graph.power(x, -1)
        case "sin":
            return graph.call(Function("cos"), x)
        case "cos":
            return graph.scale(-1, graph.call(Function("sin"), x))
        case "atan":
            return graph.power(graph.add(ONE, square), -1)
        case "asin" | "asinh":
            return over_root(graph.add(ONE, graph.scale(1 if name == "asinh" else -1, square)))
        case "erf" | "erfc":
            return graph.multiply(
                graph.number(2 if name == "erf" else -2), over_root(graph.pi()), exp(fmpq(-1), square)
            )
        case "expint1":
            return graph.scale(-1, graph.multiply(exp(fmpq(-1), x), graph.power(x, -1)))
        case "besseli'" | "besselj'" | "besselk'":  # by Bessel's equation
            weight = graph.add(graph.scale(order**2, graph.power(x, -2)), graph.number(-1 if name == "besselj'" else 1))
            value = graph.call(Function(name[:-1], order), x)
            return graph.subtract(graph.multiply(weight, value), graph.multiply(call, graph.power(x, -1)))
    return graph.call(Function(f"{name}'", order), x)


class Expansion:
    """The Taylor coefficients in time of rational expressions, along the solution of `state' = rate`."""

    def __init__(self, graph: Graph, rates: Mapping[Node, Node], initial: Mapping[Node, Node], inputs: Sequence[Node]):
        self._graph, self._rates, self._inputs = graph, rates, inputs
        self._series: dict[Node, list[Node]] = {state: [value] for state, value in initial.items()}
        self.of_states: set[Node] = set(initial.values())

    def coefficients(self, roots: Sequence[Node], order: int) -> list[Node]:
        graph = self._graph
        wanted = [*roots, *self._rates.values()]
        moving = graph.depending_on([*self._rates, *self._inputs], wanted)
        nodes = [node for node in graph.below(wanted) if node in moving]
        for k in range(order + 1):
            for node in nodes:
                if len(series := self._series.setdefault(node, [])) == k:
                    series.append(self._next(node, k))
        return [self._at(root, order) for root in roots]

    def _at(self, node: Node, k: int) -> Node:
        return self._series[node][k] if node in self._series else ZERO if k else node

    def _next(self, node: Node, k: int) -> Node:
        graph, kind, arguments = self._graph, self._graph.kinds[node], self._graph.arguments[node]
        assert kind != CALL
        if node in self._rates:
            self.of_states.add(found := graph.scale(fmpq(1, k), self._at(self._rates[node], k - 1)))
            return found
        if node in self._inputs:
            return graph.variable(f"{graph.data[node]}[{k}]")
        if kind == SUM:
            return graph.add(*(self._at(argument, k) for argument in arguments))
        if kind == PRODUCT:
            return self._product(arguments, k)
        base, exponent = arguments[0], graph.data[node]
        if exponent > 0:
            return self._product((base,) * exponent, k)
        if k == 0:
            return graph.power(self._at(base, 0), exponent)
        terms = (
            graph.multiply(graph.number(fmpq(exponent * j - k + j, k)), self._at(base, j), self._at(node, k - j))
            for j in range(1, k + 1)
        )
        return graph.multiply(graph.power(self._at(base, 0), -1), graph.add(*terms))

    def _product(self, factors: Sequence[Node], k: int) -> Node:
        graph = self._graph
        total = [self._at(factors[0], j) for j in range(k + 1)]
        for done, factor in enumerate(factors[1:], 2):
            orders = [k] if done == len(factors) else range(k + 1)
            total = [
                graph.add(*(graph.multiply(total[j - i], self._at(factor, i)) for i in range(j + 1))) for j in orders
            ]
        return total[-1]
