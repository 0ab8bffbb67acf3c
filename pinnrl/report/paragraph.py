"""The paragraph that a reviewer can quote."""

from typing import cast

from pinnrl.analysis.results import Results
from pinnrl.analysis.structural import prose
from pinnrl.analysis.wording import counted, joined, named, percent
from pinnrl.model.outputs import Sample
from pinnrl.report.summary import Row, fit_of, profile_of
lazy from pinnrl.analysis.pinn.fit import NetworkFit
lazy from pinnrl.analysis.region import Region
lazy from pinnrl.analysis.study import Study


def paragraph(results: Results, table: list[Row]) -> str:
    structural = [prose.sentence(results.structural)] if results.structural else []
    missed, gates = sum(not each.met for each in results.requirements), len(results.requirements)
    closing = [
        f"{missed} of {counted(gates, 'gate')} {'is' if missed == 1 else 'are'} not met."
        if missed
        else "Every gate is met."
    ] * bool(gates)
    if results.study:
        return " ".join([*structural, _practical(results, results.study, table), *closing])
    causes = list(results.failures.values())[:1]
    return " ".join(
        [*structural, *(f"This audit gives no {'practical ' * len(structural)}verdict: {c}." for c in causes), *closing]
    )


def _size(study: Study) -> str:
    sensors = study.problem.sensors
    samples = [sensor for sensor in sensors if isinstance(sensor, Sample)]
    records = [sensor for sensor in sensors if sensor.is_record]
    listed = [sensor for sensor in sensors if sensor not in (*samples, *records)]
    observations = counted(sum(sensor.count for sensor in listed), "observation")
    parts = {
        f"{observations} from {counted(len(listed), 'sensor')}": listed,
        counted(len(records), "continuous record"): records,
        counted(sum(sample.count for sample in samples), "draw"): samples,
    }
    return joined(text for text, members in parts.items() if members)


def _practical(results: Results, study: Study, table: list[Row]) -> str:
    profile, fit = profile_of(results), fit_of(results)
    parameters = [row for row in table if not row.is_quantity]
    size = _size(study)
    is_rejected = fit is not None and not fit.adequate
    subject = f"the data {'would ' * is_rejected}determine" if fit else "the experiment would determine"
    opening = f"With the model fitted to {size}" if fit and fit.starts else f"At the nominal values, with {size}"
    good = [row for row in parameters if row.kind in ("bounded", "local")]
    if len(good) == len(parameters):
        share = {1: f"`{good[0].name}`", 2: "both parameters"}.get(len(good), f"all {len(good)} parameters")
    elif good:
        share = f"{len(good)} of the {len(parameters)} parameters ({named(row.name for row in good)})"
    else:
        share = {1: "no parameter", 2: "neither parameter"}.get(
            len(parameters), f"none of the {len(parameters)} parameters"
        )
    basis = f"{percent(profile.level)} profile intervals" if profile else "the local Fisher information"
    if not profile and (others := [n for n in ("region", "multiscale", "calibration") if n in results.analyses]):
        basis = joined([basis, *(f"the {name} analysis" for name in others)])
    sentences = [f"{opening}, {subject} {share}, judged by {basis}."]
    if is_rejected:  # ahead of the figures, so that no quotation of them leaves it out
        sentences = [
            f"The residuals of {size} contradict the model and its noise, so no error here can be relied on.",
            f"If the model held, {subject} {share}, judged by {basis}.",
        ]
    if good:
        scales = study.resolved.model.noise_parameters
        worst = max(good, key=lambda row: (row.name not in scales, row.spread))
        extent = worst.interval if profile else f"{worst.value} ± {worst.error}"
        aside = " apart from the noise" * (len(scales) > 0 and worst.name not in scales)
        lead = f"The least precise{aside} is `{worst.name}`, at" if len(good) > 1 else "It lies at"
        sentences.append(f"{lead} {extent}{' ' * bool(worst.unit)}{worst.unit}.")
    if limits := [f"`{row.name}` is {row.verdict.partition(';')[0]}" for row in parameters if row.kind == "one_sided"]:
        sentences.append(f"There are one-sided limits only: {joined(limits[:4] + ['others'] * (len(limits) > 4))}.")
    for kind, text in (
        ("unbounded", "Nothing bounds {}."),
        ("open", "Despite a finite standard error, values of {} out to an end of the range fit too."),
        ("range_limited", "The limits on {} rest on the stated ranges, and not on the measurements."),
        ("undetermined", "The profile of {} could not be completed."),
    ):
        if names := [row.name for row in parameters if row.kind == kind]:
            sentences.append(text.format(named(names)))
    if len(good) < len(parameters) and (
        saved := [r.name for r in table if r.is_quantity and r.kind in ("bounded", "local")]
    ):
        sentences.append(f"The derived {named(saved)} {'is' if len(saved) == 1 else 'are'} determined nonetheless.")
    if misled := [row.name for row in table if row.is_misleading and row.kind != "open"]:
        sentences.append(f"The Gaussian error bar misleads for {named(misled)}.")
    region = cast("Region | None", results.analyses.get("region"))
    if region and region.bounded is not None:
        extent = "bounded" if region.bounded else f"unbounded, along {next(iter(region.escapes))}"
        sentences.append(f"The joint region is {extent}; the estimate is {'not ' * (not region.unique)}unique.")
    if network := cast("NetworkFit | None", results.analyses.get("pinn.fit")):
        sentences.append(f"The solver {'confirms' if network.trusted else 'does not confirm'} the network's estimate.")
    if leaning := list(study.leaning):
        sentences.append(f"The result for {named(leaning)} leans on a prior.")
    is_split = profile and any(len(interval.pieces) > 1 for interval in profile.intervals.values())
    if is_split or (fit and (fit.rival_drops < 4).any()):
        sentences.append("Other, separate parameter values fit about as well.")
    if fit and fit.checks and fit.adequate:
        sentences.append("The residuals are consistent with the stated noise model.")
    return " ".join(sentences)
