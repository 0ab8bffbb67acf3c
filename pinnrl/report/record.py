"""What a report carries so that it can be recomputed: its results, which hold its spec, and the data that it used."""

import json
from pathlib import PurePath
from typing import Any

from pinnrl.analysis.results import Results
from pinnrl.report.results_json import plain

MARK = "pinnrl-record"
_MOST_ENTRIES = 20_000  # of the values for each observation; beyond that, they would swamp the page
_UNMARKED = str.maketrans({"<": "\\u003c", ">": "\\u003e", "&": "\\u0026"})


def record_of(results: Results, document: dict[str, Any]) -> dict[str, Any]:
    problem = results.problem
    if results.study and results.study.resolved.model.size * len(problem.parameters) > _MOST_ENTRIES:
        document = {key: value for key, value in document.items() if key not in ("prediction", "points")}
        if "sensitivity" in document:
            document["sensitivity"] = {key: own for key, own in document["sensitivity"].items() if key != "jacobian"}
    return {"name": PurePath(problem.source.name).name, "results": document, "data": plain(dict(problem.carried))}


def with_record(page: str, results: Results, document: dict[str, Any]) -> str:
    text = json.dumps(record_of(results, document), ensure_ascii=False, allow_nan=False).translate(_UNMARKED)
    before, end, after = page.rpartition("</body>")
    return f'{before}<template id="{MARK}">{text}</template>\n{end}{after}'
