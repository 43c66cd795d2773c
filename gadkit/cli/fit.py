from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device, Seed, Settings, parse_settings


@with_data
def fit(
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)],
    detector: Annotated[str, typer.Option(help="See `gadkit plugins list`.")] = "bwgnn",
    settings: Settings = None,
    seed: Seed = 0,
    device: Device = "cpu",
    top: Annotated[int | None, typer.Option(min=1, help="Flag the K highest scores.", metavar="K")] = None,
) -> None:
    """Train a detector, and write ranked scores, metrics and the model."""
    from gadkit.cli.results import fit_and_deliver

    model = gadkit.detector(detector, seed=seed, device=device, **parse_settings(settings))
    fit_and_deliver(model, data.graph(), out, top)
