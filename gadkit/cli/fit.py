from pathlib import Path
from typing import Annotated

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device, Seed, Settings, Top, parse_settings
from gadkit.cli.together import Timeout, together


@with_data
def fit(
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)],
    detector: Annotated[str, typer.Option(help="A name from `gadkit plugins list`, or a .toml recipe.")] = "auto",
    settings: Settings = None,
    seed: Seed = 0,
    device: Device = "cpu",
    top: Top = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Train the saved model on all labels, after the results are taken.")
    ] = False,
    checkpoint_every: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How often a network's training is saved, to resume from.")
    ] = 2,
    timeout: Timeout = 300,
) -> None:
    """Train a detector, and write ranked scores, metrics, a report and the model."""
    from gadkit.cli.results import FILES, SPARE_MODEL, deliver

    data.protect(out / name for name in (*FILES, SPARE_MODEL))
    with together(timeout) as first, gadkit.checkpoints(out / "checkpoints", checkpoint_every):
        model = gadkit.detector(detector, seed=seed, device=device, **parse_settings(settings))
        model.require_runnable()
        tables = data.read()
        if first:
            typer.echo(tables.summary)
            # Before training, so that an unusable folder costs no time.
            out.mkdir(parents=True, exist_ok=True)
        deliver(tables.fit(model, top=top), tables, out, refit)
