"""Mini-batches: the graph stays where it is, and only the surroundings of some targets go to the device."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import cast

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.hooks import BatchSampler, Part, State
from gadkit.ops import ReceptiveField
from gadkit.parts.scaling import sample_rows
from gadkit.training.network import SCORING_BATCH, Network
from gadkit.training.passes.partitioned import PART_ERRORS
from gadkit.training.passes.swept import swept_scores
from gadkit.training.passes.whole import Passes

_FIRST_TARGETS, _PROBES = 64, 16


class Batched(Passes):
    _kept: tuple[Tensor, State, Tensor] | None = None
    _can_sweep = True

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
        swept = self._swept(nodes) if self._can_sweep else None
        return self._in_fields(nodes) if swept is None else swept

    def _swept(self, nodes: Tensor) -> Tensor | None:
        """None if fields read less, or if the recipe is not built on sums, means and polynomials alone."""
        network, graph, hops = self.network, self.graph, self.network.batch_hops
        if hops < 2 or graph.num_nodes <= _most_nodes(network, graph):
            return None
        probes = nodes[:: max(1, len(nodes) // _PROBES)][:_PROBES]
        near, far = (_scoring_field(network, graph, probes, reach, self.seed) for reach in (1, hops))
        if len(nodes) * len(far.nodes) < graph.num_nodes * len(near.nodes):
            return None

        def score(part: Graph) -> Tensor:
            state = network.prepare(part.to(self.device), self.schema, self.seed)
            return network.scores(state, state.targets)

        everyone = torch.arange(graph.num_nodes, device=graph.device)
        fields = partial(scoring_fields, network, graph, everyone, self.seed, hops=1, most_targets=SCORING_BATCH)
        with suppress(InputError, *PART_ERRORS):
            scores = swept_scores(graph, fields, score, self.device)
            if torch.allclose(scores[probes], self._in_fields(probes), rtol=1e-3, atol=1e-4):
                return scores[nodes]
        self._can_sweep = False
        return None

    def _in_fields(self, nodes: Tensor) -> Tensor:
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
    network: Network,
    graph: Graph,
    nodes: Tensor,
    seed: int,
    size: int = _FIRST_TARGETS,
    hops: int | None = None,
    most_targets: int | None = None,
) -> Iterator[ReceptiveField]:
    """The fields of consecutive runs of `nodes`, each about as large as a training step's can be."""
    most, first = _most_nodes(network, graph), 0
    size = len(nodes) if graph.num_nodes <= most else size
    while first < len(nodes):
        targets = nodes[first : first + size][:most_targets]
        field = _scoring_field(network, graph, targets, hops or network.batch_hops, seed)
        room = most / len(field.nodes)
        if room >= 1 or len(targets) == 1:
            yield field
            first += len(targets)
        del field
        size = max(1, int(len(targets) * min(0.9 * room, 4)))


def _scoring_field(network: Network, graph: Graph, targets: Tensor, hops: int, seed: int) -> ReceptiveField:
    return cast(BatchSampler, network.batch_sampler).eval().field(graph, targets, hops, seed, network.reads_sides)


def _most_nodes(network: Network, graph: Graph) -> int:
    return cast(BatchSampler, network.batch_sampler).most_nodes(network.batch_hops, len(graph.relations))
