"""A part needs only `reads`, `writes`, `hops` and `forward`. The rest is derived, or safe by default."""

import math

import numpy as np
import pytest
import torch

import gadkit
from gadkit import ops
from gadkit.hooks import Encoder, Filter, Loss, Sampler, State

GRAPH = gadkit.graph.fraud_rings(200, fraud_share=0.2)
pytestmark = pytest.mark.usefixtures("scratch_registry")


def fitted(part, slot=None, host="bwgnn", **settings):
    gadkit.register("mine", part)
    return gadkit.detector(host, epochs=3, **{slot or part.kind: "mine"}, **settings).fit(GRAPH)


def state_of(graph):
    return State.of(graph, (0,) * graph.num_features, 0)


def test_forward_takes_what_it_reads_and_returns_what_it_writes():
    class Both(Encoder):
        reads, writes = ("x", "other"), ("sum", "difference")

        def forward(self, x, other):
            return x + other, x - other

    class Known(Filter):
        reads, writes = ("sum", "labels"), ("h", "known")

        def forward(self, relation, h, labels):
            return ops.neighbour_sum(relation, h), ops.neighbour_sum(relation, (labels == 1).float()[:, None])

    state = state_of(gadkit.Graph([[1.0], [2.0], [4.0]], {"path": [[0, 1], [1, 2]]}, [1, 0, -1]))
    state["other"] = torch.ones(3, 1)
    Both().run(state)
    Known().run(state)
    assert [state[name].flatten().tolist() for name in ("difference", "h", "known")] == [
        [0, 1, 3],
        [3, 7, 3],
        [0, 1, 0],
    ]


def test_a_forward_of_one_argument_gets_the_first_value_only():
    class Doubles(Encoder):
        reads = ("h", "x")

        def forward(self, h, factor=2):
            return factor * h

    Doubles().run(state := state_of(GRAPH))
    assert torch.equal(state["h"], 2 * GRAPH.x)


class Alike(Sampler):
    reads = ("h",)

    def forward(self, relation, h):
        edges = relation.explicit()
        return edges.keep(ops.edge_dot(edges, h.detach(), h.detach()) > 0)


class AlikeByRun(Sampler):
    def run(self, state):
        state.relations = {name: Alike()(relation, state["h"]) for name, relation in state.relations.items()}


class AlikeDeclared(AlikeByRun):
    chooses, needs_all_nodes, extra_hops = "neighbours", True, 2


def test_a_sampler_of_neighbours_is_known_by_its_methods(device):
    nodes, scores = torch.tensor([7, 150]), []
    for part in (Alike, AlikeByRun, AlikeDeclared):
        model = fitted(part, host="gcn", device=device)
        scores.append(model.score(GRAPH))
        torch.testing.assert_close(model.score(GRAPH, rows=nodes), scores[-1][nodes], rtol=1e-4, atol=0)
    assert torch.equal(scores[0], scores[1]) and torch.equal(scores[0], scores[2])
    assert not torch.equal(scores[0], gadkit.detector("gcn", epochs=3, device=device).fit(GRAPH).score(GRAPH))


def test_a_part_that_looks_beyond_the_node_sees_all_nodes():
    seen = set()

    class Centres(Encoder):
        hops = math.inf

        def forward(self, h):
            seen.add(len(h))
            return h - h.mean(0)

    class Smooth(Loss):
        reads, hops = ("h",), 1

        def forward(self, state):
            return sum(
                (state["h"] - ops.neighbour_mean(each, state["h"])).square().mean() for each in state.relations.values()
            )

    fitted(Centres, "mix", form="homo")
    assert seen == {8, GRAPH.num_nodes}
    assert fitted(Smooth, "extra_losses").score(GRAPH).isfinite().all()


@pytest.mark.parametrize("changes", ["by epoch", "by NumPy's draws", None])
def test_a_filter_runs_once_per_graph_only_if_it_cannot_change(changes):
    steps = []

    class Mine(Filter):
        def forward(self, relation, h):
            steps.append(self.training and len(h) == GRAPH.num_nodes)
            return h + np.random.default_rng().random() * self.training * (changes == "by NumPy's draws")

    if changes == "by epoch":
        Mine.end_epoch = lambda self, epoch: None
    fitted(Mine, host="gcn", layers=1)
    assert sum(steps) == (3 if changes else 0)
