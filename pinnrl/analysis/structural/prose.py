"""The structural result in words."""

import re
from itertools import combinations

from pinnrl.algebra.symmetries import Symmetry
from pinnrl.analysis.structural.verdicts import Verdict
from pinnrl.analysis.wording import counted, joined, named, number
from pinnrl.model.gaps import without_initial
from pinnrl.views.observables import enough_samples
lazy from pinnrl.analysis.structural.result import Structural

WORDS = {
    "global": "globally identifiable",
    "local": "locally identifiable only",
    "at_least_local": "at least locally identifiable",
    "non": "not identifiable",
    "unknown": "undecided",
}
_BASES = {
    "record": "exact algebra on the continuous record",
    "points": "exact algebra on the observed values",
    "fields": "elimination of the hidden fields",
    "start": "exact algebra on the first derivatives in time",
    "symmetries": "a symmetry of the equations, conditions and sensors",
    "rank": "the numerical rank of the Jacobian",
    "rule": "exact for the continuous record; the samples by the 2r + 1 rule",
    "ranges": "no twin within the ranges at any sampled point",
    "parameters": "it follows from the parameters",
}
_METHODS = {
    "record": (
        "Local identifiability from the continuous record was decided by the rank of a power-series solution's "
        "sensitivities modulo a 50-bit prime (Sedoglavic 2002), and global identifiability by a Gröbner basis "
        "(Faugère 1999) of input-output relations (Dong et al. 2023) and Taylor coefficients (Hong et al. 2020)."
    ),
    "points": "The observed values were analysed by a rank test and a Gröbner basis (Faugère 1999) modulo a prime.",
    "fields": "The hidden fields were eliminated differentially, for generic conditions.",
    "start": "The observations' first derivatives in time were derived from the equations and analysed exactly.",
    "symmetries": "Symmetries of the equations, conditions and sensors were found by exact linear algebra.",
}


def basis(verdict: Verdict) -> str:
    if verdict.word == "unknown":
        return "no method reached it"
    if verdict.word == "local" and verdict.evidence == "numerical":
        return "a twin was found and confirmed numerically"
    if verdict.word == "non" and verdict.evidence == "numerical" and verdict.basis != "rank":
        return "the exact test, at a start, time or identity that it cannot vouch for"
    chance = f"; chance of error about {number(verdict.error, 1).removeprefix('1×')} or less" if verdict.error else ""
    return _BASES[verdict.basis] + chance


def symmetry(found: Symmetry) -> str:
    changes = found.changes
    if len(changes) == 1:
        return f"changing `{next(iter(changes))}` in any way"
    if found.kind == "flow":
        return "moving at the rates " + joined(f"`{rate}` for `{name}`" for name, rate in changes.items())
    letter = next(letter for letter in ("s", "λ", "s_", "s__") if letter not in changes)
    step = _shifted if found.kind == "shift" else _scaled
    return f"taking {joined(f'`{step(name, int(k), letter)}`' for name, k in changes.items())} for any `{letter}`"


def _shifted(name: str, multiple: int, letter: str) -> str:
    return f"{name} {'+' if multiple > 0 else '-'} {f'{abs(multiple)}*' * (abs(multiple) > 1)}{letter}"


def _scaled(name: str, power: int, letter: str) -> str:
    return f"{name}{'*' if power > 0 else '/'}{letter}{f'^{abs(power)}' * (abs(power) > 1)}"


def twin(point: dict[str, float], other: dict[str, float], has_values: bool) -> str:
    """How a twin differs from its point: as an exchange or a change of sign if it is one, else by its values."""

    def is_equal(first: float, second: float) -> bool:
        return abs(first - second) <= 1e-6 * abs(first)

    moved = [name for name in point if not is_equal(point[name], other[name])]
    pairs = [(a, b) for a, b in combinations(moved, 2) if is_equal(point[a], other[b]) and is_equal(point[b], other[a])]
    parts = [f"exchanging `{a}` with `{b}`" for a, b in pairs]
    if negated := [name for name in moved if is_equal(point[name], -other[name])]:
        parts.append(f"negating {named(negated)}")
    if rest := [name for name in moved if name not in negated and not any(name in pair for pair in pairs)]:
        values = [f"`{name}` from {number(point[name], 4)} to {number(other[name], 4)}" for name in rest[:6]]
        parts.append(
            f"moving {joined(values + ['others'] * (len(rest) > 6))}" if has_values else f"adjusting {named(rest)}"
        )
    return joined(parts or ["a change of the unknown initial values"])


