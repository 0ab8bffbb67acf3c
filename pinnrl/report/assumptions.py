"""What the audit takes as exactly known, and how the numbers were obtained."""

import math
from collections.abc import Iterator

from pinnrl.analysis.results import Results
from pinnrl.analysis.wording import counted, joined, named, number, unit_text
from pinnrl.kernels.elements import NODE_COUNT
from pinnrl.model.gaps import without_boundary, without_initial
from pinnrl.model.noise import MEANINGS, SIGNATURES
from pinnrl.model.outputs import Sample, Sensor
from pinnrl.model.problem import Evolution, Problem
from pinnrl.model.symbols import Parameter

_INDEPENDENT = "independent between observations"
_REFERENCES = {
    "Bates and Watts 1988": (
        "Bates, D. M. and Watts, D. G. (1988). Nonlinear Regression Analysis and Its Applications. Wiley."
    ),
    "Dong et al. 2023": (
        "Dong, R., Goodbrake, C., Harrington, H. A. and Pogudin, G. (2023). Differential elimination for dynamical "
        "models via projections with applications to structural identifiability. SIAM Journal on Applied Algebra and "
        "Geometry 7, 194–235."
    ),
    "Dunn and Smyth 1996": (
        "Dunn, P. K. and Smyth, G. K. (1996). Randomized quantile residuals. Journal of Computational and Graphical "
        "Statistics 5, 236–244."
    ),
    "Durbin and Watson 1950": (
        "Durbin, J. and Watson, G. S. (1950). Testing for serial correlation in least squares regression: I. "
        "Biometrika 37, 409–428."
    ),
    "Faugère 1999": (
        "Faugère, J.-C. (1999). A new efficient algorithm for computing Gröbner bases (F4). Journal of Pure and "
        "Applied Algebra 139, 61–88."
    ),
    "Gutenkunst et al. 2007": (
        "Gutenkunst, R. N. et al. (2007). Universally sloppy parameter sensitivities in systems biology models. "
        "PLoS Computational Biology 3, e189."
    ),
    "Hairer and Wanner 1996": "Hairer, E. and Wanner, G. (1996). Solving Ordinary Differential Equations II. Springer.",
    "Hong et al. 2020": (
        "Hong, H., Ovchinnikov, A., Pogudin, G. and Yap, C. (2020). Global identifiability of differential models. "
        "Communications on Pure and Applied Mathematics 73, 1831–1879."
    ),
    "Moré 1978": (
        "Moré, J. J. (1978). The Levenberg–Marquardt algorithm: implementation and theory. "
        "Lecture Notes in Mathematics 630, 105–116."
    ),
    "Rao 1945": (
        "Rao, C. R. (1945). Information and the accuracy attainable in the estimation of statistical parameters. "
        "Bulletin of the Calcutta Mathematical Society 37, 81–91."
    ),
    "Raue et al. 2009": (
        "Raue, A. et al. (2009). Structural and practical identifiability analysis of partially observed dynamical "
        "models by exploiting the profile likelihood. Bioinformatics 25, 1923–1929."
    ),
    "Sedoglavic 2002": (
        "Sedoglavic, A. (2002). A probabilistic algorithm to test local algebraic observability in polynomial time. "
        "Journal of Symbolic Computation 33, 735–755."
    ),
    "Sontag 2002": (
        "Sontag, E. D. (2002). For differential equations with r parameters, 2r + 1 experiments are enough for "
        "identification. Journal of Nonlinear Science 12, 553–583."
    ),
}


def range_of(parameter: Parameter) -> str:
    ends = f"{number(parameter.lower, 6)}, {number(parameter.upper, 6)}"
    return "(["[parameter.includes_lower] + ends + ")]"[parameter.includes_upper]


def extent_of(problem: Problem, sensor: Sensor) -> str:
    extents = []
    if sensor.is_random:
        return f"uniformly at random in {named(map(str, sensor.coordinates))}"
    for coordinate, values in sensor.coordinates.items():
        distinct = sorted(set(values.tolist()))
        listing = ", ".join(number(value, 4) for value in distinct[:5])
        span = f"{number(distinct[0], 4)} to {number(distinct[-1], 4)}"
        unit = unit_text(problem.coordinates[coordinate].unit) if coordinate in problem.coordinates else ""
        count = f" ({len(distinct):,} values)" * (len(distinct) > 5)
        extents.append(f"`{coordinate}` = {span if count else listing} {unit}".strip() + count)
    extents += [f"every `{axis}`" for axis in sensor.continuous if axis not in sensor.coordinates]
    return "; ".join(extents) or "one value"


