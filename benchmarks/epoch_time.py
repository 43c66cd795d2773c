"""Seconds per epoch on one thread, without validation: python benchmarks/epoch_time.py gaga --set preset=paper"""

import argparse
import statistics
import time

import torch
from public_data import load, split_of

import gadkit
from gadkit.cli.options import parse_settings
from gadkit.training import Schema
from gadkit.training.loop import optimiser_for, train_epoch
from gadkit.training.strategies import Whole

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("detector")
parser.add_argument("graph", nargs="?", default="tolokers")
parser.add_argument("--set", action="append", metavar="KEY=VALUE")
parser.add_argument("--epochs", type=int, default=20)
arguments = parser.parse_args()


def seconds(function, *given):
    """Processor time, which on one thread is the time taken."""
    start = time.process_time()
    result = function(*given)
    return time.process_time() - start, result


torch.set_num_threads(1)
graph, model = load(arguments.graph), gadkit.detector(arguments.detector, **parse_settings(arguments.set))
train, schema = split_of(arguments.graph, graph, 0).train, Schema.of(graph)
known = torch.full_like(graph.y, -1).index_copy(0, train, graph.y[train])
graph = schema.align(graph).with_labels(known if model.supervised else None)
network = model.unbuilt_network(schema)
network.build(schema, 0)
once, strategy = seconds(Whole, network, graph, schema, 0, model.device, True)
optimiser = optimiser_for(network, model.settings)
epochs = [seconds(train_epoch, strategy, optimiser, epoch)[0] for epoch in range(arguments.epochs + 1)]
print(f"fixed parts {once:.3f} s; epoch: median {statistics.median(epochs[1:]):.4f} s, best {min(epochs):.4f} s")
