"""Each problem is built here, and its truth is a closed form or a SciPy solve."""

import csv
import sys
from pathlib import Path

import libsbml
import numpy as np
import pytest
from click.testing import CliRunner
from conftest import checked
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import pinnrl
from pinnrl.cli import main
from pinnrl.files.petab.formula import spelt
from pinnrl.files.petab.mathml import Mathematics

TIMES = np.array([0, 0.5, 1, 2, 4])
INDEX = """format_version: 1
parameter_file: parameters.tsv
problems:
- sbml_files: [model.xml]
  condition_files: [conditions.tsv]
  observable_files: [observables.tsv]
  measurement_files: [measurements.tsv]
"""


class Model:
    """One compartment `cell`, in which `A` decays from 2 at the rate `k` unless `decays` is false."""

    def __init__(self, size=1.0, decays=True, level=(3, 2)):
        self.document = libsbml.SBMLDocument(*level)
        self.sbml = self.document.createModel()
        self.compartment("cell", size).species("A", 2).parameters(k=9)
        if decays:
            self.reaction("decay", "cell * k * A", A=-1)

    def _math(self, holder, text):
        holder.setMath(libsbml.parseL3FormulaWithModel(text, self.sbml))

    def _add(self, holder, **attributes):
        for name, value in attributes.items():
            getattr(holder, f"set{name}")(value)
        return holder

    def compartment(self, name, size):
        self._add(self.sbml.createCompartment(), Id=name, Size=size, Constant=False, SpatialDimensions=3)
        return self

    def species(self, name, concentration=None, **attributes):
        usual = {"Compartment": "cell", "HasOnlySubstanceUnits": False, "BoundaryCondition": False, "Constant": False}
        start = {} if concentration is None else {"InitialConcentration": concentration}
        self._add(self.sbml.createSpecies(), Id=name, **usual | start | attributes)
        return self

    def parameters(self, **values):
        for name, value in values.items():
            self._add(self.sbml.createParameter(), Id=name, Value=value, Constant=False)
        return self

    def reaction(self, name, rate, local=None, **changes):
        reaction = self._add(self.sbml.createReaction(), Id=name, Reversible=False, Fast=False)
        for species, change in changes.items():
            reference = reaction.createProduct() if change > 0 else reaction.createReactant()
            self._add(reference, Species=species, Stoichiometry=abs(change), Constant=True)
        law = reaction.createKineticLaw()
        self._math(law, rate)
        for key, value in (local or {}).items():
            self._add(law.createLocalParameter() if law.getLevel() > 2 else law.createParameter(), Id=key, Value=value)
        return self

    def define(self, kind, name, text):
        key = {"InitialAssignment": "Symbol", "FunctionDefinition": "Id"}.get(kind, "Variable")
        self._math(self._add(getattr(self.sbml, f"create{kind}")(), **{key: name}), text)
        return self

    def event(self, trigger, delay=None, was_true=True, **values):
        event = self._add(self.sbml.createEvent(), UseValuesFromTriggerTime=False)
        self._math(self._add(event.createTrigger(), InitialValue=was_true, Persistent=True), trigger)
        if delay:
            self._math(event.createDelay(), delay)
        for name, text in values.items():
            self._math(self._add(event.createEventAssignment(), Variable=name), text)
        return self


def parameter(name="k", value=0.7, **more):
    row = {"parameterScale": "lin", "lowerBound": 0, "upperBound": 10, "nominalValue": value, "estimate": 1}
    return {"parameterId": name, **row, **more}


def observable(formula="A", name="y", noise=0.5, **more):
    return {"observableId": name, "observableFormula": formula, "noiseFormula": noise, **more}


def series(name="y", during="c", before="", times=TIMES, **more):
    row = {"observableId": name, "simulationConditionId": during, "preequilibrationConditionId": before}
    return [{**row, "time": time, "measurement": 1 + place / 4, **more} for place, time in enumerate(times)]


