from pathlib import Path
from typing import Annotated

import typer

import gadkit


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)] = Path("gadkit-demo"),
) -> None:
    """Find the fraud rings in a made-up payment graph. Needs no network."""
    from gadkit.cli.results import fit_and_deliver
    from gadkit.graph import fraud_rings

    fit_and_deliver(gadkit.detector(), fraud_rings(), out)
