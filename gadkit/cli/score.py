from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device, Top
from gadkit.cli.together import Timeout, together


@with_data
def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model.gadkit that `fit` wrote.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The CSV file to write.", dir_okay=False)],
    device: Device = "cpu",
    top: Top = None,
    use_all_labels: Annotated[
        bool, typer.Option("--use-all-labels", help="Score the model's validation and test nodes with all labels too.")
    ] = False,
    timeout: Timeout = 300,
) -> None:
    """Rank nodes with a saved model. Tables are read as they were in `fit`, without repeating the options."""
    from gadkit.io.scores import describe_flags, write_scores

    data.protect([out], model)
    with together(timeout) as first:
        fitted = gadkit.load_detector(model, device)
        fitted.require_runnable()
        graph = data.graph(fitted, facts=first)
        if first and fitted.reads_labels and graph.y is None:
            typer.echo("Note: this model also reads the known labels of neighbours, and none were given.", err=True)
        scores = fitted.score(graph, use_all_labels=use_all_labels)
    if not first:
        return
    if top is not None:
        fitted.threshold_ = fitted.top_threshold(graph, scores, top)
    flagged = fitted.flags_for(graph, scores)
    write_scores(out, graph, scores, flagged, fitted.schema_.ranked(graph))
    typer.echo(f"{describe_flags(graph, flagged)} Wrote {out}")
