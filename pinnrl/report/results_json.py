"""Results -> results.json. It holds no time, path or host, so the same inputs give the same bytes."""

import hashlib
import json
import math
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np

from pinnrl.analysis.results import Results
from pinnrl.model.problem import Evolution
from pinnrl.report import summary

FORMAT = 1


def versions(results: Results) -> dict[str, str]:
    uses_jax = (
        isinstance(results.problem.evolution, Evolution) or "pinn.fit" in results.analyses or results.device != "CPU"
    )
    packages = ["pinnrl", "numpy", "scipy", "sympy", *["jax"] * uses_jax]
    packages += ["python-flint"] * bool(results.structural)
    return {package: version(package) for package in packages}


def spec_hash(results: Results) -> str:
    return hashlib.sha256(results.problem.source.text.encode("utf-8", "replace")).hexdigest()


def to_document(results: Results) -> dict[str, Any]:
    problem, study = results.problem, results.study
    document: dict[str, Any] = {
        "format": FORMAT,
        "title": problem.title,
        "parameters": problem.names,
        "quantities": [quantity.name for quantity in problem.quantities],
        "failures": dict(results.failures),
        "findings": [
            {"severity": f.severity.name.lower(), "title": f.title, "detail": f.detail, "advice": f.advice}
            for f in results.findings
        ],
    }
    if study:
        resolved, resolution = study.resolved, study.resolved.finest.resolution
        document["point"] = study.by_name(study.values)
        document["accuracy"] = {
            "relative_error": resolved.comparison.jacobian_error,
            "tolerance": results.settings.tolerance,
            "shift": resolved.comparison.shift,
            "elements": resolution.elements,
            "step_tolerance": resolution.tolerance,
        }
        predicted = resolved.at.prediction.values[0]
        document["prediction"] = {sensor.name: predicted[rows] for sensor, rows in study.problem.sensor_rows.items()}
        if placed := [s for s in study.problem.sensors if s.is_random or s.quadrature is not None]:
            document["points"] = {
                s.name: {"at": {name.name: values for name, values in s.coordinates.items()}, "weight": s.weights}
                for s in placed
            }
    elif results.structural and results.structural.point is not None and not results.is_numeric:
        document["point"] = dict(zip(problem.names, results.structural.point, strict=True))
    for name, result in results.analyses.items():
        group, _, key = name.rpartition(".")
        (document.setdefault(group, {}) if group else document)[key] = result.to_json()
    document["requirements"] = [requirement.to_json() for requirement in results.requirements]
    for key, found in (("claims", results.claims), ("advice", results.advice)):
        document[key] = {name: each.to_json() for name, each in found.items()}
    document["verdicts"] = {row.name: row.verdict for row in summary.rows(results)} if results.is_numeric else {}
    document["provenance"] = {
        "spec": problem.source.text,
        "spec_sha256": spec_hash(results),
        "data": [asdict(use) for use in problem.files],
        "seed": results.settings.seed,
        "tolerance": results.settings.tolerance,
        "analyze": results.settings.analyze,
        "set": results.settings.overrides,
        "versions": versions(results),
        "device": results.device,
    }
    return plain(document)


def plain(value: Any) -> Any:
    """Lists, dicts and finite numbers only; anything else that is a number becomes None."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(np.asarray(value)).all() else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def to_text(value: Any, indent: str = "") -> str:
    """One key or matrix row a line, which keeps a diff readable."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{to_text(key)}: {to_text(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + to_text(item, inner) for item in value) + f"\n{indent}]"
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(value, list) and value and isinstance(value[0], list):
        return f"[\n{inner}" + text[1:-1].replace("], [", f"],\n{inner}[") + f"\n{indent}]"
    return text
