"""Mean test AUROC and AUPRC in percent: python benchmarks/accuracy.py bwgnn tolokers reddit --set preset=paper"""

import argparse

import numpy as np
from public_data import load, split_of

import gadkit
from gadkit.cli.options import parse_settings
from gadkit.training.metrics import evaluate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("detector")
parser.add_argument("graphs", nargs="+")
parser.add_argument("--set", action="append", metavar="KEY=VALUE")
parser.add_argument("--trials", type=int, default=3)
parser.add_argument("--no-labels", action="store_true", help="fit without labels and measure on all nodes")
arguments = parser.parse_args()

for name in arguments.graphs:
    graph, results = load(name), []
    for trial in range(arguments.trials):
        model = gadkit.detector(arguments.detector, seed=trial, **parse_settings(arguments.set))
        if arguments.no_labels:
            metrics = evaluate(model.fit(graph.with_labels(None)).score(graph), graph.y, model.threshold_)
        else:
            metrics = model.fit(graph, split_of(name, graph, trial)).evaluate(graph)["test"]
        results.append((100 * metrics["auroc"], 100 * metrics["auprc"], model.rounds_))
    (auroc, auprc, rounds), spread = np.mean(results, 0), np.std(results, 0)
    print(
        f"{name}: AUROC {auroc:.1f} ±{spread[0]:.1f}, AUPRC {auprc:.1f} ±{spread[1]:.1f}, {rounds:.0f} rounds",
        flush=True,
    )
