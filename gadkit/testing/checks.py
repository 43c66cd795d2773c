"""Each check takes a function that makes a fresh detector, and raises if the detector breaks the contract."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from gadkit.graph import Graph, SharedKey, SparseRows, Split, fraud_rings
from gadkit.testing.modes import callers_modes, current_modes
from gadkit.testing.watching import largest_allocation, parameters_read, trainable_tensors, values_handled
from gadkit.training import Detector, load_detector
from gadkit.training.metrics import Validation

Maker = Callable[[], Detector]


class CheckFailed(AssertionError):
    pass


def shapes(make: Maker) -> None:
    """`fit` returns the detector, with one finite score and one flag per node, and scores that tell nodes apart."""
    graph, model = _graph(), make()
    _require(model.fit(graph) is model, "fit must return the detector itself.")
    scores = _scores(model, graph)
    _require(len(scores.unique()) > 1, "All nodes have the same score.")
    _require(torch.equal(model.predict(graph), (scores > model.threshold_).long()), "predict ignores the threshold.")


def determinism(make: Maker) -> None:
    """The same seed gives the same bits: on a second call, a second detector and a second fit."""
    graph, random_state = _graph(), torch.get_rng_state()
    model = make().fit(graph)
    scores = _scores(model, graph)
    _require_same(scores, model.score(graph), "Scoring the same graph twice")
    _require(torch.equal(random_state, torch.get_rng_state()), "The caller's random state changed.")
    _require_same(scores, make().fit(_graph(seed=1)).fit(graph).score(graph), "Fitting again with the same seed")


def no_label_leak(make: Maker) -> None:
    """Test labels move no threshold, held-out labels no held-out node's score, and no label its own node's score."""
    graph = _graph()
    split = Split.stratified(graph.labels)

    def flipped(nodes: Tensor) -> Graph:
        return graph.with_labels(graph.labels.index_copy(0, nodes, 1 - graph.labels[nodes]))

    model, other = make().fit(graph, split), make().fit(flipped(split.test), split)
    scores = _scores(model, graph)
    held_out = torch.cat([split.val, split.test])
    _require_same(scores[held_out], other.score(flipped(split.test))[held_out], "Flipping the test labels")
    _require_same(scores, other.score(graph), "Flipping the test labels during fit")
    _require(model.threshold_ == other.threshold_, "Flipping the test labels moved the threshold.")
    _require_same(scores[held_out], model.score(flipped(split.val))[held_out], "Flipping the validation labels")
    for node in split.train[:4].split(1):
        _require_same(scores[node], model.score(flipped(node))[node], "Flipping a node's own label")


def save_and_load(make: Maker) -> None:
    """A reloaded model scores and flags as the original does."""
    graph = _graph()
    model = make().fit(graph)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.gadkit"))
        loaded = load_detector(Path(folder, "model.gadkit"), model.device)
    _require_same(model.score(graph), loaded.score(graph), "Saving and loading")
    _require(torch.equal(model.predict(graph), loaded.predict(graph)), "Saving and loading changed the flags.")


def unseen_nodes(make: Maker) -> None:
    """Another graph is scored, with or without labels, and leaves no trace in the model."""
    graph, other = _graph(), _graph(num_nodes=330, seed=1)
    model = make().fit(graph)
    before = model.score(graph)
    for unseen in (other, other.with_labels(None), other.subgraph(torch.tensor([5]))):
        _scores(model, unseen)
    _require_same(before, model.score(graph), "Scoring another graph in between")


def any_subset(make: Maker) -> None:
    """A node's score does not depend on which other nodes are scored with it, nor on any beyond its declared hops."""
    graph = _graph()
    model, nodes = make().fit(graph), torch.tensor([250, 3, 41])
    whole, few = (model.score(graph, rows=rows, use_all_labels=True) for rows in (None, nodes))
    on_all = model.score_prepared(model.prepare(graph, use_all_labels=True), nodes)
    error = float((whole[nodes] - torch.stack([on_all, few])).abs().max())
    _require(error <= 1e-3 * float(whole.std()), f"Scoring three nodes alone changed their scores by {error:.3g}.")


def isolated_nodes(make: Maker) -> None:
    """Scores stay finite with isolated nodes at the end, an empty relation, or no edges at all."""
    graph = _graph()
    few = torch.stack([torch.arange(0, 100, 2), torch.arange(1, 100, 2)])
    unlinked = SharedKey(torch.full((graph.num_nodes,), -1))
    for relations in ({"few": few, "none": few[:, :0], "keys": unlinked}, {}):
        sparse = graph.with_relations(relations)
        _scores(make().fit(sparse), sparse)


