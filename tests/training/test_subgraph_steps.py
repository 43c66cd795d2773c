"""Steps that see only a subgraph: they cost what it costs, and keep each method's mechanism."""

import pytest
import torch
from gadkit_pc_gnn import Choose
from graphs import varied

import gadkit
from gadkit.graph import fraud_rings
from gadkit.training import Schema
from gadkit.training.strategies import strategy_for

EVERYTHING = {"batch_size": 10_000, "fanout": None, "scoring_fanout": None}


def strategy_on(graph, name, device="cpu", **settings):
    schema = Schema.of(graph)
    network = gadkit.detector(name, **settings).unbuilt_network(schema)
    torch.manual_seed(0)
    network.build(schema, 0)
    device = torch.empty(0, device=device).device
    return strategy_for(network)(network.to(device), schema.align(graph), schema, 0, device, training=True)


def with_gradient(network, loss):
    gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    return loss.detach().cpu(), [each.cpu() for each in gradients]


def few_anomalies(graph, count=30):
    return graph.with_labels(torch.zeros_like(graph.labels).index_fill(0, torch.arange(count) * 11, 1))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("bwgnn", {"hidden": 8}),
        ("bwgnn", {"hidden": 8, "form": "chained"}),
        ("care-gnn", {}),
        ("care-gnn", {"layers": 2}),
        ("pc-gnn", {"oversampling": 2}),
        ("pc-gnn", {"layers": 2}),
    ],
)
def test_a_step_on_its_subgraph_has_the_whole_graphs_loss_and_gradient(device, name, settings):
    strategy = strategy_on(few_anomalies(varied()), name, device, **settings)
    network, targets = strategy.network.train(), torch.tensor([11, 500, 22, 11, 899, 7, 44, 301])
    expected = with_gradient(network, network.objective(strategy.prepared, targets.to(device)))
    actual = with_gradient(network, strategy.step_loss(targets, 0, 1))
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("settings", [{"extra_losses": ["prototype"]}, {"neighbours": "cap"}])
def test_recipes_that_a_subgraph_would_change_keep_the_whole_graph(settings):
    strategy = strategy_on(varied(), "gcn", **settings)
    assert strategy.network.step_hops(strategy.prepared) == float("inf")


@pytest.mark.parametrize("reads_all", [False, True])
def test_a_loss_that_counts_the_training_set_keeps_seeing_all_of_it(scratch_registry, reads_all):
    sizes = set()

    class Counting(gadkit.parts.CrossEntropy):
        def forward(self, state):
            sizes.add(len(state.train_nodes) if reads_all else state.num_nodes)
            return super().forward(state)

    gadkit.register("counting", Counting)
    gadkit.detector("care-gnn", loss="counting", epochs=1, batch_size=16).fit(fraud_rings(2000, 0.1))
    assert sizes == {800} if reads_all else min(sizes) < 1000


@pytest.mark.parametrize("habit", ["declares labels", "keeps a row per node", "reads labels after a warm-up"])
def test_a_loss_that_relies_on_the_whole_graph_in_other_ways_keeps_it(scratch_registry, habit):
    sizes = set()

    class Relying(gadkit.parts.CrossEntropy):
        reads, warm = ("logits", "labels") if habit == "declares labels" else ("logits",), False

        def start(self, state):
            self.weights = torch.ones(state.num_nodes) if habit == "keeps a row per node" else None

        def end_epoch(self, epoch):
            self.warm = True

        def forward(self, state):
            if self.weights is not None:
                sizes.add(state.num_nodes)
            elif self.warm or habit == "declares labels":
                sizes.add(len(state.labels))
            return super().forward(state)

    gadkit.register("relying", Relying)
    gadkit.detector("care-gnn", loss="relying", epochs=2, batch_size=16).fit(fraud_rings(2000, 0.1))
    assert sizes == {2000}


def gained_by(monkeypatch, strategy, targets):
    """Per anomalous target, the nodes of the whole graph that it reads in the first relation."""
    seen, choose, subgraph = {}, Choose.choose, type(strategy).state_of

    def state_of(self, field, *others):
        seen["nodes"] = field.nodes
        return subgraph(self, field, *others)

    def chosen(self, state, *others):
        relations = choose(self, state, *others)
        relation, nodes = next(iter(relations.values())), seen["nodes"]
        seen["lists"] = [nodes[relation.neighbours(int(row)).cpu()].tolist() for row in state.targets]
        return relations

    monkeypatch.setattr(type(strategy), "state_of", state_of)
    monkeypatch.setattr(Choose, "choose", chosen)
    strategy.step_loss(targets, 0, 1)
    return seen["lists"]


