from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data


@with_data
def prepare(
    data: Data,
    out: Annotated[Path, typer.Option(help="The store's folder: new, empty, or an earlier store.")],
    memory: Annotated[str, typer.Option(metavar="SIZE", help="The most that DuckDB may hold of the tables.")] = "2GB",
    like: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Read the tables as this model's were, to score them with it.")
    ] = None,
) -> None:
    """Turn tables or a graph file into a store, which every command takes as DATA and reads only in parts."""
    model = None if like is None else gadkit.load_detector(like)
    typer.echo(data.prepare(out, memory, model).summary)
    typer.echo(f"Wrote the store {out}: {sum(file.stat().st_size for file in out.iterdir()) / 1e6:,.1f} MB")
