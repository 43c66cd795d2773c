"""Writes a fitted model's results and prints a summary of them."""

import copy
import json
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
from gadkit.io.scores import describe_flags, write_scores
from gadkit.io.tables.summary import printable
from gadkit.progress import progress_bar
from gadkit.tables import Tables
from gadkit.training import Detector
from gadkit.training.metrics import TITLES

FILES = "scores.csv", "metrics.json", "model.gadkit", "report.html"
# Holds the model from the end of training until it is in its place among the other results.
SPARE_MODEL = "unfinished.gadkit"
_REFITTED = (
    "model.gadkit was trained again on all labels. The scores, metrics and report are from the model before that, "
    "which never saw the test labels."
)

console = Console(markup=False, emoji=False, highlight=False)


def deliver(model: Detector, tables: Tables, out: Path, refit: bool = False) -> None:
    """Among several ranks all score and refit, and the first writes. No step can lose the model that came before it."""
    graph, together = tables.graph, ranks.current()
    with _keeping(model, out / SPARE_MODEL):
        scores = model.score(graph)
        metrics, flagged = tables.evaluate(model, scores), model.flags_for(graph, scores)
        saved = copy.copy(model).refit(graph) if refit else model
        if not ranks.is_first():
            return
        if refit:
            saved.save(out / SPARE_MODEL)
        run = _describe(model) | {"world_size": 1 if together is None else together.size}
        origin = "by time" if tables.split else "from the data" if graph.splits else "stratified"
        run |= {"split": origin, "refit": refit} | ({"note": _REFITTED} if refit else {})
        scores_file, metrics_file, model_file, report_file = (out / name for name in FILES)
        # All three are written in full before any replaces an earlier run's.
        with ExitStack() as drafts:
            draft = {path: drafts.enter_context(atomic_path(path)) for path in (scores_file, metrics_file, model_file)}
            saved.save(draft[model_file])
            draft[metrics_file].write_text(json.dumps(metrics | run, indent=2) + "\n")
            write_scores(draft[scores_file], graph, scores, flagged, model.schema_.ranked(graph), model.split_)
            if report_file.is_file():
                report_file.resolve().unlink()
    _print_metrics(metrics, graph, model)
    _print_suspects(graph, scores, model)
    console.print(describe_flags(graph, flagged), soft_wrap=True)
    try:
        with ranks.alone(), progress_bar("Report", 1) as advance:
            write_report(report_file, model, graph, scores, model.split_)
            advance("")
    except BaseException:
        print(f"There is no report, but {', '.join(FILES[:-1])} are complete in {out}.", file=sys.stderr)
        raise
    console.print(f"Wrote {', '.join(FILES[:-1])} and {FILES[-1]} to {out}", soft_wrap=True)
    if refit:
        console.print(_REFITTED, soft_wrap=True)


@contextmanager
def _keeping(model: Detector, spare: Path) -> Iterator[None]:
    """Leaves the model at `spare` unless the block ends well."""
    if not ranks.is_first():
        yield
        return
    model.save(spare)
    try:
        yield
    except BaseException:
        print(f"The results are not written, but the trained model is kept as {spare}.", file=sys.stderr)
        raise
    spare.unlink(missing_ok=True)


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


def _print_metrics(metrics: dict[str, Any], graph: Graph, model: Detector) -> None:
    measured = {part: values for part, values in metrics.items() if values}
    if not measured or model.split_ is None:
        return
    anomalies = {part: int((graph.labels.cpu()[model.split_.parts[part]] == 1).sum()) for part in measured}
    table = Table("95% intervals", *(f"{part}: {count:,} anomalies" for part, count in anomalies.items()), box=None)
    for key, title in TITLES.items():
        cells = ("{:.3f} ({:.3f} to {:.3f})".format(each[key], *each[f"{key}_interval"]) for each in measured.values())
        table.add_row(title, *cells)
    console.print(table)


def _print_suspects(graph: Graph, scores: Tensor, model: Detector) -> None:
    nodes = top_suspects(graph, scores, among=model.schema_.ranked(graph))
    table = Table("Top suspects", "Score", "Label", box=None)
    for node_id, score, label in zip(graph.ids_of(nodes), scores[nodes], graph.labels[nodes], strict=True):
        table.add_row(printable([node_id]), f"{score:.4f}", ("normal", "anomaly", "unknown")[label])
    console.print(table)
