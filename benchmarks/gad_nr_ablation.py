"""GAD-NR's AUROC by anomaly type, with each term left out in turn: python benchmarks/gad_nr_ablation.py"""

import argparse

import numpy as np
from public_data import FOLDER, split_of
from sklearn.metrics import roc_auc_score

import gadkit
from gadkit.cli.options import parse_settings
from gadkit.io import anomaly_types

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", default=FOLDER / "inj_cora.pt.zip")
parser.add_argument("--set", action="append", metavar="KEY=VALUE")
parser.add_argument("--trials", type=int, default=3)
arguments = parser.parse_args()

graph, types = gadkit.load(arguments.file), anomaly_types(arguments.file)
# Each kind is ranked against the normal nodes. Type 3 is of both kinds. The test part had no say in the defaults.
NODES = {
    "all": np.arange(len(types)),
    "contextual": np.flatnonzero(types != 2),
    "structural": np.flatnonzero(types != 1),
    "test part": split_of("inj_cora", graph, 0).test.numpy(),
}
TERMS = ("feature", "degree", "neighbour")


def report(name, trials):
    cells = []
    for kind, nodes in NODES.items():
        aurocs = [100 * roc_auc_score(types[nodes] > 0, scores.numpy()[nodes]) for scores in trials]
        cells.append(f"{kind} {np.mean(aurocs):.1f} ±{np.std(aurocs):.1f}")
    print(f"{name}: {', '.join(cells)}", flush=True)


def fitted(**changes):
    settings, unlabelled = parse_settings(arguments.set) | changes, graph.with_labels(None)
    return [gadkit.detector("gad-nr", seed=trial, **settings).fit(unlabelled) for trial in range(arguments.trials)]


whole = fitted()
report("all three terms", [model.score(graph) for model in whole])
errors = [model.errors(graph) for model in whole]
for term in TERMS:
    report(f"its {term} error alone", [trial[term] for trial in errors])
for term in TERMS:
    report(f"trained without the {term} term", [model.score(graph) for model in fitted(**{f"{term}_weight": 0})])