def sentence(result: Structural) -> str:
    """For the report's first paragraph."""
    names = result.problem.names
    groups = {
        w: group for w in ("global", "at_least_local", "unknown", "local", "non") if (group := result.with_verdict(w))
    }
    parts = [f"{named(group, 6)} {_are(group)} {WORDS[word]}" for word, group in groups.items()]
    if len(groups) == 1 and len(names) > 1:
        parts = [f"{'both' if len(names) == 2 else f'all {len(names)}'} parameters are {WORDS[next(iter(groups))]}"]
    if result.description.status != "bound" and (kept := combinations_of(result, groups.get("non", []))):
        parts[-1] += f", although {named(kept, 4)} {_are(kept)}"
    return f"With perfect data from this experiment, {'; '.join(parts)}."


def only(result: Structural, names: list[str]) -> str:
    """What is determined in place of these parameters."""
    if not (kept := combinations_of(result, names)):
        return ""
    lead = "At most" if result.description.status == "bound" else "Only"
    return f"{lead} {named(kept)} {_are(kept)} determined, whatever the noise."


def _are(subjects: list[str]) -> str:
    return "is" if len(subjects) == 1 else "are"


def combinations_of(result: Structural, names: list[str]) -> list[str]:
    """Those that involve any of these parameters."""
    compound = (text for text in result.combinations if text not in result.problem.names)
    return [text for text in compound if not set(names).isdisjoint(names_in(text))]


def names_in(combination: str) -> list[str]:
    return re.findall(r"\w+(?:\[[^\]]*\])?", combination)


def sampling(result: Structural) -> str:
    """How the stated points compare with a continuous record, if there are any."""
    problem = result.problem
    sampled = [
        sensor
        for sensor in problem.sensors
        if sensor.coordinates.keys() & problem.coordinates.keys() and not sensor.continuous
    ]
    if not sampled:
        return ""
    starts = len(without_initial(problem.namespace, problem.system))
    needed = enough_samples(problem, starts)
    counts = [max(len(set(values.tolist())) for values in sensor.coordinates.values()) for sensor in sampled]
    have = (
        f"{counted(counts[0], 'value')}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,} values"
    )
    text = (
        f"For an analytic model with r unknowns, 2r + 1 generic sample points carry all that a continuous record does "
        f"(Sontag 2002). Here that is {needed}, and each sensor has {have} along its best-sampled coordinate."
    )
    if any(verdict.basis == "rule" for verdict in result.verdicts.values()):
        return f"{text} The stated points are taken to be generic, so verdicts that lean on this are called numerical."
    return f"{text} The verdicts do not lean on this rule."


def methods(result: Structural) -> str:
    evidence, numerical = result.evidence, result.evidence.numerical
    sentences = [text for kind, text in _METHODS.items() if any(facts.kind == kind for facts in evidence.facts)]
    if any(not facts.is_rational and facts.kind != "symmetries" for facts in evidence.facts):
        sentences.append(
            "Terms that are not rational were taken as further unknowns, and the rank was confirmed in ball arithmetic."
        )
    if any(facts.census for facts in evidence.facts):
        sentences.append("Real twins within the ranges were located numerically.")
    if any(verdict.basis == "rule" for verdict in result.verdicts.values()):
        sentences.append(
            "With r unknowns, 2r + 1 sample points were taken to carry the continuous record (Sontag 2002)."
        )
    if numerical and numerical.points:
        sentences.append(
            f"The rank at the sample points was computed numerically at {counted(numerical.points, 'parameter point')}."
        )
    return " ".join(sentences)