def count_of(sensor: Sensor) -> str:
    if isinstance(sensor, Sample):
        return counted(sensor.draws, "draw")
    repeats = f" × {sensor.replicates:,}" * (sensor.replicates > 1)
    return ("continuous" if sensor.continuous else f"{sensor.size:,}") + repeats


def assumptions(problem: Problem) -> dict[str, str]:
    symbols = [parameter.symbol for parameter in problem.parameters]
    found = {"The model": "The equations and the sensors' formulas are exact."}
    if problem.constants:
        found["Constants"] = joined(f"`{name}` = {number(value, 6)}" for name, value in problem.constants.items()) + "."
    generic = [
        *problem.namespace.generic,
        *(d.name.text for d in problem.namespace.of_kind("input") if not d.statement.find("source")),
    ]
    if generic:
        found["Known and generic"] = f"{named(map(str, generic), 40)}: known, and special in no way."
    if inputs := [use for use in problem.files if any(record.name == use.statement for record in problem.records)]:
        listing = joined(f"`{use.statement}` ({counted(use.rows, 'row')})" for use in inputs)
        found["Measured inputs"] = (
            f"{listing}: free of error, and linear between rows. Their noise is in no interval here."
        )
    for title, relations in (("Initial", problem.system.initial), ("Boundary", problem.system.boundary)):
        free = [symbol.name for symbol in symbols if any(relation.residual.has(symbol) for relation in relations)]
        if relations:
            found[f"{title} conditions"] = f"As stated below, {f'apart from {named(free)}' if free else 'exactly'}."
    if problem.system.jumps:
        found["Jumps"] = "Instant, at the stated times and of the stated sizes."
    if functions := problem.namespace.functions:
        listing = joined(f"`{name}` ({counted(len(function.places), 'knot')})" for name, function in functions.items())
        found["Unknown functions"] = f"{listing}: straight between knots. Finer detail is in no band here."
    unknown = [f"the initial `{field.label}`" for field in without_initial(problem.namespace, problem.system)]
    unknown += [f"the boundary values of `{state}`" for state in without_boundary(problem.namespace, problem.system)]
    if unknown:
        found["Not known"] = f"The verdicts allow for not knowing {joined(unknown)}, taken to be special in no way."
    if problem.system.solution:
        found["Closed form"] = "It supplies any condition left out, with its dependence on the parameters."
    if problem.coordinates:
        found["Sensor positions"] = f"The values of {named(map(str, problem.coordinates))} are free of error"
        found["Sensor positions"] += ", apart from the parameters in them." if problem.namespace.moving else "."
    if any(statement.kind == "noise" for statement in problem.statements):
        found["Noise"] = _noise(problem)
    if samples := [sensor.name for sensor in problem.sensors if isinstance(sensor, Sample)]:
        found["Draws"] = f"Those of {named(samples)} are independent, and come from the stated distribution."
    if records := [sensor.name for sensor in problem.sensors if sensor.is_record]:
        found["Continuous records"] = f"{named(records)}: worth one observation for each unit of the axes observed."
    if any(math.isfinite(end) for p in problem.parameters for end in (p.lower, p.upper)):
        found["Ranges"] = "Each parameter lies in its range." + " No result leans on a prior." * (not problem.priors)
    if problem.priors:
        each = [
            f"`{prior.symbol}` = {number(prior.centre, 6)} "
            + (f"(± {number(prior.sd)} in the logarithm)" if prior.is_logarithmic else f"± {number(prior.sd)}")
            for prior in problem.priors
        ]
        shown = each if len(each) <= 12 else [*each[:11], f"{len(each) - 11} others"]
        found["Priors"] = f"{joined(shown)}: each counts as one more observation, independent of this experiment."
    return found


def noise_kinds(problem: Problem) -> set[str]:
    """What the captions must explain."""
    return set(map(_kind_of, problem.sensors))


