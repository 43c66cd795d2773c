"""The three ways to take a network over a graph: whole, partitioned among ranks, or in mini-batches."""

from gadkit import ranks
from gadkit.training.network import Network
from gadkit.training.strategies.batched import Batched
from gadkit.training.strategies.partitioned import OnRanks
from gadkit.training.strategies.strategy import Strategy
from gadkit.training.strategies.whole import Whole

__all__ = ["Batched", "OnRanks", "Strategy", "Whole", "strategy_for"]


def strategy_for(network: Network) -> type[Strategy]:
    return Batched if network.batch_sampler else Whole if ranks.current() is None else OnRanks