@pytest.mark.parametrize("anomalies", [7, 60], ids=["all join the step", "a survey finds the nearest"])
@pytest.mark.parametrize("mode", [{}, {"batches": EVERYTHING}], ids=["whole", "mini-batches"])
def test_pc_gnn_gains_the_nearest_of_all_training_anomalies(monkeypatch, device, anomalies, mode):
    ring = torch.stack([torch.arange(700), torch.arange(700).roll(1)])
    graph = few_anomalies(gadkit.Graph(torch.randn(700, 3), {"ring": ring}), anomalies)
    strategy = strategy_on(graph, "pc-gnn", device, preset="paper", oversampling=2, **mode)
    scorer, scaled = strategy.network.slots["neighbours"].scorer, graph.x / (graph.x.abs().sum(1, keepdim=True) + 0.01)
    values, members = scorer(scaled.to(device))[:, 0].cpu(), (graph.labels == 1).nonzero()[:, 0]
    for target, listed in zip((22, 55), gained_by(monkeypatch, strategy, torch.tensor([22, 55])), strict=True):
        # Two neighbours make k = 2, so the target gains four anomalies, of which it is the first.
        nearest = members[(values[members] - values[target]).abs().argsort()[1:4]]
        assert sorted(listed) == sorted([target - 1, target + 1, *nearest.tolist()])


@pytest.mark.parametrize("targets", [[11, 22, 5, 6], [5, 6]], ids=["both classes", "no anomaly"])
def test_h2s_prototypes_are_the_means_of_all_training_nodes_in_any_batch(monkeypatch, device, targets):
    graph, settings = few_anomalies(varied()), {"dropout": 0, "layers": 1}
    whole = strategy_on(graph, "h2-fdetector", device, **settings)
    logits = whole.network.outputs(whole.prepared)["logits"].detach().cpu()
    batched, seen = strategy_on(graph, "h2-fdetector", device, batches=EVERYTHING, **settings), []
    part = batched.network.slots["prototype"]
    part.register_forward_hook(lambda _, given, loss: seen.append((given[0].memo(part, None), loss)))
    batched.step_loss(torch.tensor(targets), 0, 0).backward()
    means = torch.stack([logits[graph.labels == label].mean(0) for label in (0, 1)])
    torch.testing.assert_close(seen[0][0].cpu(), means, rtol=1e-3, atol=1e-5)
    assert (seen[0][1] > 0) == (11 in targets)
    assert all(each.grad.isfinite().all() for each in batched.network.parameters() if each.grad is not None)


def test_h2_in_one_batch_of_all_training_nodes_is_full_batch():
    results = []
    for mode in ({}, {"batches": EVERYTHING}):
        strategy = strategy_on(few_anomalies(varied()), "h2-fdetector", dropout=0, sampler="all", **mode)
        torch.manual_seed(1)
        nodes, network = torch.arange(900), strategy.network.train()
        loss = strategy.step_loss(nodes, 0, 0) if mode else network.objective(strategy.prepared, nodes)
        results.append(with_gradient(network, loss))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", ["care-gnn", "pc-gnn"])
def test_the_rows_that_an_epoch_encodes_grow_with_the_graph_and_no_faster(scratch_registry, name):
    rows = []

    class Counting(gadkit.parts.MLP):
        def forward(self, h):
            rows[-1] += len(h)
            return super().forward(h)

    gadkit.register("counting", Counting)
    for size in (4000, 16_000):
        rows.append(0)
        gadkit.detector(name, encoder="counting", epochs=1, batch_size=32).fit(fraud_rings(size, 0.2))
    assert rows[1] < 5 * rows[0]


def test_repeated_targets_have_a_reproducible_gradient(device):
    graph = fraud_rings(300, 0.2)
    first, second = (gadkit.detector("pc-gnn", epochs=3, dropout=0.3, device=device).fit(graph) for _ in range(2))
    assert first.score(graph).equal(second.score(graph))
