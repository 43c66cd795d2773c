"""Keeps results independent of the modes that the caller has set in torch, and lets a forked process go on."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import backends


class _Flag(NamedTuple):
    """A setting that all threads of the process share."""

    get: Callable[[], Any]
    set: Callable[[Any], Any]
    default: Any


def _precision_flags() -> Iterator[_Flag]:
    """Torch has these since 2.9. One that is unset reports its parent's value, so parents come first."""
    owners = [backends, backends.cudnn, backends.cuda.matmul]
    for owner in owners + [getattr(backends.mkldnn, name, None) for name in ("matmul", "conv", "rnn")]:
        if hasattr(owner, "fp32_precision"):
            yield _attribute(owner, "fp32_precision", "none")


def _attribute(owner: Any, name: str, default: Any) -> _Flag:
    return _Flag(partial(getattr, owner, name), partial(setattr, owner, name), default)


_FLAGS = (
    _Flag(torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    _Flag(torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode, 0),
    _Flag(
        torch.is_anomaly_enabled, lambda on: torch.set_anomaly_enabled(on, torch.is_anomaly_check_nan_enabled()), False
    ),
    *_precision_flags(),
    _Flag(torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"),
    _attribute(backends.mkldnn, "enabled", True),
    _Flag(backends.mha.get_fastpath_enabled, backends.mha.set_fastpath_enabled, True),
    _Flag(backends.cuda.flash_sdp_enabled, backends.cuda.enable_flash_sdp, True),
    _Flag(backends.cuda.mem_efficient_sdp_enabled, backends.cuda.enable_mem_efficient_sdp, True),
    _Flag(backends.cuda.math_sdp_enabled, backends.cuda.enable_math_sdp, True),
)


class _SharedFlags:
    """The first thread to enter sets the defaults, and the last to leave puts the caller's values back."""

    def __init__(self) -> None:
        self.lock, self.threads, self.undo = threading.Lock(), list[int](), ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.threads and any(flag.get() != flag.default for flag in _FLAGS):
                for flag in _FLAGS:
                    self.undo.callback(flag.set, flag.get())
                    flag.set(flag.default)
            self.threads.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.threads.remove(threading.get_ident())
            if not self.threads:
                self.undo.close()


_shared_flags = _SharedFlags()


@contextmanager
def default_modes() -> Iterator[None]:
    """Within it, torch and NumPy work as in a fresh process. The caller's modes come back afterwards.

    That means no autocast or inference mode, gradients on, float32 on the CPU for new tensors, full-precision matrix
    products, and the usual kernels. `@default_modes()` does the same for a function.
    """
    with _shared_flags, np.errstate(all="warn", under="ignore"), ExitStack() as modes:
        # This also turns gradients on.
        modes.enter_context(torch.inference_mode(False))
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            modes.enter_context(torch.autocast(kind, enabled=False))
        if not torch.empty(0).is_cpu:
            modes.enter_context(torch.device("cpu"))
        # Torch has no getter for this mode.
        if sys.float_info.min / 2 == 0:
            _flush_denormals(False)
            modes.callback(_flush_denormals, True)
        yield


# Ends the calling thread's OpenMP workers; the next parallel region starts new ones. Old runtimes lack it.
_pause_openmp = getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)
_OMP_PAUSE_SOFT = 1


def _end_workers() -> None:
    if _pause_openmp:
        _pause_openmp(_OMP_PAUSE_SOFT)


def _flush_denormals(on: bool) -> None:
    torch.set_flush_denormal(on)
    # A worker keeps the mode under which it was started.
    _end_workers()


def _start_child() -> None:
    """Only the thread that forked lives on, so what the others held is freed."""
    _shared_flags.lock = threading.Lock()
    _shared_flags.threads = [each for each in _shared_flags.threads if each == threading.get_ident()]
    if not _pause_openmp:
        torch.set_num_threads(1)


# A forked child would wait for its parent's OpenMP workers for ever.
os.register_at_fork(before=_end_workers, after_in_child=_start_child)
