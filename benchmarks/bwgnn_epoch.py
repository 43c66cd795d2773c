"""A BWGNN training epoch on the standard grid, beside the authors' form and the best form in plain torch."""

import statistics
import time

import torch
from torch import nn

import gadkit
from gadkit.bench.cases.polynomials import BETA_BANK, torch_steps
from gadkit.bench.grid import SHAPES, synthetic_edges
from gadkit.training import Schema
from gadkit.training.loop import optimiser_for, train_epoch
from gadkit.training.strategies import Whole

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
CPU_SHARES = {"amazon": 1, "yelp": 1, "dgraph": 0.1, "tsocial": 0.05}
FEATURES, HIDDEN, ROUNDS = 25, 64, 4


def our_epoch(graph):
    model, schema = gadkit.detector("bwgnn", preset="paper", self_loops=False), Schema.of(graph)
    network = model.unbuilt_network(schema)
    network.build(schema, 0)
    strategy = Whole(network.to(DEVICE), graph, schema, 0, DEVICE, training=True)
    optimiser = optimiser_for(network, model.settings)
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    return layers, lambda: float(train_epoch(strategy, optimiser, 0))


def torch_epoch(graph, initial, step, as_authors):
    """Both forms start from our weights, so that the losses can be compared."""
    layers = nn.ModuleList(nn.Linear(layer.in_features, layer.out_features) for layer in initial).to(DEVICE)
    layers.load_state_dict(nn.ModuleList(initial).state_dict())
    (first, second, mix, head), optimiser = layers, torch.optim.Adam(layers.parameters(), 0.01, fused=True)
    train, bank = (graph.y >= 0).nonzero()[:, 0], BETA_BANK.float().to(DEVICE)
    labels = graph.y[train]
    class_weights = 1 / labels.bincount()

    def authors_logits(h):
        """The recurrence is repeated for each filter, and every node is classified."""
        bands = []
        for coefficients in BETA_BANK.tolist():
            power, band = h, coefficients[0] * h
            for coefficient in coefficients[1:]:
                power = step(power)
                band = band + coefficient * power
            bands.append(band)
        return head(mix(torch.cat(bands, 1)).relu())[train]

    def best_logits(h):
        """Shared powers, coefficients folded into the next layer, and only the training rows."""
        once = step(h)
        powers = torch.cat([power.index_select(0, train) for power in (h, once, step(once))], 1)
        folded = torch.einsum("oih,ik->okh", mix.weight.view(HIDDEN, 3, HIDDEN), bank).flatten(1)
        return head(nn.functional.linear(powers, folded, mix.bias).relu_())

    def epoch():
        optimiser.zero_grad()
        logits = (authors_logits if as_authors else best_logits)(second(first(graph.x).relu_()).relu_())
        loss = nn.functional.cross_entropy(logits, labels, class_weights)
        loss.backward()
        optimiser.step()
        return loss.item()

    return epoch


ratios = {"authors": [], "best torch": []}
for name, share in (CPU_SHARES if DEVICE.type == "cpu" else dict.fromkeys(SHAPES, 1)).items():
    relation = synthetic_edges(name, share).relation()
    known, anomalous = (torch.rand(relation.num_nodes) < rate for rate in (0.4, 0.1))
    x, y = torch.randn(relation.num_nodes, FEATURES), torch.where(known, anomalous.long(), -1)
    graph = gadkit.Graph(x, {"edges": relation}, y).to(DEVICE)
    layers, ours = our_epoch(graph)
    epochs = [("gadkit", ours)] + [
        (form, torch_epoch(graph, layers, step, form == "authors"))
        for form in ratios
        for step in torch_steps(graph.relations["edges"], graph.x).values()
    ]
    best = dict.fromkeys(["gadkit", *ratios], float("inf"))
    for turn in range(ROUNDS):
        losses = []
        for form, epoch in epochs:
            start = time.perf_counter()
            losses.append(epoch())
            best[form] = min(best[form], time.perf_counter() - start)
        if turn < 2:
            torch.testing.assert_close(losses, [losses[0]] * len(losses), rtol=5e-3, atol=0)
    for form, values in ratios.items():
        values.append(best[form] / best["gadkit"])
    print(f"{name:9}", ", ".join(f"{form} {1e3 * seconds:.1f} ms" for form, seconds in best.items()), flush=True)
for form, values in ratios.items():
    print(f"against {form}: geometric mean {statistics.geometric_mean(values):.2f}x, worst {min(values):.2f}x")
