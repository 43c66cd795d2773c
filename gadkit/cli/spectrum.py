from pathlib import Path
from typing import Annotated

import typer

from gadkit.cli.data import Data, with_data
from gadkit.cli.options import Device


@with_data
def spectrum(
    data: Data,
    out: Annotated[
        Path | None, typer.Option(help="A folder for spectrum.png, spectrum.csv and spectrum.json.", file_okay=False)
    ] = None,
    laplacian: Annotated[str, typer.Option(help="normalised or combinatorial.")] = "normalised",
    feature: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this feature; may repeat.")] = None,
    method: Annotated[str, typer.Option(help="exact, polynomial, or auto to choose by size.")] = "auto",
    order: Annotated[int, typer.Option(help="The polynomial's order. Higher is sharper and slower.")] = 128,
    bins: Annotated[int, typer.Option(help="Bins of the energy distribution.")] = 21,
    draws: Annotated[int, typer.Option(min=0, help="Random draws of the drop experiment; 0 leaves it out.")] = 5,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Decides the random draws.")] = 0,
    device: Device = "cpu",
) -> None:
    """Show at which frequencies of the graph the features' energy lies, and whether anomalies raise them."""
    from gadkit import analysis
    from gadkit.cli.spectrum_results import print_spectrum, write_spectrum
    from gadkit.ops.backend import usable_device

    if out is not None:
        data.protect(out / f"spectrum.{suffix}" for suffix in ("png", "csv", "json"))
    graph = data.graph().to(usable_device(device))
    result = analysis.spectrum(
        graph, laplacian=laplacian, features=feature, bins=bins, method=method, order=order, progress=True
    )
    drop = None
    if draws and 0 < int((graph.labels == 1).sum()) < graph.num_nodes:
        drop = analysis.drop_experiment(
            graph, laplacian=laplacian, features=feature, draws=draws, seed=seed, progress=True
        )
    print_spectrum(graph, result, drop)
    if out is not None:
        write_spectrum(out, result, drop)
