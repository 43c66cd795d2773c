from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device
from gadkit.errors import InputError


@with_data
def score(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model.gadkit that `fit` wrote.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The CSV file to write.", dir_okay=False)],
    device: Device = "cpu",
) -> None:
    """Rank the nodes of a graph with a saved model."""
    from gadkit.io.scores import write_scores

    if out.resolve() in (model.resolve(), Path(data.path).resolve()):
        raise InputError(f"--out would overwrite the input {out}.")
    fitted, graph = gadkit.load_detector(model, device), data.graph()
    scores = fitted.score(graph)
    write_scores(out, graph, scores, fitted.threshold_)
    typer.echo(f"Flagged {int((scores > fitted.threshold_).sum()):,} of {graph.num_nodes:,} nodes. Wrote {out}")
