import pytest
import torch
from gadkit_gaga import GroupTokens, TokenEncodings, Transformer
from gadkit_gaga.dropout import dropout
from oracles import assert_near, example, relation_of
from recipe_passes import network_on, state_of
from torch import nn

import gadkit
from gadkit.graph import fraud_rings

EXAMPLES = {kind: example(kind, 60) for kind in ("plain", "shared-key", "sparse")}
RELATIONS = {kind: pair[0] for kind, pair in EXAMPLES.items()}
LABELS = torch.tensor([0, 0, 1, -1] * 15)


@pytest.fixture
def graph():
    return gadkit.Graph(torch.rand(60, 5), RELATIONS, y=LABELS)


def tokens_of(relations, labels, h, hops=2):
    state = state_of(relations, labels, h=h)
    GroupTokens(hops).run(state)
    return state["h"]


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_tokens_are_the_group_means_of_each_ball(hops):
    h = torch.randn(60, 5)
    tokens = tokens_of(RELATIONS, LABELS, h, hops)
    assert tokens.shape == (60, 3, 3 * hops + 1, 5)
    groups = (LABELS % 3).repeat(60, 1).fill_diagonal_(2)
    for at, (_, matrix) in enumerate(EXAMPLES.values()):
        assert torch.equal(tokens[:, at, 0], h)
        for hop in range(hops):
            ball = (matrix + torch.eye(60)).matrix_power(hop + 1) > 0
            members = (nn.functional.one_hot(groups) * ball[..., None]).double().mT
            means, sizes = tokens[:, at, 1 + 3 * hop : 4 + 3 * hop], members.sum(2, keepdim=True)
            assert_near(means, members @ h.double() / sizes.clamp(min=1), 1e-5)
            assert_near((sizes * means).sum(1), ball.double() @ h.double(), 1e-5)


@pytest.mark.parametrize("cap", [None, 3])
def test_a_label_changes_the_neighbours_tokens_and_never_the_nodes_own(graph, cap):
    before = network_on(graph, "gaga", cap=cap)[1]["h"]
    for node in (1, 2, 3, 30):
        flipped = LABELS.index_fill(0, torch.tensor(node), int(LABELS[node] != 1))
        after = network_on(graph.with_labels(flipped), "gaga", cap=cap)[1]["h"]
        assert torch.equal(after[node], before[node])
        assert not torch.equal(after, before)


def test_held_out_labels_change_no_token():
    graph = fraud_rings(300, fraud_share=0.2)
    model = gadkit.detector("gaga", epochs=1).fit(graph)

    def logits_after_flipping(nodes):
        return model.outputs(graph.with_labels(graph.y.index_copy(0, nodes, 1 - graph.y[nodes])))["logits"]

    logits, split = model.outputs(graph)["logits"], model.split_
    assert torch.equal(logits_after_flipping(torch.cat([split.val, split.test])), logits)
    assert not torch.equal(logits_after_flipping(split.train), logits)


def test_two_walks_to_a_node_count_once_and_an_isolated_node_has_only_itself():
    square = relation_of(torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]]), 5)
    tokens = tokens_of({"r": square}, [1, 0, 0, 0, 1], torch.tensor([[7.0], [1], [10], [1], [5]]))[:, 0, :, 0]
    assert tokens[0].tolist() == pytest.approx([7, 1, 0, 7, 4, 0, 7])
    assert tokens[4].tolist() == [5, 0, 0, 5, 0, 0, 5]


def test_only_the_group_encoding_tells_normal_from_anomalous_tokens(graph):
    network, prepared = network_on(graph, "gaga", preset="paper")
    swapped = prepared.for_targets(prepared.targets)
    swapped["h"] = prepared["h"][:, :, [0, 2, 1, 3, 4, 5, 6]]

    def gap():
        return (network.outputs(prepared)["logits"] - network.outputs(swapped)["logits"]).abs().max()

    assert gap() > 1e-3
    nn.init.zeros_(network.slots["encodings"].group)
    assert gap() < 1e-5


def test_each_token_gets_the_encodings_of_its_hop_relation_and_group():
    tokens, part = torch.randn(4, 2, 7, 5), TokenEncodings(8)
    part.build(state_of({}, [0] * 4, h=tokens))
    encodings = part.hop[[0, 1, 1, 1, 2, 2, 2]] + part.group[[2, 0, 1, 2, 0, 1, 2]] + part.relation[:, None]
    torch.testing.assert_close(part(tokens), part.project(tokens).relu() + encodings)


@pytest.mark.parametrize(("nodes", "relations", "layers"), [(1, 1, 1), (9, 3, 3), (1030, 1, 2)])
def test_the_transformer_is_torchs_in_values_and_gradients(device, nodes, relations, layers):
    tokens, ours = torch.randn(nodes, relations, 7, 16, requires_grad=True), Transformer(layers, 4, 24)
    ours.build(state_of({}, [0] * nodes, h=tokens))
    names = {
        "project.": "self_attn.in_proj_",
        "join.": "self_attn.out_proj.",
        "expand.": "linear1.",
        "contract.": "linear2.",
        "attention_norm.": "norm1.",
        "output_norm.": "norm2.",
    }
    expected = tokens.double().flatten(1, 2)
    for layer in ours.stack:
        for parameter in layer.parameters():
            nn.init.normal_(parameter, std=0.4)
        theirs, weights = nn.TransformerEncoderLayer(16, 4, 24, 0, batch_first=True).double(), layer.state_dict()
        theirs.load_state_dict({to + end: weights[of + end] for of, to in names.items() for end in ("weight", "bias")})
        expected = theirs(expected)
    expected, actual = expected[:, ::7], ours.to(device)(tokens.to(device)).cpu()
    assert_near(actual, expected, 1e-4)
    direction = torch.randn(actual.shape)
    gradient, exact = (torch.autograd.grad((out * direction).sum(), tokens)[0] for out in (actual, expected))
    assert_near(gradient, exact.double(), 1e-4)


def test_dropout_is_unbiased_and_follows_torchs_seed(device):
    ones, draws = torch.ones(333, 301, device=device), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        draws.append(dropout(ones, 0.1))
    assert draws[0].unique().tolist() == pytest.approx([0, 1 / 0.9], rel=1e-4)
    assert float(draws[0].mean()) == pytest.approx(1, abs=0.005)
    assert torch.equal(draws[0], draws[1])
    assert not torch.equal(draws[0], draws[2])


def test_the_cap_is_on_by_default_and_off_in_the_presets():
    graph = gadkit.Graph(torch.rand(560, 2), {"r": example("plain")[0]}, y=torch.arange(560) % 2)
    prepared = [network_on(graph, "gaga", preset=preset)[1] for preset in (None, None, "paper", "paper-amazon")]
    first, second, *whole = (state.relations["r"].neighbours(3) for state in prepared)
    assert len(first) == gadkit.detector("gaga").settings.cap
    assert torch.equal(first, second)
    assert [len(row) for row in whole] == [556, 556]


@pytest.mark.parametrize(
    ("choice", "cause"), [({"hidden": 30}, "multiple of its 4 heads"), ({"filter": "gcn"}, "tokens of group-tokens")]
)
def test_shapes_that_cannot_work_are_refused(graph, choice, cause):
    with pytest.raises(gadkit.InputError, match=cause):
        network_on(graph, "gaga", **choice)
