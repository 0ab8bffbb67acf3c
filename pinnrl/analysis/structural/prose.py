"""The structural result in words."""

from typing import TYPE_CHECKING

from pinnrl.algebra.symmetries import Symmetry
from pinnrl.analysis.structural.verdicts import Verdict
from pinnrl.analysis.wording import counted, joined, named, number
from pinnrl.model.gaps import without_initial
from pinnrl.views.observables import enough_samples

if TYPE_CHECKING:
    from pinnrl.analysis.structural.result import Structural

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
    "points": "The observed values were analysed by a rank test and a Gröbner basis (Faugère 1999) modulo a 50-bit prime.",
    "fields": "The hidden fields were eliminated differentially, for generic conditions.",
    "start": "The observations' first derivatives in time were derived from the equations and analysed exactly.",
    "symmetries": "Scaling and shift symmetries of the equations, conditions and sensors were found by exact linear algebra.",
}


def basis(verdict: Verdict) -> str:
    if verdict.word == "unknown":
        return "no method reached it"
    if verdict.word == "local" and verdict.evidence == "numerical":
        return "a twin was found and confirmed numerically"
    if verdict.word == "non" and verdict.evidence == "numerical" and verdict.basis != "rank":
        return "no effect in many digits and orders of the series"
    chance = f"; chance of error about {number(verdict.error, 1)} or less" if verdict.error else ""
    return _BASES[verdict.basis] + chance


def symmetry(found: Symmetry) -> str:
    changes = found.changes
    if len(changes) == 1:
        return f"changing `{next(iter(changes))}` in any way"
    if found.kind == "flow":
        return "moving at the rates " + joined(f"`{rate}` for `{name}`" for name, rate in changes.items())
    if found.kind == "shift":
        steps = {
            name: {"1": "+ s", "-1": "- s"}.get(k, f"{'-' if k[0] == '-' else '+'} {k.lstrip('-')}*s")
            for name, k in changes.items()
        }
    else:
        steps = {
            name: {"1": "* s", "-1": "/ s"}.get(k, f"{'/' if k[0] == '-' else '*'} s^{k.lstrip('-')}")
            for name, k in changes.items()
        }
    letter = next(letter for letter in ("s", "λ", "s_", "s__") if letter not in changes)
    texts = (f"`{name} {step.replace('s', letter)}`" for name, step in steps.items())
    return f"taking {joined(texts)}, for any `{letter}`"


def twin(point: dict[str, float], other: dict[str, float]) -> str:
    """How a twin differs from its point: as an exchange or a change of sign if it is one, else by its values."""

    def is_equal(first: float, second: float) -> bool:
        return abs(first - second) <= 1e-6 * abs(first)

    moved = [name for name in point if not is_equal(point[name], other[name])]
    pairs = [
        (a, b)
        for i, a in enumerate(moved)
        for b in moved[i + 1 :]
        if is_equal(point[a], other[b]) and is_equal(point[b], other[a])
    ]
    negated = [name for name in moved if is_equal(point[name], -other[name])]
    rest = [name for name in moved if name not in negated and not any(name in pair for pair in pairs)]
    parts = (
        [f"exchanging `{a}` with `{b}`" for a, b in pairs] + [f"negating {named(negated)}"] * bool(negated)
        if negated
        else [f"exchanging `{a}` with `{b}`" for a, b in pairs]
    )
    values = [f"`{name}` from {number(point[name], 4)} to {number(other[name], 4)}" for name in rest[:6]]
    return joined(
        parts + [f"moving {joined(values + ['others'] * (len(rest) > 6))}"] * bool(rest)
        if rest
        else parts or ["a change too small to show"]
    )


def sentence(result: "Structural") -> str:
    """For the report's first paragraph."""
    names, groups = result.problem.names, {word: result.with_verdict(word) for word in WORDS}
    if len(whole := [word for word, group in groups.items() if group]) == 1:
        subject = {1: f"`{names[0]}` is", 2: "both parameters are"}.get(len(names), f"all {len(names)} parameters are")
        text = f"{subject} {WORDS[whole[0]]}"
    else:
        order = ("non", "local", "unknown", "at_least_local", "global")
        text = "; ".join(
            f"{named(groups[w], 6)} {'is' if len(groups[w]) == 1 else 'are'} {WORDS[w]}" for w in order if groups[w]
        )
    kept = combinations_of(result, result.with_verdict("non"))
    instead = f" Of the former, only {named(kept, 4)} {'is' if len(kept) == 1 else 'are'} determined." if kept else ""
    instead = instead.replace("Of the former, only", "Only") if len(whole) == 1 else ""
    return f"With perfect data from this experiment, {text}.{instead}"


def combinations_of(result: "Structural", names: list[str]) -> list[str]:
    """Those that involve any of these parameters."""

    def words(text: str) -> list[str]:
        return "".join(letter if letter.isalnum() or letter == "_" else " " for letter in text).split()

    return [
        text
        for text in result.combinations
        if text not in result.problem.names and not set(names).isdisjoint(words(text))
    ]


def sampling(result: "Structural") -> str:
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


def methods(result: "Structural") -> str:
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
