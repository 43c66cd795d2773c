"""Checkpoints of the training loop. Each is named by all that decides its run, so only the same run goes on from it."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torch import Tensor

from gadkit import ranks
from gadkit.errors import InputError
from gadkit.files import atomic_path, clear_drafts
from gadkit.training.model_file import decode, encode

EVERY_SECONDS = 2.0
_SUFFIX = ".checkpoint"


@dataclass
class _Keeping:
    folder: Path
    every: float
    used: set[Path] = field(default_factory=set)


_keeping: ContextVar[_Keeping | None] = ContextVar("checkpoints", default=None)


@contextmanager
def checkpoints(folder: str | os.PathLike[str], every: float = EVERY_SECONDS) -> Iterator[None]:
    """Within it, networks save their training at the first end of an epoch after `every` seconds, and resume from that.

    If the block ends without an error, its checkpoints are deleted.

    Args:
        folder: where they are kept. A checkpoint counts only for the same data, settings and code.
        every: the least time between two, in seconds.
    """
    keeping = _Keeping(Path(folder), every)
    token = _keeping.set(keeping)
    try:
        yield
    finally:
        _keeping.reset(token)
    for path in keeping.used:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        if clear_drafts(keeping.folder) or keeping.used:
            keeping.folder.rmdir()


class Checkpoint:
    """One run's. Among several ranks, only the first touches the file."""

    def __init__(self, identity: Callable[[], str]) -> None:
        self._keeping, self._identity, self._saved_at = _keeping.get(), identity, time.monotonic()

    def read(self) -> dict[str, Tensor] | None:
        if self._keeping is None:
            return None
        # Naming the file takes a pass over the data, which a short run is spared.
        found = ranks.is_first() and any(self._keeping.folder.glob(f"*{_SUFFIX}")) and self._path.exists()
        content = self._path.read_bytes() if found else b""
        if (together := ranks.current()) is not None:
            content = together.bytes_from_first(content)
        try:
            tensors = decode(content)[1] if content or found else None
        except ValueError as error:
            raise InputError(
                f"A checkpoint in {self._keeping.folder} is damaged. Delete it to start afresh."
            ) from error
        if found and tensors:
            print(f"Resuming after epoch {int(tensors['done'])} from {self._path}", file=sys.stderr)
        return tensors

    def write(self, tensors: Callable[[], dict[str, Tensor]], final: bool = False) -> None:
        """If one is due. The final one follows any earlier one, so that a fault in scoring costs no training."""
        if self._keeping is None or not ranks.is_first():
            return
        if time.monotonic() - self._saved_at >= self._keeping.every or (final and "_path" in vars(self)):
            with atomic_path(self._path) as draft:
                draft.write_bytes(encode({}, tensors()))
            self._saved_at = time.monotonic()

    @cached_property
    def _path(self) -> Path:
        assert self._keeping is not None
        path = self._keeping.folder / (hashlib.sha256(self._identity().encode()).hexdigest()[:24] + _SUFFIX)
        self._keeping.used.add(path)
        return path
