"""Writes a fitted model's results and prints a summary of them."""

import copy
import json
import platform
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.table import Table
from torch import Tensor

import gadkit
from gadkit import ranks
from gadkit.analysis.report import top_suspects, write_report
from gadkit.files import atomic_path
from gadkit.graph import Graph
from gadkit.io.scores import write_scores
from gadkit.io.tables import Tables
from gadkit.io.tables.summary import printable
from gadkit.progress import progress_bar
from gadkit.training import Detector
from gadkit.training.metrics import TITLES

FILES = "scores.csv", "metrics.json", "model.gadkit", "report.html"
_REFITTED = (
    "model.gadkit was trained again on all labels. The scores, metrics and report are from the model before that, "
    "which never saw the test labels."
)

console = Console(markup=False, emoji=False, highlight=False)


def deliver(model: Detector, tables: Tables, out: Path, refit: bool = False) -> None:
    """Among several ranks all score and refit, and then the first writes."""
    graph, split, together = tables.graph, model.split_, ranks.current()
    scores = model.score(graph)
    metrics = tables.evaluate(model, scores)
    saved = copy.copy(model).refit(graph) if refit else model
    if not ranks.is_first():
        return
    # All are written in full before any replaces an earlier run's.
    with ranks.alone(), ExitStack() as drafts, progress_bar("Results", 2) as advance:
        scores_file, metrics_file, model_file, report_file = (
            drafts.enter_context(atomic_path(out / name)) for name in FILES
        )
        advance("writing")
        run = _describe(model) | {"world_size": 1 if together is None else together.size}
        run |= {"split": "by time" if tables.split else "stratified", "refit": refit}
        metrics_file.write_text(json.dumps(metrics | run | ({"note": _REFITTED} if refit else {}), indent=2) + "\n")
        write_scores(scores_file, graph, scores, model.threshold_, split)
        saved.save(model_file)
        advance("explaining the top suspects")
        write_report(report_file, model, graph, scores, split)
    _print_metrics(metrics)
    _print_suspects(graph, scores)
    console.print(f"Wrote {', '.join(FILES[:-1])} and {FILES[-1]} to {out}", soft_wrap=True)
    if refit:
        console.print(_REFITTED, soft_wrap=True)


def _describe(model: Detector) -> dict[str, Any]:
    return {
        "detector": model.name,
        "preset": model.preset,
        "seed": model.seed,
        "settings": model.all_settings(),
        "rounds": model.rounds_,
        "threshold": model.threshold_,
        "device": str(model.device),
        "versions": {"gadkit": gadkit.__version__, "torch": torch.__version__, "python": platform.python_version()},
    }


def _print_metrics(metrics: dict[str, Any]) -> None:
    table = Table("", *TITLES.values(), box=None)
    for name, values in metrics.items():
        if values:
            table.add_row(name, *(f"{values[metric]:.3f}" for metric in TITLES))
    if table.row_count:
        console.print(table)


def _print_suspects(graph: Graph, scores: Tensor) -> None:
    nodes = top_suspects(graph, scores)
    table = Table("Top suspects", "Score", "Label", box=None)
    for node_id, score, label in zip(graph.ids_of(nodes), scores[nodes], graph.labels[nodes], strict=True):
        table.add_row(printable([node_id]), f"{score:.4f}", ("normal", "anomaly", "unknown")[label])
    console.print(table)
