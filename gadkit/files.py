"""Atomic writes: a reader sees the old file or the whole new one."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A draft lies in a hidden folder of its own, beside a file that its writer keeps locked for as long as it lives.
_DRAFT_SUFFIX, _LOCK = ".gadkit-draft", ".lock"


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block ends without an error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Cannot write {path}: it exists and is not a regular file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft_folder(target) as folder:
        draft = folder / target.name
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def clear_drafts(folder: Path) -> int:
    """Delete the drafts that killed processes left in a folder, and return their number."""
    cleared = 0
    for draft in folder.glob(f".*{_DRAFT_SUFFIX}"):
        # One that is locked, is another user's or has just gone is left alone.
        with suppress(OSError), (draft / _LOCK).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(draft)
            cleared += 1
    return cleared


@contextmanager
def draft_folder(target: Path) -> Iterator[Path]:
    """Yield a hidden folder beside `target`. It is deleted after the block or, after a kill, by the next call."""
    clear_drafts(target.parent)
    while True:
        folder = Path(tempfile.mkdtemp(_DRAFT_SUFFIX, f".{target.name[:40]}.", target.parent))
        # Until it is locked, another process may take it for a leftover and delete it.
        try:
            lock = (folder / _LOCK).open("a")
        except FileNotFoundError:
            continue
        try:
            with lock:
                # Where the file system has no locks, nobody can clear drafts either.
                with suppress(OSError):
                    fcntl.flock(lock, fcntl.LOCK_EX)
                if os.fstat(lock.fileno()).st_nlink:
                    yield folder
                    return
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def locked(folder: Path, busy: str) -> Iterator[None]:
    """Keeps other processes out for the block. The system frees the lock if this one is killed."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise BlockingIOError(busy) from error
        yield
    finally:
        os.close(descriptor)
