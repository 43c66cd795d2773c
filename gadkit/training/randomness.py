"""Torch's random state, on the CPU and on a detector's GPU."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Threads share torch's generators, so they take turns. A forked child must not wait for a thread that it lacks.
_turn = threading.RLock()
os.register_at_fork(after_in_child=lambda: globals().update(_turn=threading.RLock()))


def generators(device: torch.device) -> list[torch.Generator]:
    gpus = [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
    return [torch.default_generator, *gpus]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch, and gives the caller's random state back afterwards."""
    with _turn, torch.random.fork_rng([device.index] if device.type == "cuda" else []):
        for generator in generators(device):
            generator.manual_seed(seed)
        yield
