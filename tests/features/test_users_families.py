"""A slip in a user's part is mended or refused. It never gives wrong columns or scores."""

import math

import pytest
import torch

import gadkit
from gadkit import Graph, InputError, ops
from gadkit.features import Family
from gadkit.hooks import Encoder, Filter, registry
from gadkit.training import RecipeDetector, Schema

pytestmark = pytest.mark.usefixtures("scratch_registry")
RANDOM = torch.Generator().manual_seed(0)
X = torch.randn(300, 2, generator=RANDOM)
GRAPH = Graph(X, {name: torch.randint(300, (2, 250), generator=RANDOM) for name in "ab"}, X.sum(1) > 0.5)


def with_family(part, **settings):
    gadkit.register("mine", part)
    return gadkit.detector("auto", effort="quick", rounds=10, features="mine", **settings).fit(GRAPH)


class ThreeSteps(Filter):
    def forward(self, relation, h):
        for _ in range(3):
            h = ops.neighbour_mean(relation, h)
        return h


class NamedThreeSteps(Family, ThreeSteps):
    def columns(self, inputs, relation):
        return [f"{name} three {relation} steps away" for name in inputs]


class OneMoreThanItSays(Filter):
    hops = 2

    def forward(self, relation, h):
        for _ in range(self.hops + 1):
            h = ops.neighbour_mean(relation, h)
        return h


class Walks(Filter):
    def forward(self, relation, h):
        return ops.neighbour_sum(relation, ops.neighbour_sum(relation, torch.ones_like(h))).log1p()


class Centred(Encoder):
    def forward(self, h):
        return h - h.mean(0)


@pytest.mark.parametrize("host", ["auto", "bwgnn"])
@pytest.mark.parametrize(
    ("part", "hops"), [(ThreeSteps, 3), (NamedThreeSteps, 3), (OneMoreThanItSays, 3), (Walks, 2), (Centred, math.inf)]
)
def test_a_part_that_looks_further_than_it_says_scores_a_few_nodes_exactly(part, hops, host, device, tmp_path):
    if host == "auto":
        model = with_family(part, device=device)
    else:
        gadkit.register("mine", part)
        model = gadkit.detector(host, epochs=2, device=device, **{part.kind: "mine"}).fit(GRAPH)
    model.save(tmp_path / "model.gadkit")
    loaded, rows = gadkit.load_detector(tmp_path / "model.gadkit", device), list(range(0, 300, 30))
    assert model.hops == loaded.hops == hops
    torch.testing.assert_close(loaded.score(GRAPH, rows=rows), model.score(GRAPH)[rows], atol=1e-5, rtol=0)


def test_a_part_that_turns_out_to_read_the_whole_graph_is_refused_in_mini_batches():
    gadkit.register("mine", Centred)
    with pytest.raises(InputError, match="reads the whole graph"):
        gadkit.detector("bwgnn", encoder="mine", sampler="neighbours").fit(GRAPH)


def test_no_built_in_part_looks_further_than_it_says():
    for name in registry().names("detector"):
        if isinstance(model := gadkit.detector(name), RecipeDetector):
            network = model.unbuilt_network(schema := Schema.of(GRAPH))
            network.build(schema, seed=0)
            assert [part.safe_hops for part in network.parts] == [part.hops for part in network.parts], name


class Plain(Filter):
    def forward(self, relation, h):
        return h + ops.neighbour_mean(relation, h)


class InPlace(Filter):
    def forward(self, relation, h):
        return h.add_(ops.neighbour_mean(relation, h))


class Remembers(Plain):
    def run(self, state):
        state["h"] = state.memo(self, lambda: self.over_relations(state))


@pytest.mark.parametrize("part", [InPlace, Remembers])
def test_nothing_of_one_relation_reaches_the_next(part):
    gadkit.register("plain", Plain)
    expected = gadkit.detector("auto", effort="quick", rounds=10, features="plain").fit(GRAPH).features(GRAPH)
    found = with_family(part).features(GRAPH)
    assert [name.replace("mine", "plain") for name in found.names] == expected.names
    assert torch.equal(found.values, expected.values)


class Counts(Filter):
    reads = ("labels",)

    def forward(self, relation, labels):
        return ops.neighbour_sum(relation, (labels == 1).float()[:, None])


def test_a_filter_may_read_labels_alone():
    assert "mine over a" in with_family(Counts).features(GRAPH).names


class Undeclared(Counts):
    reads = ("h",)

    def run(self, state):
        state["h"] = torch.stack([self(relation, state.labels) for relation in state.relations.values()], 1)


class WalksBack(Counts):
    hops = 2

    def forward(self, relation, labels):
        return ops.neighbour_sum(relation, super().forward(relation, labels))


class Forgets(Encoder):
    centre = 0.0

    def start(self, state):
        self.centre = state["h"].mean(0)

    def forward(self, h):
        return h - self.centre


class ForgetsByRelation(Plain):
    def __init__(self):
        super().__init__()
        self._means = {}

    def start(self, state):
        self._means.update({name: relation.degree.mean() for name, relation in state.relations.items()})


class Transposed(Filter):
    def forward(self, relation, h):
        return h.T


class EncodesLabels(Encoder):
    reads = ("h", "labels")


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (Undeclared, 'must list "labels"'),
        (WalksBack, "own label"),
        (Forgets, "sets `centre` in `start`"),
        (ForgetsByRelation, "sets `_means` in `start`"),
        (Transposed, "one row per node"),
        (EncodesLabels, "reads 'labels'"),
    ],
)
def test_a_family_that_would_mislead_is_refused(part, message):
    with pytest.raises(InputError, match=message):
        with_family(part)
