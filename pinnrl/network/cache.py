"""Keeps what training gave on disk, under a key of everything that it depends on."""

import json
from collections.abc import Callable
from typing import Any

from pinnrl.files.cache import Entry
from pinnrl.model.fingerprint import fingerprint
from pinnrl.network.blocks import training_gpu
from pinnrl.network.setup import Setup


def remembered(setup: Setup, what: object, compute: Callable[[], Any]) -> Any:
    """The result as JSON has it, whether or not it was computed now."""
    resolved, gpu = setup.resolved, training_gpu(setup.effort)
    values = setup.seed, resolved.point.tolist(), resolved.comparison.tolerance, gpu and gpu.device_kind
    entry = Entry("networks", (fingerprint(resolved.model.problem), setup.options, values, what))
    if (text := entry.read()) is None:
        entry.write(text := json.dumps(compute(), default=lambda array: array.tolist()).encode())
    return json.loads(text)
