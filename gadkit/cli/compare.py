from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gadkit
from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device, parse_settings
from gadkit.errors import unknown_name

if TYPE_CHECKING:
    from gadkit.analysis.comparison import Run

_PROTOCOLS = (
    "default (the data's own splits, or else stratified), stratified (40/20/40), papers-40, papers-1, gaga, care-gnn, "
    "gadbench, gadbench-semi, or file (its own splits only)."
)


@with_data
def compare(
    data: Data,
    detectors: Annotated[str, typer.Option(metavar="A,B", help="Detectors or .toml recipe files, or `all`.")],
    seeds: Annotated[int, typer.Option(min=1, help="Runs per detector.")] = 3,
    protocol: Annotated[str, typer.Option(help=_PROTOCOLS)] = "default",
    out: Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)] = Path("gadkit-compare"),
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="[DETECTOR:]KEY=VALUE", help="A setting for all detectors, or for one."),
    ] = None,
    device: Device = "cpu",
) -> None:
    """Compare detectors on the same splits. Run it again to resume."""
    from rich.console import Console

    from gadkit.analysis import comparison
    from gadkit.hooks import registry

    names = registry().names("detector") if detectors == "all" else detectors.replace(",", " ").split()
    data.protect(out / name for name in ("summary.csv", "runs.csv", "comparison.png"))
    chosen = _settings_by_detector(names, parse_settings(settings))
    models = {name: gadkit.detector(name, device=device, **chosen[name]) for name in names}
    graph = data.graph()
    if graph.splits and protocol == "default":
        typer.echo("Using the data's own splits. --protocol stratified draws new ones.", err=True)
    result = comparison.compare(graph, models, seeds, protocol, out, _announce)
    Console(width=120).print(result)
    typer.echo(f"Wrote summary.csv, runs.csv and comparison.png to {out}")
    if result.failures:
        typer.echo(f"{len(result.failures)} runs failed. Run the command again to retry only those.", err=True)
        raise typer.Exit(1)


def _settings_by_detector(names: list[str], settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
    chosen = {name: {key: value for key, value in settings.items() if ":" not in key} for name in names}
    for key, value in settings.items():
        name, colon, setting = key.rpartition(":")
        if colon and name not in names:
            raise unknown_name("detector in --set", name, names)
        if colon:
            chosen[name][setting] = value
    return chosen


def _announce(run: "Run", resumed: bool) -> None:
    outcome = f"failed: {run.error}" if run.error else f"{run.describe('auroc')}, {run.describe('auprc')}"
    typer.echo(f"{run.detector}, seed {run.seed}: {outcome}{' (finished earlier)' if resumed else ''}", err=True)
