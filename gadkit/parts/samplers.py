"""Samplers that choose the targets of each training step."""

from collections.abc import Iterable

import torch
from torch import Tensor

from gadkit.graph.transfer import on_host
from gadkit.hooks import Count, Sampler, State


def shuffle(nodes: Tensor) -> Tensor:
    """On the host, so that a seed gives the same order on every device and no GPU is waited for."""
    return on_host(nodes)[torch.randperm(len(nodes))]


class AllNodes(Sampler):
    """Every training node, in one step per epoch."""


class Shuffled(Sampler):
    """Every training node, in shuffled batches."""

    def __init__(self, batch_size: Count | None = 512) -> None:
        super().__init__()
        self.batch_size = batch_size

    def draw(self, state: State) -> Tensor:
        """The nodes of one epoch."""
        return state.train_nodes

    def batches(self, state: State) -> Iterable[Tensor]:
        nodes = shuffle(self.draw(state))
        return nodes.split(self.batch_size or len(nodes))


class Balanced(Shuffled):
    """The rarer class and an equally large fresh sample of the other, in shuffled batches."""

    supervised = True

    def __init__(self, batch_size: Count | None = None) -> None:
        super().__init__(batch_size)

    def draw(self, state: State) -> Tensor:
        nodes = on_host(state.train_nodes)
        labels = on_host(state.labels)[nodes]
        rare, common = sorted((nodes[labels == label] for label in (1, 0)), key=len)
        return torch.cat([rare, shuffle(common)[: len(rare)]])
