"""Weighs what the views and the numerical rank show into one verdict a parameter or quantity."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pinnrl.algebra.facts import Facts
from pinnrl.model.gaps import without_boundary, without_initial
from pinnrl.model.nodes import jets_in, symbols_in
from pinnrl.model.outputs import Output
from pinnrl.model.problem import Problem
from pinnrl.views.aliasing import may_alias

_STRENGTH = ("proof", "probabilistic", "numerical")


@dataclass(frozen=True)
class Numerical:
    """The rank of the Jacobian at the stated points, at a few parameter values."""

    rank: int | None = None
    points: int = 0
    is_clear: bool = False  # whether ill-conditioning cannot explain a deficiency
    still: frozenset[str] = frozenset()
    moving: frozenset[str] = frozenset()  # none unless it is clear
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
    numerical: Numerical | None = None

    @property
    def names(self) -> list[str]:
        return [*self.problem.names, *(quantity.name for quantity in self.problem.quantities)]

    @property
    def upper_rank(self) -> int:
        return min((f.rank for f in self.facts if f.is_upper and f.is_final), default=len(self.problem.names))

    @property
    def is_exact(self) -> bool:
        """Whether exact methods settle the rank, and for each name whether it is locally identifiable."""
        lower = max((f.rank for f in self.facts if f.is_lower and not f.by_rule), default=0)
        is_decided = all(self._surely_still(name) or self._moving(name) for name in self.names)
        return is_decided and lower >= self._least_upper_rank

    @property
    def _least_upper_rank(self) -> int:
        return min((facts.rank for facts in self.facts if facts.is_upper), default=len(self.problem.names))

    @cached_property
    def aliases(self) -> bool:
        return may_alias(self.problem)

    def trusts(self, facts: Facts) -> bool:
        """Whether the experiment shows all that the view does. Sample points that lose a parameter are not generic."""
        if not facts.by_rule:
            return facts.is_lower
        return (
            facts.is_lower
            and all(self._local(name).word == "at_least_local" for name in facts.still)
            and not self.aliases
        )

    def _surely_still(self, name: str) -> list[Facts]:
        found = (facts for facts in self.facts if facts.is_lower and not facts.by_rule and name in facts.still)
        return sorted(found, key=lambda facts: not facts.is_proof)

    def _moving(self, name: str) -> list[Facts]:
        return sorted((f for f in self.facts if f.is_upper and name in f.moving), key=lambda f: not f.is_final)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        found = {name: self._verdict(name) for name in self.names}
        for quantity in self.problem.quantities:
            found[quantity.name] = self._from_parameters(quantity, found)
        return found

    def _from_parameters(self, quantity: Output, found: dict[str, Verdict]) -> Verdict:
        """A quantity is at least as identifiable as all that it follows from."""
        names, system, own = self.problem.namespace, self.problem.system, found[quantity.name]
        stated = self.problem.of_states if jets_in(quantity.expression) else []
        used = symbols_in(quantity.expression, *stated, *names.moving.get(quantity.name, {}).values())
        parts = [found[parameter.name] for parameter in self.problem.parameters if parameter.symbol in used]
        words = {part.word for part in parts}
        if words & {"non", "unknown"} or (
            stated and (without_initial(names, system) or without_boundary(names, system))
        ):
            return own
        word = "global" if words <= {"global"} else "at_least_local"
        if own.word not in ("unknown", "at_least_local") or own.word == word:
            return own
        weakest = max(parts, key=lambda part: _STRENGTH.index(part.evidence), default=Verdict(word, "proof", ""))
        return replace(weakest, word=word, basis="parameters")

    def _verdict(self, name: str) -> Verdict:
        if (local := self._local(name)).word != "at_least_local":
            return local
        for facts in self.facts:
            if facts.is_upper and facts.census and name in facts.census.twinned:
                is_exact = name in facts.multiple and local.evidence != "numerical"
                return _probable("local", facts) if is_exact else Verdict("local", "numerical", facts.kind)
        for facts in sorted(self.facts, key=lambda facts: (facts.by_rule, name not in facts.unique)):
            if name in facts.unique and self.trusts(facts):
                return Verdict("global", "numerical", "rule") if facts.by_rule else _probable("global", facts)
            if facts.census and name in facts.census.alone and self.trusts(facts):
                return Verdict("global", "numerical", "ranges")
        return local

    def _local(self, name: str) -> Verdict:
        numerical, moving = self.numerical or Numerical(), self._moving(name)
        if sure := self._surely_still(name):
            return (
                Verdict("at_least_local", "proof", sure[0].kind)
                if sure[0].is_proof
                else _probable("at_least_local", sure[0])
            )
        # A view shows that a prediction moves at almost all times, and the solver that it does at the stated one.
        is_prediction = any(q.name == name and jets_in(q.expression) for q in self.problem.quantities)
        if moving and moving[0].is_final and not is_prediction:
            return _probable("non", moving[0])
        if name in numerical.still:
            return Verdict("at_least_local", "numerical", "rank")
        if moving:
            return Verdict("non", "numerical", moving[0].kind)
        is_expected = name in self._expected
        if name in numerical.moving and not (is_expected and numerical.faint):
            return Verdict("non", "numerical", "rank")
        if is_expected and name not in numerical.faint:
            return Verdict("at_least_local", "numerical", "rule")
        return Verdict("unknown", "numerical", "rank")

    def algebraic(self, name: str) -> str:
        """Over the complex numbers. At sample points, it is the verdict of the continuous record that they carry."""
        if (word := self.verdicts[name].word) in ("non", "unknown"):
            return word
        rational = [facts for facts in self.facts if facts.is_rational]
        if word == "local" or any(facts.is_upper and name in facts.multiple for facts in rational):
            return "local"
        return "global" if any(name in facts.unique and self.trusts(facts) for facts in rational) else "at_least_local"

    @cached_property
    def rank(self) -> int | None:
        """Of the parameters; None if the bounds on it do not meet."""
        verdicts, seen = [self.verdicts[name] for name in self.problem.names], self.numerical or Numerical()
        if any(verdict.word == "unknown" for verdict in verdicts):
            return None
        upper = self._least_upper_rank
        if seen.is_clear and seen.rank is not None and seen.rank < upper and not (seen.faint and self._expected):
            return seen.rank
        lower = [seen.rank or 0, sum(verdict.word != "non" for verdict in verdicts)]
        lower += (facts.rank for facts in self.facts if facts.is_lower)
        return max(upper, lower[1]) if max(lower) >= upper else None

    @property
    def _expected(self) -> set[str]:
        return {name for facts in self.facts if facts.is_lower for name in facts.still}


def _probable(word: str, facts: Facts) -> Verdict:
    """Each zero test in a Gröbner basis is taken to risk as much as the whole rank test."""
    tests = 1 + facts.zero_tests * (word in ("global", "local"))
    return Verdict(word, "probabilistic", facts.kind, min(1.0, 10.0 ** math.ceil(math.log10(facts.error * tests))))
