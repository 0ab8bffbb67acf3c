"""Weighs what the views and the numerical rank show into one verdict a parameter or quantity."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pinnrl.algebra.facts import Facts
from pinnrl.model.gaps import without_boundary, without_initial
from pinnrl.model.nodes import jets_in, symbols_in
from pinnrl.model.problem import Problem

_STRENGTH = ("proof", "probabilistic", "numerical")


@dataclass(frozen=True)
class Numerical:
    """The rank of the Jacobian at the stated points, at a few parameter values."""

    rank: int | None = None
    points: int = 0
    still: frozenset[str] = frozenset()
    moving: frozenset[str] = frozenset()  # by a margin that ill-conditioning does not explain
    faint: frozenset[str] = frozenset()  # those of them with no effect above the numerical error
    fix: tuple[str, ...] = ()
    combinations: Sequence[str] = ()
    keeps: Callable[[str], bool] = field(default=lambda _: True)  # whether a combination is determined
    failure: str = ""


@dataclass(frozen=True)
class Verdict:
    word: str  # global, local, at_least_local, non or unknown
    evidence: str
    basis: str  # the kind of view that it rests on, or "rule" or "rank"
    error: float | None = None  # the chance that it is wrong, where it is probabilistic


@dataclass(frozen=True)
class Evidence:
    problem: Problem
    facts: list[Facts]
    numerical: Numerical | None
    may_alias: Callable[[], bool]

    @property
    def names(self) -> list[str]:
        return [*self.problem.names, *(quantity.name for quantity in self.problem.quantities)]

    @property
    def upper_rank(self) -> int:
        return min((f.rank for f in self.facts if f.is_upper and f.is_final), default=len(self.problem.names))

    @property
    def undecided(self) -> list[str]:
        """Those of which exact methods cannot say whether they are locally identifiable."""
        return [name for name in self.names if not self._surely_still(name) and not self._moving(name)]

    @cached_property
    def aliases(self) -> bool:
        return self.may_alias()

    def _surely_still(self, name: str) -> list[Facts]:
        return [f for f in self.facts if f.is_lower and not f.by_rule and name in f.still]

    def _moving(self, name: str) -> list[Facts]:
        return sorted((f for f in self.facts if f.is_upper and name in f.moving), key=lambda f: not f.is_final)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        found = {name: self._verdict(name) for name in self.names}
        for quantity in self.problem.quantities:
            parts = [found[name] for name in self._inputs_of(quantity.name) or ()]
            if self._inputs_of(quantity.name) is not None and found[quantity.name].word in (
                "unknown",
                "at_least_local",
            ):
                words = {part.word for part in parts}
                if words <= {"global"} or (
                    words <= {"global", "local", "at_least_local"} and found[quantity.name].word == "unknown"
                ):
                    weakest = max(
                        parts,
                        key=lambda part: _STRENGTH.index(part.evidence),
                        default=Verdict("", "proof", "parameters"),
                    )
                    found[quantity.name] = Verdict(
                        "global" if words <= {"global"} else "at_least_local",
                        weakest.evidence,
                        "parameters",
                        weakest.error,
                    )
        return found

    def _inputs_of(self, name: str) -> list[str] | None:
        """The parameters that a quantity follows from, unless it also needs an unknown condition."""
        problem, names, system = self.problem, self.problem.namespace, self.problem.system
        expression = next(quantity.expression for quantity in problem.quantities if quantity.name == name)
        if jets_in(expression) and (without_initial(names, system) or without_boundary(names, system)):
            return None
        stated = (*system.equations, *system.initial, *system.boundary) if jets_in(expression) else ()
        used = symbols_in(expression, *(relation.residual for relation in stated))
        return [parameter.name for parameter in problem.parameters if parameter.symbol in used]

    def _verdict(self, name: str) -> Verdict:
        local = self._local(name)
        if local.word != "at_least_local":
            return local
        for facts in self.facts:
            if facts.is_upper and facts.census and name in facts.census.twinned:
                is_exact = name in facts.multiple and local.evidence != "numerical"
                return _probable("local", facts) if is_exact else Verdict("local", "numerical", facts.kind)
        lower = [facts for facts in self.facts if facts.is_lower]
        for facts in lower:
            if name in facts.unique and not facts.by_rule:
                return _probable("global", facts)
        for facts in sorted(lower, key=lambda facts: facts.by_rule):
            if name in facts.unique or (facts.census and name in facts.census.alone):
                if not (facts.by_rule and self.aliases):
                    return Verdict("global", "numerical", "rule" if name in facts.unique else "ranges")
        return local

    def _local(self, name: str) -> Verdict:
        numerical, moving = self.numerical or Numerical(), self._moving(name)
        if sure := self._surely_still(name):
            proven = [facts for facts in sure if facts.is_proof]
            return (
                Verdict("at_least_local", "proof", proven[0].kind) if proven else _probable("at_least_local", sure[0])
            )
        if moving and moving[0].is_final:
            is_prediction = name not in self.problem.names and self._inputs_of(name) != self._own_parameters(name)
            return Verdict("non", "numerical", moving[0].kind) if is_prediction else _probable("non", moving[0])
        if name in numerical.still:
            return Verdict("at_least_local", "numerical", "rank")
        if moving:
            return Verdict("non", "numerical", moving[0].kind)
        is_expected = any(facts.is_lower and name in facts.still for facts in self.facts)
        if name in numerical.moving and not (is_expected and numerical.faint):
            return Verdict("non", "numerical", "rank")
        if is_expected and name not in numerical.faint:
            return Verdict("at_least_local", "numerical", "rule")
        return Verdict("unknown", "numerical", "rank")

    def _own_parameters(self, name: str) -> list[str] | None:
        expression = next(quantity.expression for quantity in self.problem.quantities if quantity.name == name)
        return [] if jets_in(expression) else self._inputs_of(name)

    def algebraic(self, name: str) -> str:
        """Over the complex numbers. At sample points, it is the verdict of the continuous record that they carry."""
        if (word := self.verdicts[name].word) in ("non", "unknown"):
            return word
        rational = [facts for facts in self.facts if facts.is_rational]
        if any(f.is_lower and name in f.unique and not (f.by_rule and self.aliases) for f in rational):
            return "global"
        return (
            "local" if word == "local" or any(f.is_upper and name in f.multiple for f in rational) else "at_least_local"
        )

    @cached_property
    def rank(self) -> int | None:
        """Of the parameters; None if the bounds on it do not meet."""
        verdicts, numerical = [self.verdicts[name] for name in self.problem.names], self.numerical
        if any(verdict.word == "unknown" for verdict in verdicts):
            return None
        upper = min((facts.rank for facts in self.facts if facts.is_upper), default=len(verdicts))
        if numerical and numerical.rank is not None and any(v.word == "non" and v.basis == "rank" for v in verdicts):
            return numerical.rank
        lower = (
            [facts.rank for facts in self.facts if facts.is_lower] + [numerical.rank or 0] * bool(numerical)
            if numerical
            else [f.rank for f in self.facts if f.is_lower]
        )
        lower.append(sum(verdict.word != "non" for verdict in verdicts))
        return upper if max(lower) >= upper else None


def _probable(word: str, facts: Facts) -> Verdict:
    """Each zero test in a Gröbner basis is taken to risk as much as the whole rank test."""
    tests = 1 + facts.zero_tests * (word in ("global", "local"))
    return Verdict(word, "probabilistic", facts.kind, min(1.0, 10.0 ** math.ceil(math.log10(facts.error * tests))))
