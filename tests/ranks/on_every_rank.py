"""Run by torchrun. Each check compares the ranks together with one process alone, and rank 0 writes the outcomes."""

import json
import sys
import traceback
import weakref
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
from graphs import varied
from oracles import KINDS, assert_near, example, laplacian

import gadkit
from gadkit import InputError, ops, ranks
from gadkit.graph import mapped
from gadkit.hooks import Encoder, Filter, Loss
from gadkit.scaling import exchange
from gadkit.scaling.partitions import balanced_partition

FOLDER = Path(sys.argv[1])
exchange.ROUND_ROWS, mapped.WINDOW_BYTES, mapped._LARGEST_PAGE = 100, 4096, 512


class Sides(Filter):
    """A stranger's filter, with a parameter, sides, a mean and a learned polynomial."""

    hops = 2

    def build(self, state):
        self.coefficients = torch.nn.Parameter(torch.tensor([[0.5, -1, 0.3]]))

    def forward(self, relation, h):
        into = ops.neighbour_mean(relation.incoming, h) + ops.neighbour_sum(relation.outgoing, h, True) / 50
        return torch.stack([into, ops.laplacian_polynomial(relation, h, self.coefficients)[:, 0]], 1)


class Pairwise(Loss):
    """Compares every anomaly with every normal node, and smooths over the edges."""

    needs_all_nodes = True

    def forward(self, state):
        odds, labels, logits = self.score(state), state.target_labels, state["logits"]
        rough = (ops.neighbour_mean(next(iter(state.relations.values())), logits) - logits).square().mean()
        return torch.nn.functional.softplus(odds[labels == 0] - odds[labels == 1, None]).mean() + rough / 10

    def score(self, state):
        return state.at_targets("logits")[:, 1]


class Centred(Encoder):
    needs_all_nodes = True

    def forward(self, h):
        return h - h.mean(0)


def ops_match_dense_float64():
    for kind in KINDS:
        relation, matrix = example(kind)
        partition = balanced_partition([relation.structure], 560, ranks.current(), torch.device("cpu"))
        part, own = relation.partitioned(partition), partition.own
        for width, op, dense in (
            (70, ops.neighbour_sum, matrix),
            (3, ops.neighbour_mean, matrix / matrix.sum(1, keepdim=True).clamp(min=1)),
            (
                10,
                lambda *given: ops.laplacian_polynomial(*given, [[1, 0, 0, 1]], True)[:, 0],
                torch.eye(560) + laplacian(matrix, True).matrix_power(3),
            ),
        ):
            torch.manual_seed(0)
            x, direction = torch.randn(2, 560, width)
            out = op(part, mine := x[own].clone().requires_grad_())
            out.backward(direction[own])
            assert_near(out, (dense @ x.double())[own], 1e-4)
            assert_near(mine.grad, (dense.T @ direction.double())[own], 1e-4)


def same_as_alone(name, graph=None, split=None, **settings):
    graph = graph or varied()
    model = gadkit.detector(name, epochs=10, **settings).fit(graph, split)
    scores, few = model.score(graph), model.score(graph, nodes=[7, 800])
    with ranks.alone():
        alone = model.copy().fit(graph, split)
        torch.testing.assert_close(scores, alone.score(graph), rtol=0, atol=1e-3)
        torch.testing.assert_close(scores, model.score(graph), rtol=0, atol=1e-5)
    torch.testing.assert_close(few, scores[[7, 800]], rtol=0, atol=1e-5)
    assert model.rounds_ == alone.rounds_


def same_on_all(name, **settings):
    model = gadkit.detector(name, epochs=2, **settings).fit(varied())
    scores = model.score(varied())
    with ranks.alone():
        torch.testing.assert_close(model.score(varied()), scores, rtol=1e-3, atol=1e-5)
    ranks.current().require_same("weights", repr([each.tolist() for each in model.export()[1].values()]))


def the_controller_hears_every_rank():
    everything = {"batch_size": 900, "fanout": None}
    model = gadkit.detector("care-gnn", epochs=1, batch_size=None, batches=everything).fit(varied())
    with ranks.alone():
        alone = model.copy().fit(varied())
    torch.testing.assert_close(*(each.network_.slots["neighbours"].controller.previous for each in (model, alone)))


def refused(cause, name, graph=None, **settings):
    try:
        gadkit.detector(name, **settings).fit(graph or varied())
    except InputError as error:
        assert cause in str(error), error
    else:
        raise AssertionError("It ran.")


def from_a_store():
    if ranks.is_first():
        gadkit.prepare(varied(), out=FOLDER / "store")
    torch.distributed.barrier()
    same_as_alone("gcn", gadkit.load(FOLDER / "store"))


CHECKS = {
    "ops": ops_match_dense_float64,
    **{name: lambda name=name: same_as_alone(name) for name in ("bwgnn", "gcn", "mlp")},
    "chained": lambda: same_as_alone("bwgnn", form="chained", hidden=8),
    "one shared key": lambda: same_as_alone("gcn", varied(only="device")),
    "a store": from_a_store,
    "drawn targets": lambda: same_as_alone("bwgnn", sampler="pick", loss="focal", hidden=8),
    "a rank without labels": lambda: same_as_alone("gcn", split=gadkit.Split(range(60), range(850, 900))),
    "a stranger's parts": lambda: same_as_alone("bwgnn", filter="sides", loss="pairwise", hidden=8),
    "dropout": lambda: same_on_all("bwgnn", dropout=0.5, sampler="balanced"),
    **{
        f"{name} in batches": lambda name=name: same_on_all(name, sampler={"name": "neighbours", "fanout": 3})
        for name in ("bwgnn", "care-gnn", "gad-nr", "gaga", "h2-fdetector", "pc-gnn")
    },
    "the controller hears every rank": the_controller_hears_every_rank,
    "auto refuses": lambda: refused("one process only", "auto"),
    "gaga refuses": lambda: refused("sampler=neighbours", "gaga"),
    "gad-nr refuses": lambda: refused("normalises over a batch", "gad-nr"),
    "gccad refuses": lambda: refused("reads the whole graph", "gccad"),
    "a mean over all nodes is refused": lambda: refused("mixes the rows", "bwgnn", encoder="centred"),
    "other settings are refused": lambda: refused("than rank 0", "mlp", seed=ranks.current().rank),
}

for title, part in (("sides", Sides), ("pairwise", Pairwise), ("centred", Centred)):
    gadkit.register(title, part)
with gadkit.distributed(timeout=120) as rank:
    outcomes, group = {}, weakref.ref(torch.distributed.group.WORLD)
    for title, check in CHECKS.items():
        try:
            outcomes[title] = check()
        except Exception:
            outcomes[title] = traceback.format_exc()
outcomes["the group ends with the block"] = group() and "Its threads can abort the exit."
(FOLDER / f"{rank}.json").write_text(json.dumps(outcomes))
