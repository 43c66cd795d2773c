import math
from dataclasses import replace

import pytest
import torch
from oracles import assert_near, example, laplacian

import gadkit
from gadkit import parts
from gadkit.hooks import State


def state_of(labels, category_counts=(), **values):
    labels = torch.tensor(labels)
    known = (labels >= 0).nonzero()[:, 0]
    return State(values, {}, {}, labels, known, known, category_counts, seed=0)


def scaled(x, method, category_counts=None, **settings):
    state = state_of([0] * len(x), category_counts or (0,) * x.shape[1], x=x)
    scale = parts.Scale(method, **settings)
    for step in (scale.build, scale.start, scale.run):
        step(state)
    return state["h"]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("raw", [1, 3, 3, 9]),
        ("min-max", [0, 0.25, 0.25, 1]),
        ("standard", [-1, -1 / 3, -1 / 3, 5 / 3]),
        ("row-sum", [1 / 1.01, 3 / 3.01, 3 / 3.01, 9 / 9.01]),
    ],
)
def test_scaling_by_hand(method, expected):
    assert scaled(torch.tensor([[1.0], [torch.nan], [3], [9]]), method).flatten().tolist() == pytest.approx(expected)


def test_robust_scaling_ignores_units_and_tames_an_outlier():
    x = torch.randn(1000, 1).double()
    x[0] = 5e11
    result = scaled(x.float(), "robust")
    assert result[1:].std() > 0.5
    torch.testing.assert_close(scaled((x * 1e-6 + 1e-6).float(), "robust"), result, atol=1e-4, rtol=0)


def test_the_commonest_categories_become_indicators():
    x = torch.tensor([[2.0], [2], [2], [0], [0], [1], [torch.nan]])
    expected = [[1, 0]] * 3 + [[0, 1]] * 2 + [[0, 0]] * 2
    assert scaled(x, "robust", (3,), indicators_per_column=2).tolist() == expected


def test_a_category_that_was_never_missing_reads_as_its_commonest_value():
    state, scale = state_of([0] * 3, (3, 2), x=torch.tensor([[2.0, 1], [2, torch.nan], [0, 1]])), parts.Scale()
    scale.build(state)
    scale.start(state)
    assert scale(torch.full((1, 2), torch.nan)).tolist() == [[1, 0, 0, 0, 0]]


def test_losses_by_hand():
    # Every node is given a probability of 3/4 of being normal.
    state = state_of([0, 0, 0, 1, -1], logits=torch.tensor([[math.log(3), 0]]).expand(5, 2))
    right, wrong = math.log(4 / 3), math.log(4)
    assert parts.CrossEntropy()(state) == pytest.approx((3 * right + wrong) / 4)
    assert parts.WeightedCrossEntropy()(state) == pytest.approx((right + wrong) / 2)
    assert parts.Focal(gamma=2)(state) == pytest.approx((right / 16 + 9 * wrong / 16) / 2)
    assert parts.CrossEntropy().score(state).tolist() == pytest.approx([-math.log(3)] * 4)


def test_a_recipe_chooses_its_optimiser(scratch_registry, tmp_path):
    made = []

    class Descent(scratch_registry.get("detector", "mlp")):
        def recipe(self, schema):
            def momentum(parameters, **rates):
                made.append(torch.optim.SGD(parameters, momentum=0.9, **rates))
                return made[-1]

            return replace(super().recipe(schema), optimiser=momentum)

    gadkit.register("descent", Descent)
    with gadkit.checkpoints(tmp_path / "checkpoints", every=0):
        gadkit.detector("descent", epochs=3, learning_rate=0.25).fit(gadkit.graph.fraud_rings(100, 0.2))
    assert made[0].param_groups[0]["lr"] == 0.25
    assert all(state["momentum_buffer"].any() for state in made[0].state.values()) and made[0].state


def test_balanced_batches():
    state = state_of([1] * 5 + [0] * 50 + [-1] * 20)
    first, second = (parts.Balanced(batch_size=4).batches(state) for _ in range(2))
    assert [len(batch) for batch in first] == [4, 4, 2]
    assert sorted(state.labels[torch.cat(first).unique()].tolist()) == [0] * 5 + [1] * 5
    assert set(torch.cat(first).tolist()) != set(torch.cat(second).tolist())


def test_gcn_and_chebyshev_filters_match_their_formulas():
    relation, matrix = example("weighted", 40)
    x, identity = torch.randn(40, 3), torch.eye(40)
    assert_near(parts.GCN()(relation, x), (identity - laplacian(matrix, self_loops=True)) @ x.double(), 1e-5)
    shifted = laplacian(matrix) - identity
    expected = torch.stack([identity, shifted, 2 * shifted @ shifted - identity]) @ x.double()
    assert_near(parts.Chebyshev(order=2)(relation, x), expected.transpose(0, 1), 1e-5)


def test_a_fixed_filter_runs_once_per_graph(scratch_registry):
    calls = []

    class Counting(parts.NeighbourMean):
        def forward(self, relation, h):
            calls.append(len(h))
            return super().forward(relation, h)

    class Shallow(gadkit.training.RecipeDetector):
        def recipe(self, schema):
            use = gadkit.training.Use
            slots = {"filter": use("filter", "counting"), "head": use("encoder", "classifier")}
            return gadkit.training.Recipe(slots | {"loss": use("loss", "focal")}, ["filter", "head"])

    gadkit.register("counting", Counting)
    gadkit.register("shallow", Shallow)
    graph = gadkit.graph.fraud_rings(200, fraud_share=0.2)
    gadkit.detector("shallow", epochs=20).fit(graph.with_relations({"pays": graph.relations["pays"]}))
    # Once for all epochs, and once to choose the threshold.
    assert calls.count(200) == 2
