"""Mini-batches: the graph stays where it is, and only the surroundings of some targets go to the device."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import cast

import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.graph.mapped import take
from gadkit.graph.transfer import upload
from gadkit.hooks import BatchSampler, Loss, Part, Sampler, State
from gadkit.parts.scaling import sample_rows
from gadkit.scaling import ReceptiveField
from gadkit.scaling.layerwise import Layer, NodeRun, layers_of, layerwise_scores
from gadkit.training.network import SCORING_BATCH, Network
from gadkit.training.strategies.subgraphs import SubgraphSteps

_FIRST_TARGETS, _PROBES = 64, 16


class Batched(SubgraphSteps):
    _kept: tuple[Tensor, State] | None = None

    @cached_property
    def sampler(self) -> BatchSampler:
        return cast(BatchSampler, self.network.batch_sampler)

    def prepare(self, training: bool) -> None:
        network, self.graph = self.network, self.graph.to("cpu")
        if not training:
            return
        self.whole = self._unprepared(self.graph)
        # Parts before the first hop learn their statistics from the same rows as they would on the whole graph.
        rows = ReceptiveField(self.graph, sample_rows(self.graph.x, self.seed), 0, fanout=1, sides=False)
        waiting = network.start_before_first_hop(self._unprepared(rows.graph.to(self.device)))
        del rows
        if any(type(part).start is not Part.start for part in waiting):
            subgraph = self._large_subgraph(self.whole.train_nodes)
            network.start_the_rest(upload(self._unprepared(subgraph.graph).around(subgraph.targets), self.device))
        network.sampler.start(self.whole)

    def losses(self, epoch: int) -> Iterator[Tensor]:
        steps = (some for each in self.network.batches(self.whole) for some in self.sampler.split(self.whole, each))
        for number, targets in enumerate(steps):
            if self.ranks is not None and len(targets) >= self.ranks.size:
                targets = targets[self.ranks.rank :: self.ranks.size]
            with self.own_draws(epoch, number):
                loss = self.step_loss(targets, epoch, number)
            yield loss

    def scores(self, nodes: Tensor) -> Tensor:
        scores = self._scores(nodes.cpu()) if self.ranks is None else self.ranks.shared_out(nodes.cpu(), self._scores)
        return scores.to(nodes.device)

    def finish(self) -> None:
        state = self.state_of(self._large_subgraph(torch.arange(self.graph.num_nodes)))
        self.network.outputs(state, finish=True, targets=state.targets)
        self.agree()

    def subgraph(self, targets: Tensor, seed: int, hops: int | None = None) -> ReceptiveField:
        hops = self.network.batch_hops if hops is None else hops
        return cast(
            ReceptiveField, self.sampler.train().field(self.graph, targets, hops, seed, self.network.reads_sides)
        )

    @torch.no_grad()
    def state_of(self, subgraph: ReceptiveField, prepare: Callable[[State], None] = lambda state: None) -> State:
        state = self._unprepared(subgraph.graph)
        for part in self._host_parts:
            part.eval().run(state)
        state.base_relations = state.relations
        prepare(state := state.around(subgraph.targets))
        return self.network.prepare_state(upload(state, self.device), False, len(self._host_parts))

    def hops_through(self, slot: str) -> int:
        return self.network.hops_through(slot, fixed=True)

    @cached_property
    def _host_parts(self) -> list[Part]:
        """The fixed parts up to the last sampler among them. It decides sizes, for which a GPU would be waited for."""
        fixed = self.network.parts[: self.network.num_fixed]
        count = max((at for at, part in enumerate(fixed, 1) if isinstance(part, Sampler)), default=0)
        return [] if self.device.type == "cpu" else [copy.deepcopy(part).cpu() for part in fixed[:count]]

    def _unprepared(self, graph: Graph) -> State:
        return State.of(graph, self.schema.category_counts, self.seed)

    def _scores(self, nodes: Tensor) -> Tensor:
        if self._kept is not None and torch.equal(self._kept[0], nodes):
            return self.network.scores(self._kept[1], self._kept[1].targets)
        if layers := self._layers_for(nodes):
            loss = cast(Loss, self.network.slots["loss"])
            return layerwise_scores(layers, self._runs, self.graph.num_nodes, loss.score)[nodes]
        return self._in_subgraphs(nodes)

    def _layers_for(self, nodes: Tensor) -> list[Layer]:
        """No layers if the nodes' own subgraphs read less than layer-wise inference of all nodes would."""
        network, graph, hops = self.network, self.graph, self.network.batch_hops
        if hops < 2 or hops != network.exact_hops or graph.num_nodes <= _most_nodes(network, graph):
            return []
        probes = nodes[:: max(1, len(nodes) // _PROBES)][:_PROBES]
        near, far = (_scoring_subgraph(network, graph, probes, reach, self.seed) for reach in (1, hops))
        if len(nodes) * len(far.nodes) < graph.num_nodes * len(near.nodes):
            return []
        layers = layers_of(network.eval().parts, network.num_fixed, self._unprepared(near.graph.to(self.device)))
        return layers if max(layer.hops for layer in layers) < hops else []

    def _runs(self, hops: int, with_features: bool) -> Iterator[NodeRun]:
        graph, everyone = self.graph, torch.arange(self.graph.num_nodes)
        labels = graph.labels if self.network.reads_labels else torch.full_like(everyone, -1)
        for subgraph in scoring_subgraphs(
            self.network, graph, everyone, self.seed, hops=hops, most_targets=SCORING_BATCH
        ):
            values = dict.fromkeys("xh", subgraph.graph.x) if with_features else {}
            nodes = take(labels, subgraph.nodes), subgraph.targets, subgraph.targets
            state = State(
                values, subgraph.relations, subgraph.relations, *nodes, self.schema.category_counts, self.seed
            )
            first = int(subgraph.nodes[subgraph.targets[0]])
            yield NodeRun(slice(first, first + len(subgraph.targets)), subgraph.nodes, upload(state, self.device))

    def _in_subgraphs(self, nodes: Tensor) -> Tensor:
        scores = []
        for subgraph in scoring_subgraphs(self.network, self.graph, nodes, self.seed):
            state = self.state_of(subgraph)
            scores.append(self.network.scores(state, state.targets))
            # Validation asks for the same nodes again, and a small graph gives them in one subgraph.
            if self.graph.num_nodes <= _most_nodes(self.network, self.graph):
                self._kept = nodes, state
            del subgraph, state
        return torch.cat(scores)

    def _large_subgraph(self, nodes: Tensor) -> ReceptiveField:
        """Around as many of `nodes`, drawn by the seed, as scoring takes at once."""
        drawn = nodes[torch.randperm(len(nodes), generator=torch.Generator().manual_seed(self.seed))]
        return next(
            scoring_subgraphs(self.network, self.graph, drawn, self.seed, _most_nodes(self.network, self.graph))
        )


def scoring_subgraphs(
    network: Network,
    graph: Graph,
    nodes: Tensor,
    seed: int,
    size: int = _FIRST_TARGETS,
    hops: int | None = None,
    most_targets: int | None = None,
) -> Iterator[ReceptiveField]:
    """The subgraphs of consecutive runs of `nodes`, each about as large as a training step's can be."""
    most, first = _most_nodes(network, graph), 0
    size = len(nodes) if graph.num_nodes <= most else size
    while first < len(nodes):
        targets = nodes[first : first + size][:most_targets]
        subgraph = _scoring_subgraph(network, graph, targets, network.batch_hops if hops is None else hops, seed)
        room = most / len(subgraph.nodes)
        if room >= 1 or len(targets) == 1:
            yield subgraph
            first += len(targets)
        del subgraph
        size = max(1, int(len(targets) * min(0.9 * room, 4)))


def _scoring_subgraph(network: Network, graph: Graph, targets: Tensor, hops: int, seed: int) -> ReceptiveField:
    sampler = cast(BatchSampler, network.batch_sampler).eval()
    return cast(ReceptiveField, sampler.field(graph, targets, hops, seed, network.reads_sides))


def _most_nodes(network: Network, graph: Graph) -> int:
    return cast(BatchSampler, network.batch_sampler).most_nodes(network.batch_hops, len(graph.relations))
