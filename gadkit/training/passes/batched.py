"""Mini-batches: the graph stays where it is, and only the surroundings of some targets go to the device."""

from collections.abc import Iterator
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.hooks import BatchSampler, Part, State
from gadkit.ops import ReceptiveField
from gadkit.parts.scaling import sample_rows
from gadkit.training.network import Network
from gadkit.training.passes.whole import Passes

_FIRST_TARGETS = 64


class Batched(Passes):
    _kept: tuple[Tensor, State, Tensor] | None = None

    @cached_property
    def sampler(self) -> BatchSampler:
        return cast(BatchSampler, self.network.batch_sampler)

    def prepare(self, training: bool) -> None:
        if not training:
            return
        network, graph = self.network, self.graph
        self.whole = State.of(graph, self.schema.category_counts, self.seed)
        # Parts before the first hop learn their statistics from the same rows as they would on the whole graph.
        rows = ReceptiveField(graph, sample_rows(graph.x, self.seed), 0, fanout=1, sides=False)
        waiting = network.start_before_first_hop(State.of(rows.graph.to(self.device), *self._context))
        del rows
        if any(type(part).start is not Part.start for part in waiting):
            field = self._large_field(self.whole.train_nodes)
            network.start_the_rest(self._state(field, False), field.targets.to(self.device))
        network.sampler.start(self.whole)

    def losses(self, epoch: int) -> Iterator[Tensor]:
        network, sampler = self.network, self.sampler
        steps = (some for targets in network.batches(self.whole) for some in sampler.split(self.whole, targets))
        for step, targets in enumerate(steps):
            if self.ranks is not None and len(targets) >= self.ranks.size:
                targets = targets[self.ranks.rank :: self.ranks.size]
            with self.own_draws(epoch, step):
                seed = self.seed_of(epoch, step)
                field = sampler.train().field(self.graph, targets, network.batch_hops, seed, network.reads_sides)
                state, targets = self._state(field), field.targets.to(self.device)
                del field
                network.train()
                loss = self._objective(state, targets)
            del state
            yield loss

    def scores(self, nodes: Tensor) -> Tensor:
        return self._scores(nodes) if self.ranks is None else self.ranks.shared_out(nodes, self._scores)

    def finish(self) -> None:
        field = self._large_field(torch.arange(self.graph.num_nodes, device=self.graph.device))
        self.network.outputs(self._state(field), finish=True, targets=field.targets.to(self.device))
        self.agree()

    @property
    def _context(self) -> tuple[tuple[int, ...], int]:
        return self.schema.category_counts, self.seed

    def _scores(self, nodes: Tensor) -> Tensor:
        if self._kept is not None and torch.equal(self._kept[0], nodes):
            return self.network.scores(*self._kept[1:]).to(nodes.device)
        scores = []
        for field in scoring_fields(self.network, self.graph, nodes, self.seed):
            given = self._state(field), field.targets.to(self.device)
            scores.append(self.network.scores(*given))
            # Validation asks for the same nodes again, and a small graph gives them in one field.
            if self.graph.num_nodes <= _most_nodes(self.network, self.graph):
                self._kept = nodes, *given
            del field, given
        return torch.cat(scores).to(nodes.device)

    def _large_field(self, nodes: Tensor) -> ReceptiveField:
        """Around as many of `nodes`, drawn by the seed, as scoring takes at once."""
        drawn = nodes[torch.randperm(len(nodes), generator=torch.Generator().manual_seed(self.seed))]
        return next(scoring_fields(self.network, self.graph, drawn, self.seed, _most_nodes(self.network, self.graph)))

    @torch.no_grad()
    def _state(self, field: ReceptiveField, prepared: bool = True) -> State:
        graph = field.graph.to(self.device)
        state = self.network.prepare(graph, self.schema, self.seed) if prepared else State.of(graph, *self._context)
        # The other nodes lack some of their surroundings.
        state.train_nodes = field.targets.unique().to(self.device)
        return state


def scoring_fields(
    network: Network, graph: Graph, nodes: Tensor, seed: int, size: int = _FIRST_TARGETS
) -> Iterator[ReceptiveField]:
    """The fields of consecutive runs of `nodes`, each about as large as a training step's can be."""
    sampler, most, first = cast(BatchSampler, network.batch_sampler), _most_nodes(network, graph), 0
    size = len(nodes) if graph.num_nodes <= most else size
    while first < len(nodes):
        targets = nodes[first : first + size]
        field = sampler.eval().field(graph, targets, network.batch_hops, seed, network.reads_sides)
        room = most / len(field.nodes)
        if room >= 1 or len(targets) == 1:
            yield field
            first += len(targets)
        del field
        size = max(1, int(len(targets) * min(0.9 * room, 4)))


def _most_nodes(network: Network, graph: Graph) -> int:
    return cast(BatchSampler, network.batch_sampler).most_nodes(network.batch_hops, len(graph.relations))
