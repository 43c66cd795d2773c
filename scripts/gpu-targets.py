"""Prints check-gpu.sh's speed-ups beside their floors and targets, and fails if a floor is missed or not measured.

Its argument is the bench.json of `gadkit bench`, or the output of benchmarks/bwgnn_epoch.py.
"""

import json
import re
import statistics
import sys
from pathlib import Path

# Geometric means over the standard grid: the floor, then the target.
OPS = {("laplacian-step", "torch"): (2, 3.5), ("normalised-product", "tuned cuSPARSE"): (1.1, 2)}
EPOCH = 4.5, 8


def reaches_floor(title: str, ratio: float | None, complete: bool, floor: float, target: float) -> bool:
    if ratio is None:
        print(f"{title}: not measured (floor {floor}x, target {target}x)")
        return False
    verdict = "BELOW THE FLOOR" if ratio < floor else "above the floor" if ratio < target else "target reached"
    print(
        f"{title}: {ratio:.2f}x (floor {floor}x, target {target}x): {verdict if complete else 'part of the grid only'}"
    )
    return complete and ratio >= floor


path = Path(sys.argv[1])
text = path.read_text() if path.exists() else ""
if path.suffix == ".json":
    results = json.loads(text) if text else {"summary": [], "complete": False}
    means = {(row["op"], row["peer"]): row["geometric_mean"] for row in results["summary"]}
    reached = [reaches_floor(" against ".join(key), means.get(key), results["complete"], *OPS[key]) for key in OPS]
else:
    times = re.findall(r"gadkit ([\d.]+) ms, authors ([\d.]+) ms", text)
    whole = re.search(r"against authors: geometric mean ([\d.]+)x", text)
    so_far = statistics.geometric_mean(float(theirs) / float(ours) for ours, theirs in times) if times else None
    title = "BWGNN's epoch against the authors' form"
    reached = [reaches_floor(title, float(whole[1]) if whole else so_far, bool(whole), *EPOCH)]
sys.exit(not all(reached))
