"""What `pinnrl.compile` returns."""

import html
import os
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import Any, cast
from warnings import warn

from pinnrl import compiler
from pinnrl.analysis.finding import Finding
from pinnrl.analysis.results import Results
from pinnrl.analysis.structural.result import Structural
from pinnrl.hardware import one_thread
from pinnrl.progress import silent
from pinnrl.report import summary
from pinnrl.report.bundle import EXPORTS, FILE_NAMES
from pinnrl.report.paragraph import paragraph
from pinnrl.report.results_json import to_document
from pinnrl.untrustworthy import Untrustworthy
lazy from pinnrl.analysis.advice import Advice
lazy from pinnrl.analysis.calibration import Calibration
lazy from pinnrl.analysis.claims import ClaimAudit
lazy from pinnrl.analysis.conditioning import Conditioning
lazy from pinnrl.analysis.design import Design
lazy from pinnrl.analysis.fisher import Fisher
lazy from pinnrl.analysis.fit import Fit
lazy from pinnrl.analysis.gates import Requirement
lazy from pinnrl.analysis.manifold import Manifold
lazy from pinnrl.analysis.multiscale import Multiscale
lazy from pinnrl.analysis.pinn.calibration import NetworkCalibration
lazy from pinnrl.analysis.pinn.fit import NetworkFit
lazy from pinnrl.analysis.pinn.profile import NetworkProfile
lazy from pinnrl.analysis.pinn.sensitivity import NetworkSensitivity
lazy from pinnrl.analysis.pinn.training import Training
lazy from pinnrl.analysis.profile import Profile
lazy from pinnrl.analysis.region import Region
lazy from pinnrl.analysis.sensitivity import Sensitivity
lazy from pinnrl.analysis.study import Study
lazy from pinnrl.inference.prediction_map import PredictionMap
lazy from pinnrl.report.html import render_html


class Network:
    """The `pinn` analyses."""

    def __init__(self, analysis: Callable[[str], Any]) -> None:
        self._analysis = analysis

    @property
    def fit(self) -> NetworkFit:
        return self._analysis("pinn.fit")

    @property
    def training(self) -> Training:
        return self._analysis("pinn.training")

    @property
    def sensitivity(self) -> NetworkSensitivity:
        return self._analysis("pinn.sensitivity")

    @property
    def profile(self) -> NetworkProfile:
        return self._analysis("pinn.profile")

    @property
    def calibration(self) -> NetworkCalibration:
        return self._analysis("pinn.calibration")


class Audit:
    """The results of a spec. An analysis that did not run raises AttributeError, and one that failed Untrustworthy."""

    def __init__(self, results: Results) -> None:
        self._results = results

    @cached_property
    def results(self) -> dict[str, Any]:
        """The content of results.json."""
        with one_thread():
            return to_document(self._results)

    @property
    def failures(self) -> dict[str, str]:
        return dict(self._results.failures)

    @property
    def findings(self) -> list[Finding]:
        return self._results.findings

    @property
    def parameters(self) -> list[str]:
        return self._results.problem.names

    @property
    def point(self) -> dict[str, float]:
        return self._study.by_name(self._study.values.tolist())

    @property
    def structural(self) -> Structural:
        return cast(Structural, self._analysis("structural"))

    @property
    def fit(self) -> Fit:
        return cast(Fit, self._analysis("fit"))

    @property
    def sensitivity(self) -> Sensitivity:
        return cast(Sensitivity, self._analysis("sensitivity"))

    @property
    def fisher(self) -> Fisher:
        return cast(Fisher, self._analysis("fisher"))

    @property
    def conditioning(self) -> Conditioning:
        return cast(Conditioning, self._analysis("conditioning"))

    @property
    def profile(self) -> Profile:
        return cast(Profile, self._analysis("profile"))

    @property
    def region(self) -> Region:
        return cast(Region, self._analysis("region"))

    @property
    def multiscale(self) -> Multiscale:
        return cast(Multiscale, self._analysis("multiscale"))

    @property
    def manifold(self) -> Manifold:
        return cast(Manifold, self._analysis("manifold"))

    @property
    def calibration(self) -> Calibration:
        return cast(Calibration, self._analysis("calibration"))

    @property
    def design(self) -> Design:
        return cast(Design, self._analysis("design"))

    @property
    def requirements(self) -> list[Requirement]:
        return list(self._results.requirements)

    @property
    def claims(self) -> dict[str, ClaimAudit]:
        return dict(self._results.claims)

    @property
    def advice(self) -> dict[str, Advice]:
        return dict(self._results.advice)

    @property
    def pinn(self) -> Network:
        return Network(self._analysis)

    @cached_property
    def predict(self) -> PredictionMap:
        resolved = self._study.resolved
        return PredictionMap(resolved.model, resolved.point, self._results.settings.tolerance)

    @cached_property
    def html(self) -> str:
        with one_thread():
            return render_html(self._results, silent)

    def write(self, folder: str | os.PathLike[str], formats: Collection[str] = ("html", "pdf", "json")) -> list[Path]:
        if isinstance(formats, str) or not set(formats) <= {*FILE_NAMES, *EXPORTS}:
            raise ValueError(f"formats must be a list of some of {[*FILE_NAMES, *sorted(EXPORTS)]}")
        with one_thread():
            written = compiler.render(self._results, formats, silent).write(Path(folder))
        for note in written.notes:
            warn(note, stacklevel=2)
        return written.paths

    def __repr__(self) -> str:
        return paragraph(self._results, summary.rows(self._results))

    def _repr_html_(self) -> str:
        # A frame keeps the report's styles out of the notebook.
        style = "width: 100%; height: 48em; border: 1px solid #d5dae1; resize: vertical"
        page = self.html.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<div><iframe title="Identifiability audit" sandbox style="{style}" '
            f'srcdoc="{html.escape(page)}"></iframe></div>'
        )

    @property
    def _study(self) -> Study:
        if not self._results.is_numeric:
            raise AttributeError("no numeric analysis ran; it needs one, such as `analyze fisher`")
        if self._results.study is None:
            raise Untrustworthy(next(iter(self.failures.values())))
        return self._results.study

    def _analysis(self, name: str) -> object:
        if name in self._results.analyses:
            return self._results.analyses[name]
        if name in self.failures:
            raise Untrustworthy(self.failures[name])
        raise AttributeError(f"`{name}` did not run; it needs {'data' if name == 'fit' else f'`analyze {name}`'}")
