from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device
from gadkit.cli.together import Timeout, together


@with_data
def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model.gadkit that `fit` wrote.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The CSV file to write.", dir_okay=False)],
    device: Device = "cpu",
    top: Annotated[int | None, typer.Option(min=1, help="Flag the K highest scores.", metavar="K")] = None,
    use_all_labels: Annotated[
        bool, typer.Option("--use-all-labels", help="Let the model read its validation and test nodes' labels too.")
    ] = False,
    timeout: Timeout = 300,
) -> None:
    """Rank nodes with a saved model. Tables are read as they were in `fit`, without repeating the options."""
    from gadkit.io.scores import write_scores
    from gadkit.training.decision import budget_threshold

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
    threshold = fitted.threshold_ if top is None else budget_threshold(scores, top)
    write_scores(out, graph, scores, threshold)
    typer.echo(f"Flagged {int((scores > threshold).sum()):,} of {graph.num_nodes:,} nodes. Wrote {out}")
