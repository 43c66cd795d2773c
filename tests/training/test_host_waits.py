"""How often a training step makes the host wait for a GPU, and what else would keep it out of a CUDA graph."""

import sys
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager

import pytest
import torch
from host_waits import on_gpu
from torch.utils._python_dispatch import TorchDispatchMode

import gadkit
from gadkit.graph import fraud_rings
from gadkit.training import loop

FULL_BATCH = ["bwgnn", "dominant", "gad-nr", "gccad", "gcn", "ghrn", "h2-fdetector", "mlp", "residual-gnn"]
IN_BATCHES = ["bwgnn", "care-gnn", "gad-nr", "gaga", "gcn", "h2-fdetector", "mlp", "pc-gnn"]


@contextmanager
def counted_waits(counts):
    """An upload counts too, though the host does not wait for it."""
    if simulator := sys.modules.get("second_device"):
        before = simulator.ledger["sync"] + simulator.ledger["upload"]
        yield
        counts.update(simulator.ledger["sync"] + simulator.ledger["upload"] - before)
        return
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
    counts.update(f"{each.filename}:{each.lineno}" for each in caught if "synchroniz" in str(each.message))


def waits_per_step(monkeypatch, name, graph=None, **settings):
    """From the start of the third epoch to the start of the fifth, without validation in between."""

    counts, steps, counting, train_epoch = Counter(), [], ExitStack(), loop.train_epoch

    def watched(strategy, optimiser, epoch):
        if epoch == 2:
            counting.enter_context(counted_waits(counts))
            counting.callback(optimiser.register_step_post_hook(lambda *_: steps.append(1)).remove)
        if epoch == 4:
            counting.close()
        return train_epoch(strategy, optimiser, epoch)

    monkeypatch.setattr(loop, "train_epoch", watched)
    model = gadkit.detector(name, device="cuda", epochs=5, **settings)
    model = model.copy(validate_every=5) if model.supervised else model
    with counting:
        model.fit(graph or fraud_rings(600, 0.2))
    return counts.total() / len(steps), counts


@on_gpu
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in FULL_BATCH if name != "h2-fdetector"]
    + [("bwgnn", {"form": form}) for form in ("chained", "homo")]
    + [("gccad", {"self_supervised": True}), ("h2-fdetector", {"sampler": "all"})],
)
def test_a_full_batch_step_never_waits(monkeypatch, name, settings):
    assert not waits_per_step(monkeypatch, name, **settings)[1]


@on_gpu
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in ("care-gnn", "gaga", "h2-fdetector", "pc-gnn")]
    + [(name, {"layers": 2}) for name in ("care-gnn", "pc-gnn")]
    + [("bwgnn", {"sampler": "pick"}), ("gad-nr", {"nodes_per_epoch": 100})]
    + [(name, {"batch_size": 8}) for name in ("care-gnn", "pc-gnn")]
    + [(name, {"sampler": "neighbours"}) for name in IN_BATCHES],
)
def test_any_other_step_waits_or_uploads_at_most_five_times(monkeypatch, name, settings):
    per_step, counts = waits_per_step(monkeypatch, name, **settings)
    assert per_step <= 5, counts


@on_gpu
@pytest.mark.parametrize("name", ["bwgnn", "gad-nr", "pc-gnn"])
@pytest.mark.parametrize("kind", ["weighted", "shared key"])
def test_other_kinds_of_relation_add_no_waits(monkeypatch, name, kind):
    graph = fraud_rings(600, 0.2)
    index = graph.relations["refers"].edge_index
    links = gadkit.Edges(index, torch.rand(index.shape[1]) + 1) if kind == "weighted" else graph.relations["device"]
    per_step, counts = waits_per_step(monkeypatch, name, graph.with_relations({"only": links}))
    assert per_step <= (2 if name == "pc-gnn" else 0), counts


@on_gpu
@pytest.mark.skipif("second_device" not in sys.modules, reason="reads the simulated device's ledger")
def test_a_mini_batch_is_one_upload_beside_the_work_of_the_last(monkeypatch):
    per_step, counts = waits_per_step(monkeypatch, "bwgnn", sampler={"name": "neighbours", "batch_size": 50})
    assert per_step == 1 and [what for what, _ in counts] == ["beside other work"]


class Trace(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if any(isinstance(each, torch.Tensor) and each.is_cuda for each in args):
            plain = [each.shape if isinstance(each, torch.Tensor) else each for each in args]
            self.calls.append((op, [each for each in plain if not isinstance(each, list | tuple)]))
        return op(*args, **(kwargs or {}))


@on_gpu
@pytest.mark.parametrize("name", FULL_BATCH)
def test_full_batch_steps_are_the_same_calls_and_draw_nothing_on_the_host(monkeypatch, name):
    """With no wait or upload among them, that is what replaying a CUDA graph needs."""
    traces, train_epoch = [], loop.train_epoch

    def traced(*arguments):
        random_state = torch.get_rng_state()
        with Trace() as trace:
            loss = train_epoch(*arguments)
        traces.append(trace.calls)
        assert random_state.equal(torch.get_rng_state())
        return loss

    monkeypatch.setattr(loop, "train_epoch", traced)
    settings = {"sampler": "all"} if name == "h2-fdetector" else {}
    gadkit.detector(name, device="cuda", epochs=3, **settings).fit(fraud_rings(300, 0.2))
    assert traces[-1] == traces[-2] and len(traces[-1]) > 10
