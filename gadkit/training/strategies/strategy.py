"""What the training loop asks of a network on a graph."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from gadkit import ranks
from gadkit.features.schema import Schema
from gadkit.graph import Graph
from gadkit.training.network import Network
from gadkit.training.randomness import seeded


class Strategy:
    """Takes nodes on the graph's device. The network is on `device`."""

    def __init__(
        self, network: Network, graph: Graph, schema: Schema, seed: int, device: torch.device, training: bool = False
    ) -> None:
        self.network, self.graph, self.schema, self.seed, self.device = network, graph, schema, seed, device
        self.ranks = ranks.current()
        with torch.no_grad():
            self.prepare(training)
        self._objective: nn.Module = _Objective(network, device)
        if training and self.ranks is not None:
            self._objective = nn.parallel.DistributedDataParallel(self._objective, find_unused_parameters=True)

    def prepare(self, training: bool) -> None:
        raise NotImplementedError

    def losses(self, epoch: int) -> Iterator[Tensor]:
        """The objective of each step of an epoch, computed when it is asked for."""
        raise NotImplementedError

    def scores(self, nodes: Tensor) -> Tensor:
        raise NotImplementedError

    def finish(self) -> None:
        """Calls `finish` on every part."""
        raise NotImplementedError

    def end_epoch(self, epoch: int) -> None:
        for part in self.network.slots.values():
            part.end_epoch(epoch)
        self.agree()

    def agree(self) -> None:
        """What parts have learned besides their parameters becomes rank 0's everywhere."""
        if self.ranks is not None:
            for buffer in self.network.buffers():
                self.ranks.from_first(buffer)

    def seed_of(self, epoch: int, step: int) -> int:
        """For this rank alone."""
        rank = 0 if self.ranks is None else self.ranks.rank
        return int(np.random.SeedSequence([self.seed, epoch, step, rank]).generate_state(1)[0])

    @contextmanager
    def own_draws(self, epoch: int, step: int) -> Iterator[None]:
        """Ranks draw different amounts within a step, and must draw the same targets after it."""
        with seeded(self.seed_of(epoch, step), self.device):
            yield


class _Objective(nn.Module):
    """DistributedDataParallel keeps in step what is reached through `forward`."""

    def __init__(self, network: Network, device: torch.device) -> None:
        super().__init__()
        self.network = network
        # A recipe may leave parameters unused. Without one that is, torch warns that looking for them was needless.
        self.unused = nn.Parameter(torch.zeros((), device=device))

    def forward(self, *arguments: object) -> Tensor:
        return self.network.objective(*arguments)  # type: ignore[arg-type]
