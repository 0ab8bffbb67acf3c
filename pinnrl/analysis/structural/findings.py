"""What a reader should know of the structural result, and do about it."""

from collections.abc import Iterator

from pinnrl.analysis.finding import Finding, Severity
from pinnrl.analysis.structural import prose
from pinnrl.analysis.wording import counted, joined, named
from pinnrl.model.nodes import jets_in
lazy from pinnrl.analysis.structural.result import Structural


def findings(result: Structural) -> list[Finding]:
    parts = (_not_identifiable, _twins, _undecided, _contradiction, _near_degenerate, _saved_by_ranges, _generic)
    return [finding for part in parts for finding in part(result)]


def _not_identifiable(result: Structural) -> Iterator[Finding]:
    if not (names := result.with_verdict("non")):
        return
    description, sentences = result.description, list(filter(None, [prose.only(result, names)]))
    if changes := [prose.symmetry(symmetry) for symmetry in description.symmetries[:3]]:
        sentences.append(f"Nothing observed is altered by {'; or by '.join(changes)}.")
    elif any(result.verdicts[name].basis == "rank" for name in names):
        sentences.append("At each parameter point tried, the sensors do not respond to some change of these.")
    advice = (
        f"Fix {named(result.fix)} from other knowledge, with `let`" if result.fix else "Fix some of them with `let`"
    )
    if description.measure:
        gain = max(description.measure.values())
        best = [state for state, each in description.measure.items() if each == gain]
        effect = (
            "is enough" if gain == result.dimension else f"removes {gain} of the {result.dimension} free directions"
        )
        advice += f". Or also measure {' or '.join(f'`{state}`' for state in best[:4])}, which {effect}"
    detail = " ".join(sentences) or "Infinitely many values give the same data, whatever the noise."
    yield Finding(Severity.PROBLEM, f"Even perfect data cannot determine {named(names)}", detail, f"{advice}.")


def _twins(result: Structural) -> Iterator[Finding]:
    if not (names := result.with_verdict("local")):
        return
    sentences = []
    if example := result.example:
        where = "" if result.equivalent_points else "For example, "
        text = f"{where}{prose.twin(*example, result.point is not None)} gives exactly the same data."
        sentences.append(text[0].upper() + text[1:])
    if result.point is not None and result.dimension == 0 and not result.equivalent_points and not result.problem.gaps:
        sentences.append("No twin of this report's point was found within the ranges, but other points have one.")
    if result.description.status == "complete" and (kept := prose.combinations_of(result, names)):
        sentences.append(f"{named(kept, 4)} {'has' if len(kept) == 1 else 'have'} one value only.")
    advice = "Report every solution, or exclude the others by ranges that you can justify."
    title = f"Other, separate values of {named(names)} give the same data"
    yield Finding(Severity.CAUTION, title, " ".join(sentences) or "No amount of data can choose between them.", advice)


def _undecided(result: Structural) -> Iterator[Finding]:
    evidence, numerical = result.evidence, result.evidence.numerical
    if names := result.with_verdict("unknown"):
        cause = (
            numerical.failure
            if numerical and numerical.failure
            else "the Jacobian is too ill-conditioned to show its rank"
        )
        detail = (
            f"No exact method covers this experiment{f', since {result.stopped}' * bool(result.stopped)}, and {cause}."
        )
        advice = "Draw no conclusion. Stating nominal values and conditions, or observing more, may settle it."
        yield Finding(Severity.CAUTION, f"Structural identifiability of {named(names)} is undecided", detail, advice)
    if not (names := result.with_verdict("at_least_local")):
        return
    advice = "A fit from many starts, or the profile's other pieces, can reveal a distant twin."
    if result.stopped:
        reason = f"The search for twins stopped when {result.stopped}."
        advice = "Raise it: `analyze structural(time_limit = 600)`." if "time limit" in result.stopped else advice
    elif any(facts.by_rule and facts.is_lower for facts in evidence.facts) and evidence.aliases:
        reason = "The solution can oscillate, and samples on a grid may then fit a faster oscillation too."
    elif any(facts.is_upper and facts.unique.issuperset(names) for facts in evidence.facts):
        reason = "A continuous record under generic inputs has no twin, but the stated points and inputs may."
    elif any(jets_in(sensor.expression) for sensor in result.problem.sensors):
        reason = "No nearby values give the same data. No exact method rules out distant ones for this experiment."
    else:
        reason = "No nearby values give the same data. A search found no distant ones, which proves nothing."
    yield Finding(Severity.NOTE, f"A distant twin of {named(names)} is not ruled out", reason, advice)


def _contradiction(result: Structural) -> Iterator[Finding]:
    rank, seen = result.rank, result.fisher_rank
    if rank is None or seen is None or seen == rank:
        return
    detail = f"The structural rank is {rank}, but the Fisher matrix at this point has rank {seen}."
    if seen < rank:
        detail += " The point is special, or some effect is too faint for the numerical accuracy."
        advice = "Believe the lower rank for this point. Try other nominal values, or a smaller `--tolerance`."
        yield Finding(Severity.CAUTION, "Less is determined here than almost everywhere", detail, advice)
    else:
        detail += " That cannot be: one of the two is wrong, most likely through numerical error in the Fisher matrix."
        advice = "Rely on neither for the parameters called not identifiable. Run again with a smaller `--tolerance`."
        yield Finding(Severity.PROBLEM, "The structural and the numerical rank contradict each other", detail, advice)


def _near_degenerate(result: Structural) -> Iterator[Finding]:
    if result.near:
        loci = joined(f"`{locus.text}` = 0" for locus in result.near[:4])
        detail = f"It is within 3% or two standard errors of {loci}, where less is determined than the verdicts say."
        advice = "Expect large, correlated errors, and trust the profile over the standard error."
        yield Finding(Severity.CAUTION, "The point lies near a special case", detail, advice)


def _saved_by_ranges(result: Structural) -> Iterator[Finding]:
    if names := [name for name in result.with_verdict("global") if result.verdicts[name].basis == "ranges"]:
        samples = max(facts.census.samples for facts in result.evidence.facts if facts.census)
        detail = (
            f"The algebra allows twins, but at {counted(samples, 'sampled point')} each was complex or out of range."
        )
        advice = "Nothing, if the ranges are physical."
        yield Finding(Severity.NOTE, f"Only real values within the ranges make {named(names)} unique", detail, advice)


def _generic(result: Structural) -> Iterator[Finding]:
    if gaps := result.problem.gaps:
        first = gaps[0].cause.partition(", which")[0]
        detail = f"The spec is generic: {first}{f', and {len(gaps) - 1} more' * (len(gaps) > 1)}."
        advice = f"For standard errors and intervals, state them all. To begin, {gaps[0].fix}."
        yield Finding(Severity.NOTE, "Nothing is said of noise or precision", detail, advice)
