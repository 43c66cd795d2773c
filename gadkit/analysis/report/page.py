"""Gathers what the report shows and fills in its template."""

import math
import os
from typing import Any

from torch import Tensor

import gadkit
from gadkit.analysis.report import charts
from gadkit.analysis.report.baseline import baseline
from gadkit.analysis.report.drawing import draw
from gadkit.analysis.report.frequencies import energy_by_frequency
from gadkit.analysis.report.suspects import known_labels, main_reasons, top_suspects
from gadkit.errors import InputError
from gadkit.explain import Effort, Explainer
from gadkit.files import atomic_path
from gadkit.graph import Graph, Split
from gadkit.training import Detector, default_modes
from gadkit.training.metrics import Ranking, has_both_classes

# Links per step for a model of up to two hops. A deeper one shares as many among its steps.
_LINKS, _TESTS = 600, 16


@default_modes()
def write_report(
    path: str | os.PathLike[str], model: Detector, graph: Graph, scores: Tensor, split: Split | None = None
) -> None:
    """Write one offline HTML page, atomically.

    Args:
        path: the file to write.
        model, graph: a fitted detector, and a graph that it scores.
        scores: the (N,) result of `model.score(graph)`.
        split: for the metrics, which need both classes among its test or validation nodes. As in `evaluate`, nodes
            that the model trained on are refused there.
    """
    import jinja2

    if scores.shape != (graph.num_nodes,):
        raise InputError(
            f"scores must have one value per node, so length {graph.num_nodes}; got {tuple(scores.shape)}."
        )
    if split is not None:
        split.check(graph.num_nodes)
    scores = scores.cpu()
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gadkit.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["grouped"] = "{:,}".format
    quality, suspects = _quality(model, graph, scores, split), _suspects(model, graph, scores, split)
    drawn = {name for suspect in suspects for names in suspect["drawing"].links.values() for name in names}
    # Colours go by this order, and repeat where relations are many.
    relations = sorted(graph.relations, key=lambda name: name not in drawn)
    page = templates.get_template("report.html").render(
        version=gadkit.__version__,
        model=model,
        graph=graph,
        flagged=int(model.flags_for(graph, scores).sum()),
        labelled=int((graph.labels >= 0).sum()),
        known_anomalies=int((graph.labels == 1).sum()),
        quality=quality,
        ranks=None if quality else charts.scores_by_rank(scores[model.schema_.ranked(graph)], model.threshold_),
        spectrum=energy_by_frequency(graph, relations),
        suspects=suspects,
        relations=relations,
        drawn=drawn,
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _quality(model: Detector, graph: Graph, scores: Tensor, split: Split | None) -> dict[str, Any] | None:
    """The model beside the baseline, on the test nodes or, failing those, the validation nodes."""
    if split is None:
        return None
    labels = graph.labels.cpu()
    part, nodes = ("test", split.test) if has_both_classes(labels[split.test]) else ("validation", split.val)
    nodes = nodes[labels[nodes] >= 0]
    if not has_both_classes(labels[nodes]):
        return None
    scores = model.scores_to_measure(graph, split, scores)
    rankings = {"model": Ranking(scores[nodes], labels[nodes])}
    metrics = {"model": model.evaluate(graph, split, scores)["test" if part == "test" else "val"]}
    if without_graph := baseline(graph, split, nodes, model.seed):
        rankings["baseline"], metrics["baseline"] = Ranking(without_graph[0], labels[nodes]), without_graph[1]
    alerted = scores[nodes] > model.threshold_
    return {
        "part": part,
        "nodes": len(nodes),
        "anomalies": int(labels[nodes].sum()),
        "alerts": int(alerted.sum()),
        "caught": int(labels[nodes][alerted].sum()),
        "metrics": metrics,
        "precision_recall": charts.precision_recall(rankings, model.threshold_),
        "alert_budget": charts.alert_budget(rankings, model.threshold_),
    }


def _suspects(model: Detector, graph: Graph, scores: Tensor, split: Split | None) -> list[dict[str, Any]]:
    steps = model.hops if 2 < model.hops < math.inf else 2
    explainer = Explainer(model, graph, scores, Effort(int(2 * _LINKS / steps), _TESTS))
    known, flagged, suspects = known_labels(graph, split), model.flags_for(graph, scores), []
    for row in top_suspects(graph, scores, among=model.schema_.ranked(graph)).tolist():
        explanation = explainer.explain(row)
        suspects.append(
            {
                "explanation": explanation,
                "reasons": main_reasons(explanation),
                "drawing": draw(graph, row, explanation, known, flagged),
                "label": int(graph.labels[row]),
            }
        )
    return suspects
