"""Time and peak memory of each stage: python benchmarks/scale.py 200000 2000000 gaga gccad --set epochs=2"""

import argparse
import resource
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import gadkit
from gadkit.analysis.report import write_report
from gadkit.cli.options import parse_settings
from gadkit.cost import measure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("nodes", type=int)
parser.add_argument("edges", type=int)
parser.add_argument("detectors", nargs="+")
parser.add_argument("--features", type=int, default=32)
parser.add_argument("--set", action="append", metavar="KEY=VALUE")
parser.add_argument("--cap", type=float, help="the limit on the address space, in GB")
parser.add_argument("--analyse", action="store_true", help="also time a few nodes, explain, the report and spectrum")
arguments = parser.parse_args()
if arguments.cap:
    resource.setrlimit(resource.RLIMIT_AS, (int(arguments.cap * 1e9),) * 2)


@contextmanager
def stage(title):
    with measure(torch.device("cpu")) as cost:
        yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{title:24} {cost.seconds:7.2f} s, {cost.peak_bytes / 1e9:5.2f} GB more, {peak / 1e6:5.2f} GB in all",
        flush=True,
    )


torch.manual_seed(0)
y = (torch.rand(arguments.nodes) < 0.05).long()
x = torch.randn(arguments.nodes, arguments.features).add_(0.3 * y[:, None])
# Squaring gives the hubs of a power law.
index = torch.rand(2, arguments.edges, dtype=torch.float64).square_().mul_(arguments.nodes).int()
with stage("building the graph"):
    graph = gadkit.Graph(x, {"edges": index}, y)
del x, index
for name in arguments.detectors:
    with stage(f"{name}: fit"):
        model = gadkit.detector(name, **parse_settings(arguments.set)).fit(graph)
    with stage(f"{name}: score"):
        scores = model.score(graph)
    if arguments.analyse:
        with stage(f"{name}: score 10 nodes"):
            model.score(graph, rows=torch.randint(arguments.nodes, (10,)))
        with stage(f"{name}: explain"):
            model.explain(graph, row=int(scores.argmax()))
        with TemporaryDirectory() as folder, stage(f"{name}: report"):
            write_report(Path(folder, "report.html"), model, graph, scores, model.split_)
if arguments.analyse:
    with stage("spectrum"):
        gadkit.analysis.spectrum(graph)
