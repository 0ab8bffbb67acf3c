"""Syntax tree -> Problem, in two passes: each statement by itself, then how they fit together."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from pinnrl.files.paths import DataFolder
from pinnrl.language.diagnostics import Errors, SpecError, error
from pinnrl.language.source import Source
from pinnrl.language.syntax import Node
from pinnrl.model.carried import Carried, CarriedFiles, RecordedFiles
from pinnrl.model.data import DataFiles, Selection
from pinnrl.model.expansion import expand_parameters
from pinnrl.model.expressions import Lowerer
from pinnrl.model.finish import finish_sensors
from pinnrl.model.gaps import find_gaps
from pinnrl.model.inputs import open_input, read_input
from pinnrl.model.moving import without_parameters
from pinnrl.model.namespace import Declaration, Namespace
from pinnrl.model.nodes import Record, symbol
from pinnrl.model.noise import noise_scales
from pinnrl.model.outputs import Sensor
from pinnrl.model.points import too_many
from pinnrl.model.priors import lower_priors
from pinnrl.model.problem import MOST_OBSERVATIONS, FileUse, Problem, defining
from pinnrl.model.samples import lower_sample
from pinnrl.model.sensors import OutputLowerer
from pinnrl.model.states import eliminate_states
from pinnrl.model.symbols import Variable
from pinnrl.model.system import check_counts, lower_system
from pinnrl.model.variables import lower_axis, lower_parameter


def lower[T](
    source: Source,
    statements: Sequence[Node],
    folder: DataFolder | Carried,
    plan: Callable[[Problem, Lowerer, Errors], T],
) -> tuple[Problem, T]:
    """`plan` lowers what is to be done with the problem, so that its errors are reported with the others."""
    errors = Errors()
    names = Namespace(statements, errors)
    files = RecordedFiles(folder, names) if isinstance(folder, DataFolder) else CarriedFiles(folder, names)
    problem, lowerer, scales = _Statements(source, statements, names, files, errors).lower()
    planned = plan(problem, lowerer, errors)
    errors.raise_any()
    with errors.collect():
        check_counts(lowerer, problem.system)
        _check_sensors(problem)
        problem = _for_numbers(_close_time_axis(problem))
    with errors.collect():
        problem = problem if errors.any else finish_sensors(problem, scales, errors)
    errors.raise_any()
    return replace(problem, carried=files.carried(problem.sensors)), planned


@dataclass(frozen=True)
class _Statements:
    source: Source
    statements: Sequence[Node]
    names: Namespace
    files: DataFiles
    errors: Errors

    def lower(self) -> tuple[Problem, Lowerer, dict[str, Node]]:
        names, files, errors = self.names, self.files, self.errors
        opened = self._each(["input"], lambda declaration: open_input(files, names, declaration))
        selections = self._each(["sensor"], self._open_data)
        input_axes = {name: symbol(axis) for name, (_, axis) in opened.items()}
        expand_parameters(names, input_axes, files, selections, errors)
        lowerer = Lowerer(names, input_axes, errors)
        names.forget_gathers(lambda part: part.is_Dummy)  # from trying each function on placeholders
        axes = {axis.symbol: axis for axis in self._each(["time", "space"], lambda d: lower_axis(lowerer, d)).values()}
        parameters = self._each(["parameter"], lambda declaration: lower_parameter(lowerer, declaration))
        inputs = {}
        for name, (selection, axis) in opened.items():
            with errors.collect():
                if selection:
                    inputs[Record(name)] = read_input(files, lowerer, selection, name, axis)
        system = lower_system(lowerer, self.statements, axes, errors)
        for output in (*names.of_kind("sensor"), *names.of_kind("quantity")):
            with errors.collect():
                lowerer.number(output.statement[1])  # what it gathers is solved with the states
        experiment = [c for c in names.coordinates_of(*defining(names, system, ())) if c not in names.axes]
        outputs = OutputLowerer(lowerer, axes, files, experiment)
        scales = noise_scales(lowerer, self.statements, errors)
        sensors = self._each(["sensor"], lambda d: _lower_sensor(outputs, d, scales, selections)).values()
        samples = self._each(["sample"], lambda declaration: lower_sample(outputs, declaration.statement))
        quantities = self._each(
            ["quantity"], lambda declaration: outputs.quantity(_at_nominal_places(lowerer, declaration))
        )
        self._check_not_empty()
        problem = Problem(
            source=self.source,
            statements=tuple(self.statements),
            namespace=names,
            title=self._title(),
            notes=tuple(statement[0].text for statement in self.statements if statement.kind == "note"),
            time=axes.get(names.time),
            space=tuple(axes[axis] for axis in names.space if axis in axes),
            covariates=tuple(
                Variable(symbol(d.name.text), d.statement.unit, d.name.span) for d in names.of_kind("covariate")
            ),
            parameters=tuple(parameter for family in parameters.values() for parameter in family),
            constants=lowerer.constants(),
            system=system,
            evolution=None,
            sensors=tuple(sensor for sensor, _ in (*sensors, *samples.values())),
            quantities=tuple(quantities.values()),
            records={record: rows for record, (rows, _) in inputs.items()},
            files=tuple(use for _, use in (*inputs.values(), *sensors, *samples.values()) if use),
            priors=lower_priors(lowerer, self.statements, errors),
            # A faulty condition is left out of the system, and must not be reported as missing too.
            gaps=() if errors.any else find_gaps(names, self.statements, system),
        )
        return problem, lowerer, {name: scale for name, scale in scales.items() if scale}

    def _each[T](self, kinds: Iterable[str], lower_one: Callable[[Declaration], T]) -> dict[str, T]:
        lowered = {}
        for declaration in (d for kind in kinds for d in self.names.of_kind(kind)):
            with self.errors.collect():
                lowered[declaration.name.text] = lower_one(declaration)
        return lowered

    def _open_data(self, sensor: Declaration) -> Selection | None:
        if not sensor.statement.find("source"):
            return None
        return self.files.select(sensor.statement, sensor.name.text, list(map(str, self.names.coordinates)))

    def _title(self) -> str:
        titles = [statement for statement in self.statements if statement.kind == "title"]
        for surplus in titles[1:]:
            self.errors.add(error(surplus.span, "the spec has a title already", "make this a `note`"))
        return titles[0][0].text if titles else PurePath(self.source.name).stem

    def _check_not_empty(self) -> None:
        examples = {("parameter",): "parameter k = 1", ("sensor", "sample"): "sensor y = exp(-k*t) at t = [1, 2]"}
        for kinds, example in examples.items():
            if not any(map(self.names.of_kind, kinds)):
                cause = f"the spec has no {kinds[0]}, so there is nothing to audit"
                self.errors.add(error(self.source.span(), cause, f"add `{example}`"))


def _lower_sensor(
    outputs: OutputLowerer, sensor: Declaration, scales: dict[str, Node | None], selections: dict[str, Selection | None]
) -> tuple[Sensor, FileUse | None]:
    name = sensor.name.text
    if (name in scales and scales[name] is None) or name not in selections:
        raise SpecError
    return outputs.sensor(_at_nominal_places(outputs.lowerer, sensor), scales.get(name), selections[name])


def _at_nominal_places(lowerer: Lowerer, output: Declaration) -> Node:
    statement, moving = without_parameters(lowerer, output.statement)
    if moving:
        lowerer.names.moving[output.name.text] = moving
    return statement


def _check_sensors(problem: Problem) -> None:
    if sum(sensor.size for sensor in problem.sensors) > MOST_OBSERVATIONS:
        raise too_many(problem.sensors[-1].span)
    measured = [sensor for sensor in problem.sensors if sensor.data is not None]
    for sensor in problem.sensors if measured else ():
        if sensor.data is None:
            cause = f"`{sensor.name}` has no data, although `{measured[0].name}` has"
            raise error(sensor.span, cause, "give every sensor a file or none; a prediction is a `quantity`")


def _close_time_axis(problem: Problem) -> Problem:
    time = problem.time
    if time is None or math.isfinite(time.upper) or any(time.symbol in s.continuous for s in problem.sensors):
        return problem
    outputs = (*problem.sensors, *problem.quantities)
    last = max((o.coordinates[time.symbol].max() for o in outputs if time.symbol in o.coordinates), default=-math.inf)
    return replace(problem, time=replace(time, upper=float(last) if last > time.lower else max(time.lower, 0) + 1))


def _for_numbers(problem: Problem) -> Problem:
    """Prepares the numeric analyses, or notes what they cannot take; `structural` may still run then."""
    try:
        return eliminate_states(problem)
    except SpecError as refusal:
        if not refusal.is_unsupported:
            raise
        return replace(problem, unsupported=refusal.diagnostics)
