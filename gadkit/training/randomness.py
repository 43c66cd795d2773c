"""Torch's random state, on the CPU and on a detector's GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def generators(device: torch.device) -> list[torch.Generator]:
    gpus = [torch.cuda.default_generators[device.index]] if device.type == "cuda" else []
    return [torch.default_generator, *gpus]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seeds torch, and gives the caller's random state back afterwards."""
    with torch.random.fork_rng([device.index] if device.type == "cuda" else []):
        for generator in generators(device):
            generator.manual_seed(seed)
        yield
