"""Finds out before training whether a recipe gives the same results on a partitioned graph, by trying a tiny one."""

import copy
import math

import torch
from torch import Tensor, nn

from gadkit import ranks
from gadkit.errors import InputError
from gadkit.features.schema import Schema
from gadkit.graph import Edges, Graph
from gadkit.training.network import Network
from gadkit.training.randomness import seeded
from gadkit.training.strategies.partitioned import OnRanks
from gadkit.training.strategies.strategy import Strategy
from gadkit.training.strategies.whole import Whole

_CPU = torch.device("cpu")
_NODES_PER_RANK = 24
# What a part may raise when it takes some rows of a graph for all of them. The refusal quotes it.
_PART_ERRORS = AttributeError, IndexError, KeyError, TypeError, ValueError
_MIXES_ROWS = (
    "Some part mixes the rows of different nodes other than through gadkit.ops, as a mean over all nodes does."
)


def obstacle(network: Network, schema: Schema, together: ranks.Ranks) -> str | None:
    """Why an unbuilt network cannot run partitioned, if it cannot. All ranks get the same answer."""
    for slot, part in network.slots.items():
        if math.isinf(part.hops):
            return f"{network.recipe.describe(slot)} reads the whole graph."
    with seeded(0, _CPU), torch.enable_grad():
        network.build(schema, 0)
        if math.isinf(network.hops):
            return _MIXES_ROWS
        for slot, part in network.slots.items():
            if any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in part.modules()):
                return f"{network.recipe.describe(slot)} normalises over a batch."
        for module in network.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        graph = _tiny_graph(schema, _NODES_PER_RANK * together.size, network.supervised)
        with ranks.alone():
            expected, again = (_results(Whole, network, graph, schema, seed) for seed in (0, 1))
        try:
            actual = _results(OnRanks, network, graph, schema, 0)
        except InputError as error:
            return str(error)
        except _PART_ERRORS as error:
            return f"On a tiny partitioned graph it raised {type(error).__name__}: {error}"
    # What depends on random draws cannot be compared.
    compared = [(ours, one) for ours, one, other in zip(actual, expected, again, strict=True) if one.equal(other)]
    differs = any((ours - one).abs().max() > 1e-3 * one.abs().max() + 1e-6 for ours, one in compared)
    return _MIXES_ROWS if together.table([int(differs)]).any() else None


def _tiny_graph(schema: Schema, num_nodes: int, labelled: bool) -> Graph:
    # The slope gives each rank's rows other statistics.
    x = torch.randn(num_nodes, schema.num_features) + torch.linspace(-1, 1, num_nodes)[:, None]
    x[:, torch.tensor(schema.category_counts) > 0] = 0
    edges = {name: torch.randint(num_nodes, (2, 2 * num_nodes)) for name in schema.relations}
    relations = {name: Edges(index, directed=name in schema.directed) for name, index in edges.items()}
    return Graph(x, relations, (torch.arange(num_nodes) % 3 == 0).long() if labelled else None)


def _results(kind: type[Strategy], network: Network, graph: Graph, schema: Schema, seed: int) -> list[Tensor]:
    """The scores, and the gradient of one step."""
    network = copy.deepcopy(network)
    with seeded(seed, _CPU):
        strategy = kind(network, graph, schema, 0, _CPU, training=True)
        network.train()
        next(strategy.losses(0)).backward()
        with torch.no_grad():
            scores = strategy.scores(torch.arange(graph.num_nodes))
    return [scores, torch.cat([each.grad.flatten() for each in network.parameters() if each.grad is not None])]
