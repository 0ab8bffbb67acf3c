"""symident's local test, without its check of the directions, which is its quickest setting.

Standard input is JSON: the rates, the sensors and the known inputs.
"""

import json
import statistics
import sys
import time

import symident

rates, sensors, inputs = json.load(sys.stdin)
times = []
while len(times) < 7 and sum(times) < 5:
    start = time.perf_counter()
    found = symident.detect(symident.Model(rates, sensors, known_inputs=inputs), verify=False)
    times.append(time.perf_counter() - start)
print(json.dumps({"free": len(found.symmetries), "solve_seconds": statistics.median(times)}))
