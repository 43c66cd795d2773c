"""How an epoch grows with the graph: python benchmarks/growth.py [DETECTOR]... [--relations]

It takes the quickest of a few epochs, without validation, on made-up graphs with 10% anomalies and 6 edges per node
and relation. `auto` has no epochs, so its whole fit counts.
"""

import argparse
import time
from itertools import pairwise

import numpy as np

import gadkit
from gadkit.cli.options import parse_settings
from gadkit.hooks import registry
from gadkit.training import loop

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("detectors", nargs="*", default=registry().names("detector"))
parser.add_argument("--nodes", type=int, nargs="+", default=[20_000, 200_000, 2_000_000])
parser.add_argument("--relations", type=int, nargs="+", help="grow these instead, on the first number of nodes")
parser.add_argument("--set", action="append", metavar="KEY=VALUE")
arguments = parser.parse_args()


class Measured(Exception):
    """Ends a fit before its scoring."""


def made_up(num_nodes, num_relations):
    random = np.random.default_rng(0)
    y = random.random(num_nodes) < 0.1
    relations = {f"r{number}": random.integers(num_nodes, size=(2, 6 * num_nodes)) for number in range(num_relations)}
    return gadkit.Graph(random.random((num_nodes, 12)) + 0.15 * y[:, None], relations, y)


def epoch_seconds(name, graph):
    train_epoch, seconds = loop.train_epoch, []

    def timed(passes, optimiser, epoch):
        while len(seconds) < 2 or (sum(seconds[1:]) < 1 and len(seconds) < 8):
            start = time.perf_counter()
            float(train_epoch(passes, optimiser, len(seconds)))
            seconds.append(time.perf_counter() - start)
        raise Measured

    loop.train_epoch, start = train_epoch if name == "auto" else timed, time.perf_counter()
    try:
        gadkit.detector(name, progress=False, **parse_settings(arguments.set)).fit(graph)
    except Measured:
        return min(seconds)
    finally:
        loop.train_epoch = train_epoch
    return time.perf_counter() - start


sizes = [(arguments.nodes[0], count) for count in arguments.relations or ()] or [(n, 1) for n in arguments.nodes]
graphs = [made_up(*size) for size in sizes]
print("nodes and relations:", *sizes)
for name in arguments.detectors:
    times = [epoch_seconds(name, graph) for graph in graphs]
    growth = (f"{later / earlier:5.1f}x" for earlier, later in pairwise(times))
    print(f"{name:14}", *(f"{each:8.3f} s" for each in times), *growth, flush=True)
