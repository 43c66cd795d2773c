import json
import math
from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device


@with_data
def explain(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model.gadkit that `fit` wrote.")],
    data: Data,
    node: Annotated[list[str], typer.Option(metavar="ID", help="The node to explain. Repeat it for several.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, with every measured cause.")] = False,
    device: Device = "cpu",
) -> None:
    """Show the features, relations and neighbours that drove a node's score."""
    from gadkit.explain import Explainer
    from gadkit.io.scores import row_of_written

    fitted = gadkit.load_detector(model, device)
    graph = data.graph(fitted)
    rows = [row_of_written(graph, node_id) for node_id in node]
    # A model that reads the whole graph would otherwise do so for each node.
    scores = fitted.score(graph) if len(rows) > 1 and math.isinf(fitted.hops) else None
    explainer = Explainer(fitted, graph, scores)
    explanations = [explainer.explain(row) for row in rows]
    if as_json:
        typer.echo(json.dumps([explanation.to_json() for explanation in explanations], indent=2))
    else:
        typer.echo("\n\n\n".join(map(str, explanations)))
