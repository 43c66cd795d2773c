from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device
from gadkit.errors import InputError


@with_data
def features(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The model.gadkit that `fit` wrote with `auto`.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The Parquet file to write.", dir_okay=False)],
    device: Device = "cpu",
    use_all_labels: Annotated[
        bool, typer.Option("--use-all-labels", help="Let every row read the validation and test nodes' labels too.")
    ] = False,
) -> None:
    """Write each node's id and the named columns that the model's trees read, for a model of your own."""
    if out.suffix.lower() not in (".parquet", ".pq"):
        raise InputError(f"The features are written as Parquet, so --out must end in .parquet; got {out.name}.")
    data.protect([out], model)
    fitted = gadkit.load_detector(model, device)
    if not hasattr(fitted, "features"):
        raise InputError(f"{fitted.name} has no table of features. Fit the default detector, auto, with labels.")
    table = fitted.features(data.graph(fitted), use_all_labels=use_all_labels)
    table.write_parquet(out)
    typer.echo(f"Wrote {len(table.names):,} columns for {len(table.values):,} nodes to {out}")
