"""Progress bars. They go to stderr, and only where a person is watching. Under torchrun, rank 0 shows them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def progress_bar(description: str, total: int, enabled: bool = True) -> Iterator[Callable[[str], None]]:
    """Yields a function that counts one step and shows a status beside the bar."""
    console = Console(stderr=True)
    if not (enabled and os.environ.get("RANK", "0") == "0" and (console.is_terminal or console.is_jupyter)):
        yield lambda status: None
        return
    name, status_column = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[status]}"))
    columns = name, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), status_column
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task(description, total=total, status="")
        yield lambda status: progress.update(task, advance=1, status=status)