def untouched_inputs(make: Maker) -> None:
    """Fitting and scoring change nothing in the caller's graph."""
    graph, copy = _graph(), _graph()
    make().fit(graph).score(graph)
    for name, tensor in _tensors(graph).items():
        _require(torch.equal(tensor, _tensors(copy)[name]), f"The graph's {name} changed.")


def awkward_features(make: Maker) -> None:
    """Scores stay finite with missing, constant, huge and categorical features, and with unseen categories."""
    graph = _graph()
    x, names = graph.x.clone(), graph.feature_names or ()
    x[::7, 2], x[3], x[:, 3], x[:, 4], x[0, 5] = torch.nan, torch.nan, torch.nan, 1.0, 5e11
    x[:, 6] = torch.arange(len(x)) % 3
    model = make().fit(graph.with_features(x, names, {names[6]: ["a", "b", "c"]}))
    _scores(model, graph.with_features(x, names, {names[6]: ["c", "new", "a"]}))
    constant = graph.with_features(torch.ones(len(x), 2))
    _scores(make().fit(constant), constant)


def sparse_features(make: Maker) -> None:
    """Sparse features train, and score as the same values do in a dense matrix."""
    graph = _graph()
    x, names = graph.x.where(graph.x > graph.x.median(0).values, 0), graph.feature_names
    dense, sparse = graph.with_features(x, names), graph.with_features(SparseRows.from_scipy(x.numpy()), names)
    model = make().fit(sparse)
    expected = _scores(model, dense)
    # Not the largest difference, since rounding may change a few nodes' choice of neighbours.
    difference = float((_scores(model, sparse) - expected).abs().quantile(0.9))
    _require(difference <= 1e-3 * float(expected.std()), f"Sparse features change scores by {difference:.3g}.")


def edge_spelling(make: Maker) -> None:
    """Duplicate, reversed and shuffled edges, self-loops and the order of relations change no score."""
    graph = _graph()
    index, device = graph.relations["refers"].edge_index, graph.relations["device"]
    once = index[:, index[0] < index[1]]
    messy = torch.cat([once.flip(0), once[:, :50], index[:1, :9].expand(2, -1)], 1).flip(1)
    plain, other = graph.with_relations({"a": once, "b": device}), graph.with_relations({"b": device, "a": messy})
    _require_same(make().fit(plain).score(plain), make().fit(other).score(other), "Listing the edges differently")


def memory_growth(make: Maker) -> None:
    """Four times the nodes and edges take about four times the memory, not sixteen."""

    def peak(num_nodes: int) -> int:
        steps = torch.arange(num_nodes)
        ring = torch.stack([steps.repeat(2), torch.cat([steps.roll(1), steps.roll(7)])])
        graph = _graph(num_nodes).with_relations({"ring": ring, "key": SharedKey(steps % 2)})
        return largest_allocation(lambda: make().fit(graph).score(graph))

    small, large = peak(1500), peak(6000)
    _require(large <= 8 * small, f"Four times the nodes took {large / small:.0f} times the memory ({large:,} bytes).")


def time_growth(make: Maker) -> None:
    """Four times the nodes and edges take at most six times the work, which is counted in values and not timed."""

    def work(num_nodes: int) -> int:
        steps = torch.arange(num_nodes)
        graph = _graph(num_nodes).with_relations({"ring": torch.stack([steps, steps.roll(1)])}).with_labels(steps % 2)
        # Many small steps show whether each touches the whole graph.
        model, split = _with(make(), epochs=1, batch_size=64), Split.stratified(graph.labels, 0.8, 0.1)
        return values_handled(lambda: model.fit(graph, split).score(graph))

    small, large = work(1500), work(6000)
    _require(
        large <= 6 * small,
        f"Four times the nodes took {large / max(small, 1):.1f} times the work. Does each batch touch the whole graph?",
    )


def score_direction(make: Maker) -> None:
    """Anomalies that stand out plainly do not get the lower scores."""
    nodes, random = torch.arange(300), torch.Generator().manual_seed(0)
    anomalous = nodes % 20 == 0

    def planted() -> Graph:
        """With large values and many links."""
        x, sources = torch.randn(len(nodes), 8, generator=random), torch.cat([nodes, nodes[anomalous].repeat(6)])
        links = torch.stack([sources, torch.randint(len(nodes), sources.shape, generator=random)])
        return Graph(x + (2 + 8 * x.abs()) * anomalous[:, None], {"links": links}, anomalous)

    # Validation would keep the least trained epoch of a model that learns the wrong way round.
    model = _with(make(), epochs=20).fit(planted(), Split.stratified(anomalous, 0.6, 0))
    # On new anomalies, since an autoencoder may know those of training by heart.
    auroc = Validation(nodes, anomalous.long()).measure(model.score(planted()), "auroc")
    _require(auroc > 0.4, f"Plain anomalies get the lower scores (AUROC {auroc:.2f}). Higher must be more anomalous.")


