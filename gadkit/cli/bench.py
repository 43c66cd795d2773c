import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import gadkit
from gadkit.errors import InputError, unknown_name

_QUICK_SHARE = 0.04
_QUICK_WIDTH = 32


@contextmanager
def _interrupted_by_sigterm() -> Iterator[None]:
    """A time limit then keeps the finished cells, as Ctrl-C does."""

    def interrupt(*_: object) -> None:
        # `timeout` sends the signal twice, and the second must not stop the writing.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@_interrupted_by_sigterm()
def bench(
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="A graph file, store or data set; else the standard grid."),
    ] = None,
    op: Annotated[list[str] | None, typer.Option(help="An op to time, such as laplacian-step; all by default.")] = None,
    width: Annotated[list[int] | None, typer.Option(min=1, max=4096, help="A width; each op's own by default.")] = None,
    peer: Annotated[list[str] | None, typer.Option(help="A peer to time, such as torch; all by default.")] = None,
    dtype: Literal["float32", "bfloat16"] = "float32",
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N; a GPU by default, if there is one.")] = None,
    backward: Annotated[bool, typer.Option(help="Also time forward and backward together.")] = True,
    quick: Annotated[bool, typer.Option("--quick", help="Small graphs at one width, within a minute.")] = False,
    out: Annotated[Path, typer.Option(help="The folder for the results.", file_okay=False)] = Path("gadkit-bench"),
) -> None:
    """Time each op beside torch, cuSPARSE, torch-scatter and PyG, after checking that they agree."""
    import torch
    from rich.console import Console

    from gadkit.bench import CASES, peers, run, standard_grid
    from gadkit.bench.grid import edges_of
    from gadkit.ops.backend import usable_device

    for name in set(op or ()) - CASES.keys():
        raise unknown_name("op", name, CASES)
    wanted, where = peers.among(peer or ()), usable_device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if where.type not in ("cpu", "cuda"):
        raise InputError(f"The kernels run on cpu and cuda, so there is nothing to time on {where}.")
    if dtype == "bfloat16" and where.type == "cpu":
        raise InputError("Torch's fast sparse product has no bfloat16 on a CPU, so there is no peer to time there.")
    graphs = standard_grid(where, _QUICK_SHARE if quick else 1)
    if data is not None:
        graphs = {name: partial(edges_of, relation) for name, relation in gadkit.load(data).relations.items()}
    out.mkdir(parents=True, exist_ok=True)
    results = run(
        [CASES[name] for name in op or CASES if op or data is None or CASES[name].own_graph is None],
        graphs,
        where,
        width or ([_QUICK_WIDTH] if quick else []),
        getattr(torch, dtype),
        backward,
        seconds_per_form=0.02 if quick else 0.5,
        wanted=wanted,
    )
    if not results.ratios():
        if not results.complete:
            raise KeyboardInterrupt
        raise InputError("None of the chosen peers has a form of the chosen ops on this device.")
    results.write(out)
    console = Console(width=220, highlight=False, markup=False)
    built = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in results.build_seconds.items())
    console.print(results.detail_table(), "", results.summary_table(), "", sep="\n")
    console.print(f"{', '.join(results.machine.values())}. A copy moves {results.bandwidth / 1e9:.1f} GB/s.")
    console.print(f"Building the relations: {built or 'none'}. Wrote bench.json and bench.png to {out}")
    if data is not None:
        console.print("Relations were timed as explicit, undirected and unweighted edges, which every peer takes.")
    if not results.complete:
        console.print("Interrupted: these are only the cells that were finished.")
        raise KeyboardInterrupt
