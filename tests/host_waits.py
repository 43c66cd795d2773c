"""Fails a test in which the host waits for a GPU, be it a real or a simulated one."""

import sys
from contextlib import contextmanager

import pytest
import torch


def on_gpu(test):
    return pytest.mark.gpu(pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")(test))


@contextmanager
def no_waits():
    if simulator := sys.modules.get("second_device"):
        before = simulator.ledger["sync"].copy()
        yield
        assert not simulator.ledger["sync"] - before
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
