"""The time and peak memory of a block of work."""

import ctypes
import math
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

_RESET_PEAK = Path("/proc/self/clear_refs")


@dataclass
class Cost:
    seconds: float = math.nan
    # Above the level at the start: the GPU's memory there, else the process's. NaN on a CPU outside Linux.
    peak_bytes: float = math.nan


@contextmanager
def measure(device: torch.device) -> Iterator[Cost]:
    """The yielded cost is filled in when the block ends."""
    cost, level, start = Cost(), _reset_peak(device), time.perf_counter()
    yield cost
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    cost.seconds = time.perf_counter() - start
    if not math.isnan(level):
        cost.peak_bytes = _peak(device) - level


def trim_heap() -> None:
    """glibc keeps what was freed in the middle of its heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _reset_peak(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        return _peak(device)
    # Or memory that earlier work freed would be reused without showing.
    trim_heap()
    try:
        _RESET_PEAK.write_text("5")
    except OSError:
        return math.nan
    return _peak(device)


def _peak(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