def write(model=None, index=INDEX, conditions=None, **tables):
    rows = [{"conditionId": name, **cells} for name, cells in (conditions or {"c": {}}).items()]
    usual = {"parameters": [parameter()], "observables": [observable()], "measurements": series(), "conditions": rows}
    for name, table in (usual | tables).items():
        with Path(f"{name}.tsv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list({key: 0 for row in table for key in row}), delimiter="\t")
            writer.writeheader()
            writer.writerows(table)
    text = model if isinstance(model, str) else libsbml.writeSBMLToString((model or Model()).document)
    Path("model.xml").write_text(text, encoding="utf-8")
    Path("problem.yaml").write_text(index, encoding="utf-8")


def run(spec="out/spec.pid"):
    return CliRunner().invoke(main, ["import", "problem.yaml", "-o", spec])


def imported(model=None, **problem):
    write(model, **problem)
    done = run()
    assert done.exit_code == 0, done.output
    return Path("out/spec.pid").read_text(encoding="utf-8")


def results(model=None, **problem):
    imported(model, **problem)
    return pinnrl.compile("out/spec.pid", analyze="fit(starts = 0)").results


def predicted(model, *formulas, **problem):
    observables = [observable(formula, f"y{place}") for place, formula in enumerate(formulas)]
    measurements = [row for each in observables for row in series(each["observableId"])]
    found = results(model, observables=observables, measurements=measurements, **problem)["prediction"]
    return np.array([found[each["observableId"]] for each in observables])


def close(values):
    return pytest.approx(np.array(values), rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("level", [(2, 4), (3, 2)])
def test_a_network_across_compartments_matches_its_balance_of_amounts(level):
    model = Model(size=2, decays=False, level=level).compartment("core", 0.25)
    model.species("B", InitialAmount=0.5, Compartment="core").species("N", 3, HasOnlySubstanceUnits=True)
    model.species("F", 1.5, BoundaryCondition=True).parameters(drive=0, clock=1, half=0)
    model.define("FunctionDefinition", "saturating", "lambda(A, k, A / (k + A))")
    model.define("AssignmentRule", "drive", "piecewise(1, time < 1.5, exp(-time))")
    model.define("RateRule", "clock", "-B").define("InitialAssignment", "half", "A / 2 + B")
    model.reaction("pairing", "k * A^2 * drive", A=-2, B=1)
    model.reaction("feeding", "k * F * saturating(N, half)", local={"k": 0.2}, F=-1, N=-1, A=3)

    def rates(t, amounts):
        a, b, n, _ = amounts
        pairing, feeding = 0.7 * (a / 2) ** 2 * (1 if t < 1.5 else np.exp(-t)), 0.2 * 1.5 * n / (3 + n)
        return [3 * feeding - 2 * pairing, pairing, -feeding, -b / 0.25]

    a, b, n, clock = integrate.solve_ivp(rates, (0, 4), [4, 0.5, 6, 1], t_eval=TIMES, rtol=1e-11, atol=1e-12).y
    assert predicted(model, "A", "B", "N * F", "clock") == close([a / 2, b / 0.25, 1.5 * n, clock])


def test_a_growing_compartment_dilutes_its_species():
    model = Model(size=2).species("F", 3, BoundaryCondition=True).define("RateRule", "cell", "0.3 * cell")
    assert predicted(model, "A", "F") == close([2 * np.exp(-TIMES), 3 * np.exp(-0.3 * TIMES)])


def test_a_model_may_have_no_state_and_count_days():
    model = Model(decays=False).parameters(z=0).define("AssignmentRule", "z", "A * k * time")
    day = model._add(model.sbml.createUnitDefinition(), Id="day")
    model._add(day.createUnit(), Kind=libsbml.UNIT_KIND_SECOND, Exponent=1, Scale=0, Multiplier=86400)
    model.sbml.setTimeUnits("day")
    found = results(model, observables=[observable("z")], measurements=series(times=[40_000, 50_000]))
    assert found["prediction"]["y"] == close([56_000, 70_000])
    assert 'unit "d"' in Path("out/spec.pid").read_text(encoding="utf-8")


def test_a_conversion_factor_and_a_named_stoichiometry_scale_the_change():
    model = Model().parameters(factor=0.5).define("InitialAssignment", "count", "1 + 2")
    model.sbml.setConversionFactor("factor")
    model.sbml.getReaction(0).getReactant(0).setId("count")
    assert predicted(model, "A") == close([2 * np.exp(-1.05 * TIMES)])


@pytest.mark.parametrize(
    ("event", "factors"),
    [
        ({"trigger": "time >= 1", "A": "3 * A"}, [1, 1, 3, 3, 3]),
        ({"trigger": "1 < time", "A": "3 * A"}, [1, 1, 1, 3, 3]),
        ({"trigger": "time - k >= 0", "delay": "1", "A": "3 * A"}, [1, 1, 1, 3, 3]),
        ({"trigger": "time >= 0", "A": "3 * A"}, [1, 1, 1, 1, 1]),
        ({"trigger": "time >= -1", "was_true": False, "A": "3 * A"}, [3, 3, 3, 3, 3]),
        ({"trigger": "time >= k - 1", "was_true": False, "A": "3 * A"}, [3, 3, 3, 3, 3]),
        ({"trigger": "time >= k + 1", "A": "3 * A"}, [1, 1, 1, 3, 3]),
        ({"trigger": "time >= 2", "k": "0"}, [1, 1, 1, 1, np.exp(1.4)]),
        ({"trigger": "time >= 1", "cell": "4"}, [1, 1, 0.25, 0.25, 0.25]),
    ],
)
def test_an_event_at_a_time_is_a_jump(event, factors):
    assert predicted(Model().event(**event), "A") == close([2 * np.exp(-0.7 * TIMES) * factors])


def test_the_time_of_an_event_may_differ_between_conditions():
    model = Model().parameters(onset=0).event("time >= onset", A="A + 1")
    conditions = {"c": {"onset": -1}, "d": {"onset": 2}}
    imported(model, conditions=conditions, measurements=series() + series(during="d"))
    found = pinnrl.compile("out/spec.pid", analyze="structural, fit(starts = 0)").results
    plain = 2 * np.exp(-0.7 * TIMES)
    assert found["prediction"]["y"] == close([*plain, *(plain + (TIMES >= 2) * np.exp(-0.7 * (TIMES - 2)))])
    assert found["structural"]["verdict"]["k"] in ("global", "at_least_local")


def test_conditions_set_numbers_parameters_and_starts():
    model = Model().parameters(gain=5)
    conditions = {"c": {"k": 0.1, "A": "a0", "gain": "NaN"}, "d": {"k": 0.2, "A": "", "gain": 3}, "idle": {"k": "z"}}
    found = results(
        model,
        conditions=conditions,
        parameters=[parameter("a0", 4)],
        observables=[observable("gain * A")],
        measurements=series() + series(during="d"),
    )
    assert found["prediction"]["y"] == close([*(20 * np.exp(-0.1 * TIMES)), *(6 * np.exp(-0.2 * TIMES))])


def test_experiments_with_and_without_a_steady_start_stand_together():
    model = Model().species("F", 1, BoundaryCondition=True).parameters(feed=0).reaction("feeding", "feed * F", A=1)
    conditions = {"low": {"feed": 0.7, "F": 3}, "high": {"feed": 2.8}, "c": {"feed": 1.4}}
    conditions |= {"reset": {"feed": 1.4, "A": 9, "F": 2}}
    runs = [("low", "c", 3, 6), ("high", "c", 4, 2), ("low", "reset", 9, 4), ("", "high", 2, 4), ("", "reset", 9, 4)]
    rows = [row for before, during, *_ in runs for row in series(during=during, before=before)]
    found = results(model, conditions=conditions, measurements=rows + series(during="reset", times=["inf"]))
    truth = [end + (start - end) * np.exp(-0.7 * TIMES) for *_, start, end in runs]
    assert found["prediction"]["y"] == close([*np.concatenate(truth), 4])


def test_a_timed_input_may_be_switched_off_for_the_steady_start():
    model = Model().parameters(dose=0).reaction("feeding", "0.7 + dose * piecewise(0, time < 1, 1)", A=1)
    found = results(model, conditions={"rest": {}, "c": {"dose": 0.7}}, measurements=series(before="rest"))
    assert found["prediction"]["y"] == close(2 - np.exp(-0.7 * np.maximum(TIMES - 1, 0)))


@pytest.mark.parametrize("scale", ["lin", "log", "log10"])
@pytest.mark.parametrize("family", ["normal", "laplace"])
def test_the_likelihood_is_the_density_of_each_measurement(scale, family):
    rows, gains, spreads = series(), ["gain", 2, 3, "gain", "fixed"], [0.2, 0.3, "spread", 0.5, "spread"]
    for row, gain, spread in zip(rows, gains, spreads, strict=True):
        row |= {"observableParameters": f"{gain};0.5", "noiseParameters": spread}
    formulas = "observableParameter1_y * A + observableParameter2_y", "y", "noiseParameter1_y + 0.1 * A + 0.01 * y"
    found = results(
        parameters=[parameter(), parameter("gain", 1.5), parameter("spread", 0.4), parameter("fixed", 4, estimate=0)],
        observables=[observable(*formulas, observableTransformation=scale, noiseDistribution=family)],
        measurements=[*rows, {**rows[0], "measurement": "NaN"}],
    )
    a, data = 2 * np.exp(-0.7 * TIMES), 1 + np.arange(5) / 4
    signal = a * [1.5, 2, 3, 1.5, 4] + 0.5
    transform, slope = {"lin": (np.array, 1), "log": (np.log, data), "log10": (np.log10, data * np.log(10))}[scale]
    spread = [0.2, 0.3, 0.4, 0.5, 0.4] + 0.1 * a + 0.01 * signal
    density = (stats.norm if family == "normal" else stats.laplace).pdf(transform(data), transform(signal), spread)
    assert found["fit"]["neg_log_likelihood"] == pytest.approx(-np.log(density / slope).sum(), rel=1e-6)


@pytest.mark.parametrize(
    ("kind", "scale", "log_density"),
    [
        ("normal", "log10", stats.norm(0.2, 0.5).logpdf),
        ("logNormal", "lin", stats.lognorm(0.5, scale=np.exp(0.2)).logpdf),
        ("parameterScaleNormal", "log10", lambda k: stats.norm(0.2, 0.5).logpdf(np.log10(k))),
    ],
)
def test_a_prior_adds_its_density_up_to_a_constant(kind, scale, log_density):
    prior, surplus = {"objectivePriorType": kind, "objectivePriorParameters": "0.2;0.5", "parameterScale": scale}, []
    for k in 0.3, 2:
        write(parameters=[parameter(value=k, **prior)])
        run(f"{k}.pid")
        found = pinnrl.compile(f"{k}.pid", analyze="fit(starts = 0)").results["fit"]["neg_log_likelihood"]
        likelihood = stats.norm(2 * np.exp(-k * TIMES), 0.5).logpdf(1 + np.arange(5) / 4).sum()
        surplus.append(found + likelihood + log_density(k))
    assert surplus[0] == pytest.approx(surplus[1], abs=1e-6)


def test_ranges_follow_the_bounds_the_scale_and_a_flat_prior():
    flat = {"objectivePriorType": "parameterScaleUniform", "objectivePriorParameters": "-2;0"}
    text = imported(
        parameters=[
            parameter("k", 10.000000000001, parameterScale="log"),
            parameter("a", "", parameterScale="log10", **flat),
            parameter("b", -1, lowerBound="-inf", upperBound="inf"),
            parameter("c", 3, lowerBound=3, upperBound=3),
        ],
        observables=[observable("a * A + b + c")],
    )
    text = " ".join(text.split())
    for line in "k = 10 in (0, 10]", "a = 0.1 in [0.01, 1]", "b = -1 in (-inf, inf)", "let c = 3":
        assert line in text


def test_names_that_a_spec_reads_otherwise_are_respelt():
    model = Model().parameters(A_t=2, A_t_=3, t=5, then=7, exp=11, measurement=0).species("steady", 1)
    model.define("RateRule", "steady", "t")
    found = results(
        model,
        parameters=[parameter(), parameter("pi", 3)],
        conditions={"c": {"measurement": 1}, "NA": {"measurement": 2}},
        observables=[observable("A_t * A + A_t_ * steady + then * time + exp * pi * measurement", "NA")],
        measurements=series("NA") + series("NA", "NA"),
    )
    truth = 4 * np.exp(-0.7 * TIMES) + 3 * (1 + 5 * TIMES) + 7 * TIMES
    assert found["parameters"] == ["k", "pi_"]
    assert list(found["prediction"].values()) == [close([*(truth + 33), *(truth + 66)])]


def test_text_from_the_problem_stays_text():
    model, text = Model(), 'x\\" \nlet k = 1\u2028let k = 2 \\'
    model.sbml.setName(text)
    spec = imported(model, observables=[observable(observableName=text)])
    assert 'title "x\' let k = 1 let k = 2"' in spec
    assert not any(line.startswith("let k") for line in spec.splitlines())


FORMULAS = st.recursive(
    st.sampled_from(["2", "-3", "0.5", "0", "1", "-1", "1.25e-1"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({} + {})", "({} - {})", "({} * {})", "({} / (2 + sin({})))", "-({})", "(2 + cos({}))^-sin({})"),
                *("({})^2", "max({}, {})", "piecewise({}, !({} < 1 || {} == 2), 4)", "xor({} > 0, {} > 1)"),
                *("root(3, 2 + sin({}))", "log(2, 2 + tanh({}))", "(0 < {} <= 2)", "arctanh(sin({}) / 2)"),
            ]
        ),
        *[inner] * 3,
    ),
    max_leaves=6,
)


@given(FORMULAS)
def test_a_formula_keeps_the_value_that_libsbml_gives_it(text):
    model, tree = libsbml.Model(3, 2), libsbml.parseL3Formula(text)
    written = spelt(Mathematics(model).number(tree, "it"), str)
    value = checked(f"let x = {written} | parameter p = 1 | sensor y = p").constants["x"]
    assert value == pytest.approx(libsbml.SBMLTransforms.evaluateASTNode(tree, model), abs=1e-9)


def _algebraic():
    model = Model().parameters(z=1)
    model.sbml.createAlgebraicRule().setMath(libsbml.parseL3Formula("z - A"))
    return model


def _fast():
    model = Model(level=(2, 4))
    model.sbml.getReaction(0).setFast(True)
    return model


def _ruled(text):
    return Model().parameters(z=1).define("AssignmentRule", "z", text)


COMPOSED = libsbml.writeSBMLToString(Model(level=(3, 1)).document).replace(
    " level=", ' xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true" level='
)
LAPLACE_PRIOR = {"objectivePriorType": "laplace", "objectivePriorParameters": "0;1"}
REFUSALS = [
    ("algebraic rule", {"model": _algebraic()}),
    ("`decay` is marked `fast`", {"model": _fast()}),
    ("function `delay`", {"model": _ruled("delay(A, 1)")}),
    ("function `floor`", {"model": _ruled("floor(A)")}),
    ("may have no value", {"model": _ruled("piecewise(1, time < 1)")}),
    ("z -> z", {"model": _ruled("z + 1")}),
    ("calls itself", {"model": _ruled("f(A)").define("FunctionDefinition", "f", "lambda(x, f(x))")}),
    ("has an assignment rule", {"model": _ruled("A"), "conditions": {"c": {"z": 1}}}),
    ("`B` has no value", {"model": Model().species("B"), "observables": [observable("B")]}),
    ("reaching a fixed time", {"model": Model().event("A < 1", A="2")}),
    ("order matters", {"model": Model().event("time >= 1", A="2").event("time >= 2/2", A="A + 1")}),
    ("would follow the event", {"model": Model().event("time >= 1", A="2"), "measurements": series(times=["inf"])}),
    ("depend on time", {"model": Model().reaction("r", "exp(-time)", A=1), "measurements": series(before="c")}),
    ("second steady state", {"measurements": series(before="c", times=["inf"])}),
    ("not XML", {"model": "A -> B"}),
    ("not valid SBML", {"model": "<html/>"}),
    ("DOCTYPE", {"model": '<!DOCTYPE sbml [<!ENTITY a "b">]><sbml/>'}),
    ("is a URL", {"index": INDEX.replace("model.xml", "'file:///model.xml'")}),
    ("outside the problem's folder", {"index": INDEX.replace("model.xml", "/elsewhere/model.xml")}),
    ("did you mean `model.xml`", {"index": INDEX.replace("model.xml", "modle.xml")}),
    ("version 2.0.0", {"index": INDEX.replace("1", "2.0.0")}),
    ("exactly one model", {"index": INDEX.replace("model.xml", "model.xml, model.xml")}),
    ("'condition_files' is a required", {"index": INDEX.replace("  condition_files: [conditions.tsv]\n", "")}),
    ("package `comp`", {"model": COMPOSED}),
    ("not the YAML file", {"index": "- ["}),
    ("is not a formula", {"observables": [observable("open('made', 'w')")]}),
    ("chain of powers", {"observables": [observable("A**(1 + 1)^2")]}),
    ("two arguments", {"observables": [observable("log(A, 2)")]}),
    ("did you mean `cell`", {"observables": [observable("A * cel")]}),
    ("other than through its signal", {"observables": [observable("A^2 + A", noise="A")]}),
    ("must be positive", {"observables": [observable(noise=-1)]}),
    ("0 values for 1 placeholders", {"observables": [observable(noise="noiseParameter1_y")]}),
    ("objectivePriorType `laplace`", {"parameters": [parameter(**LAPLACE_PRIOR)]}),
    ("line 2: nominalValue `11` lies outside", {"parameters": [parameter(value=11)]}),
    ("no estimated parameter", {"parameters": [parameter(estimate=0)]}),
    ("both the parameter table and the condition table", {"conditions": {"c": {"k": 1}}}),
    ("`kk`, which nothing", {"conditions": {"c": {"kk": 1}}}),
    ("`d` is not in the condition table", {"measurements": series(during="d")}),
    ("measurement `1,5` is not a number", {"measurements": series(measurement="1,5")}),
]


@pytest.mark.parametrize(("cause", "problem"), REFUSALS, ids=[cause for cause, _ in REFUSALS])
def test_what_cannot_be_carried_over_is_refused_by_name(cause, problem):
    write(**problem)
    before, done = set(Path().iterdir()), run()
    assert (done.exit_code, set(Path().iterdir())) == (2, before)
    assert cause in done.stderr
    assert "fix:" in done.stderr


@pytest.mark.parametrize("name", ["spec.pid", "spec_data.csv"])
def test_nothing_is_overwritten(name):
    write()
    Path(name).write_text("mine", encoding="utf-8")
    assert f"`{name}` exists already" in run("spec.pid").stderr
    assert [path.read_text(encoding="utf-8") for path in Path().glob("spec*")] == ["mine"]


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "petab", None)
    done = run()
    assert done.exit_code == 2
    assert ".[petab]" in done.stderr