def registered_parameters(make: Maker) -> None:
    """Every parameter is registered with its module, so that it is trained, moved and saved."""
    graph = _graph()
    model, held = make().fit(graph), set()
    for tensor, module, attribute in trainable_tensors(model):
        held.add(tensor)
        _require(
            module is None or tensor in set(module.parameters()),
            f"{type(module).__name__}.{attribute} is not registered, so it is neither trained nor saved. "
            "Use nn.Parameter, nn.ModuleList or nn.ParameterList.",
        )
    unheld = parameters_read(lambda: model.score(graph)) - held
    _require(not unheld, "Scoring reads parameters that the model does not hold. Make layers in build, not in forward.")


def callers_state(make: Maker) -> None:
    """No mode or default that the caller has set in torch changes a score, and the caller keeps them all."""
    graph, model = _graph(), make()
    expected, modes = model.fit(graph).score(graph), callers_modes(model.device)

    def require_same_under(*names: str) -> None:
        fresh = _graph()
        with ExitStack() as stack:
            for name in names:
                stack.enter_context(modes[name]())
            before = current_modes(model.device)
            scores = make().fit(fresh).score(fresh)
            _require(before == current_modes(model.device), "A mode of the caller's was changed, and not put back.")
        _require_same(expected, scores, f"Working under {' and '.join(names)}")

    try:
        require_same_under(*modes)
    except Exception:
        # One at a time, to name the mode that is to blame.
        for name in modes:
            require_same_under(name)
        raise


def neutral_gaps(make: Maker) -> None:
    """A missing value in a column that had none in training scores as the median, or commonest category, does."""
    graph, random = _graph(), torch.Generator().manual_seed(0)
    # The middle values tie, so every sample of the rows has one median. Anomalies lie below it, and so does 0.
    usual = torch.arange(graph.num_features) + 10.0
    noise = torch.randn(graph.x.shape, generator=random) - 2 * graph.labels[:, None]
    x = usual + noise.where(noise.abs() > 1, 0)
    # The last column is a category, whose commonest value is not its first.
    usual[-1], x[:, -1] = 1, 1 + (x[:, -1] - usual[-1]).sign()
    names = [f"column {number}" for number in range(len(usual))]
    having = partial(graph.with_features, names=names, categories={names[-1]: ["low", "usual", "high"]})
    model, missing = make().fit(having(x)), torch.rand(x.shape, generator=random) < 0.2
    filled, blank = (model.score(having(x.where(~missing, value))) for value in (usual, torch.nan))
    worst = float((filled - blank).abs().max())
    _require(
        worst <= 1e-3 * float(filled.std()),
        f"New missing values score unlike the median or commonest category, by up to {worst:.3g}.",
    )


CHECKS: dict[str, Callable[[Maker], None]] = {
    check.__name__: check
    for check in (
        shapes,
        determinism,
        no_label_leak,
        save_and_load,
        unseen_nodes,
        any_subset,
        isolated_nodes,
        untouched_inputs,
        awkward_features,
        sparse_features,
        edge_spelling,
        memory_growth,
        time_growth,
        score_direction,
        registered_parameters,
        callers_state,
        neutral_gaps,
    )
}


def _graph(num_nodes: int = 300, seed: int = 0) -> Graph:
    """With a directed, a plain and a shared-key relation."""
    return fraud_rings(num_nodes, fraud_share=0.2, seed=seed)


def _with(model: Detector, **settings: int) -> Detector:
    """With those of the settings that it has."""
    return model.copy(**{name: value for name, value in settings.items() if name in model.all_settings()})


def _tensors(graph: Graph) -> dict[str, Tensor]:
    tensors = {"x": graph.x, "y": graph.labels}
    for name, relation in graph.relations.items():
        tensors |= {f"{name} edges": relation.structure.columns, f"{name} degrees": relation.degree}
    return tensors


def _scores(model: Detector, graph: Graph) -> Tensor:
    scores = model.score(graph)
    _require(scores.shape == (graph.num_nodes,), f"Expected {graph.num_nodes} scores, got {tuple(scores.shape)}.")
    _require(bool(scores.isfinite().all()), "Some scores are not finite.")
    return scores


def _require_same(first: Tensor, second: Tensor, action: str) -> None:
    _require(torch.equal(first, second), f"{action} changed scores by up to {(first - second).abs().max():.3g}.")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise CheckFailed(message)
