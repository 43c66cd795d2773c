"""The three ways to take a network over a graph: whole, partitioned among ranks, or in mini-batches."""

from gadkit import ranks
from gadkit.training.network import Network
from gadkit.training.passes.batched import Batched
from gadkit.training.passes.partitioned import OnRanks
from gadkit.training.passes.strategy import Passes
from gadkit.training.passes.whole import Whole

__all__ = ["Batched", "OnRanks", "Passes", "Whole", "passes_for"]


def passes_for(network: Network) -> type[Passes]:
    return Batched if network.batch_sampler else Whole if ranks.current() is None else OnRanks