def _kind_of(sensor: Sensor) -> str:
    if isinstance(sensor, Sample):
        return "density" if sensor.is_density else "outcomes"
    if sensor.is_record:
        return "record"
    if sensor.noise.covariance or "tau" in sensor.noise.arguments:
        return "correlated"
    return "normal" if sensor.noise.family == "normal" else "other"


def _noise(problem: Problem) -> str:
    groups: dict[str, list[str]] = {}
    stated = {name.text for statement in problem.statements if statement.kind == "noise" for name in statement[0]}
    for sensor in (sensor for sensor in problem.sensors if sensor.name in stated):
        groups.setdefault(_noise_of(problem, sensor), []).append(sensor.name)
    if len(groups) == 1:
        text = next(iter(groups))
        return f"{text[0].upper()}{text[1:]}."
    return " ".join(f"For {named(names)}: {text}." for text, names in list(groups.items())[:12])


def _noise_of(problem: Problem, sensor: Sensor) -> str:
    noise = sensor.noise
    signature = SIGNATURES[noise.family]
    if noise.covariance:
        return f"Gaussian and unbiased, with exactly the covariance in {noise.covariance.file}"
    centre = {"real": "unbiased", "positive": "with the prediction as its median", "count": "with the predicted mean"}
    links = "correlated exponentially in time within each series" if "tau" in noise.arguments else _INDEPENDENT
    clauses = [f"{signature.description}, {centre[signature.measures]} and {links}"]
    for key, argument in noise.arguments.items():
        causes = [f"`{p.name}`" for p in problem.parameters if argument.has(p.symbol)][:8]
        causes += ["the signal"] * argument.has(sensor.symbol)
        meaning = "size" if key == "sd" else MEANINGS[key]
        clauses.append(f"its {meaning} {f'depends on {joined(causes)}' if causes else 'is known'}")
    return "; ".join(clauses)


def _likelihood(problem: Problem) -> Iterator[str]:
    sensors = [sensor for sensor in problem.sensors if not isinstance(sensor, Sample)]
    kinds = [
        SIGNATURES[sensor.noise.family].description
        + (" with a given covariance matrix" if sensor.noise.covariance else "")
        + (" with an exponential correlation in time" if "tau" in sensor.noise.arguments else "")
        for sensor in sensors
    ]
    if kinds:
        yield f"The noise was taken to be {joined(dict.fromkeys(kinds))}."
    if len(sensors) < len(problem.sensors):
        yield "Draws were taken to be independent."
    if any(sensor.continuous for sensor in problem.sensors):
        yield "Integrals over continuous records and densities were found by adaptive Gauss quadrature."
    if problem.priors:
        names = named(prior.symbol.name for prior in problem.priors).replace("`", "")
        yield f"The prior knowledge of {names} entered as one further observation each."


def _discretisation(problem: Problem, elements: int) -> Iterator[str]:
    evolution = problem.evolution
    assert evolution is not None
    if evolution.space and isinstance(evolution, Evolution):
        yield f"discretised in space by {elements} spectral elements of degree {NODE_COUNT - 1}"
    elif evolution.space:
        yield "discretised in space by piecewise polynomials collocated at Gauss points"
    yield (
        "integrated by an adaptive Radau IIA method (Hairer and Wanner 1996)"
        if evolution.time
        else "solved by Newton's method"
    )


def methods(results: Results, version: str) -> str:
    problem, sentences = results.problem, [f"Identifiability was assessed with pinnrl {version}."]
    sentences += [results.structural.methods()] if results.structural else []
    if results.study is None:
        return " ".join(sentences)
    resolved = results.study.resolved
    if problem.system.solution and problem.system.equations:
        sentences.append("The closed-form solution was verified against the equations and conditions at random points.")
    sentences += _likelihood(problem)
    error = number(resolved.comparison.jacobian_error, 1)
    if problem.evolution:
        steps = joined(_discretisation(problem, resolved.finest.resolution.elements))
        sentences.append(
            f"The equations were {steps}; two resolutions agreed on the noise-weighted Jacobian to a relative error "
            f"of {error}."
        )
    return " ".join(
        [*sentences, *(result.methods() for name, result in results.analyses.items() if name != "structural")]
    )


def references(text: str) -> list[str]:
    return [reference for key, reference in _REFERENCES.items() if key in text]
