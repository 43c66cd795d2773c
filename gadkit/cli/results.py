"""Fits a model, writes its results and prints a summary of them."""

import json
import platform
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor

import gadkit
from gadkit.files import atomic_path
from gadkit.graph import Graph
from gadkit.io.scores import write_scores
from gadkit.training import Detector

_METRIC_TITLES = {"auroc": "AUROC", "auprc": "AUPRC", "recall_at_k": "Recall at K", "macro_f1": "Macro-F1"}
_SUSPECTS_SHOWN = 10

console = Console(markup=False, emoji=False, highlight=False)


def fit_and_deliver(model: Detector, graph: Graph, out: Path, top: int | None = None) -> None:
    console.print(repr(graph), soft_wrap=True)
    # Before training, so that an unusable folder costs no time.
    out.mkdir(parents=True, exist_ok=True)
    scores = model.fit(graph, top=top).score(graph)
    metrics = model.evaluate(graph, scores=scores)
    run = {
        "detector": model.name,
        "preset": model.preset,
        "seed": model.seed,
        "settings": model.all_settings(),
        "rounds": model.rounds_,
        "threshold": model.threshold_,
        "device": str(model.device),
        "versions": {"gadkit": gadkit.__version__, "torch": torch.__version__, "python": platform.python_version()},
    }
    # All are written in full before any replaces an earlier run's.
    with (
        atomic_path(out / "scores.csv") as scores_file,
        atomic_path(out / "metrics.json") as metrics_file,
        atomic_path(out / "model.gadkit") as model_file,
    ):
        write_scores(scores_file, graph, scores, model.threshold_, model.split_)
        metrics_file.write_text(json.dumps(metrics | run, indent=2) + "\n")
        model.save(model_file)
    _print_metrics(metrics)
    _print_suspects(model, graph, scores)
    console.print(f"Wrote scores.csv, metrics.json and model.gadkit to {out}", soft_wrap=True)


def _print_metrics(metrics: dict[str, Any]) -> None:
    table = Table("", *_METRIC_TITLES.values(), box=None)
    for name, values in metrics.items():
        if values:
            table.add_row(name, *(f"{values[metric]:.3f}" for metric in _METRIC_TITLES))
    if table.row_count:
        console.print(table)


def _print_suspects(model: Detector, graph: Graph, scores: Tensor) -> None:
    known = torch.zeros(graph.num_nodes, dtype=torch.bool)
    if model.split_ is not None:
        known[torch.cat([model.split_.train, model.split_.val])] = True
    candidates = (~(known & (graph.labels == 1))).nonzero()[:, 0]
    nodes = candidates[scores[candidates].argsort(descending=True, stable=True)[:_SUSPECTS_SHOWN]]
    table = Table("Top suspects", "Score", "Label", box=None)
    for node_id, score, label in zip(graph.ids_of(nodes), scores[nodes], graph.labels[nodes], strict=True):
        table.add_row(node_id, f"{score:.4f}", ("normal", "anomaly", "unknown")[label])
    console.print(table)
