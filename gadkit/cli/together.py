"""A command as one of the processes that torchrun started."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import gadkit
from gadkit.errors import AFTER_LOST_RANK, InputError

Timeout = Annotated[
    float, typer.Option(min=1, max=1e6, metavar="SECONDS", help="Under torchrun, how long a rank waits for another.")
]
TOGETHER = ("fit", "score")


def several_ranks() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def require_alone(command: str | None) -> None:
    if several_ranks() and command not in (*TOGETHER, "info"):
        raise InputError(f"Only {' and '.join(TOGETHER)} run under torchrun. Run `gadkit {command}` on its own.")


@contextmanager
def together(timeout: float) -> Iterator[bool]:
    """Yields whether this is the process that prints and writes."""
    if several_ranks():
        signal.signal(signal.SIGTERM, _stop)
    with gadkit.distributed(timeout) as rank:
        yield rank == 0


def _stop(*_: object) -> None:
    # When one rank fails, torchrun ends the others with this signal.
    sys.exit(f"Error: Rank {os.environ['RANK']} was told to stop, as it is when another rank fails. {AFTER_LOST_RANK}")
