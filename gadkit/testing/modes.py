"""The global modes that a caller may have set in torch."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch


@contextmanager
def _setting(read: Callable[[], Any], write: Callable[[Any], None], value: Any) -> Iterator[None]:
    before = read()
    write(value)
    try:
        yield
    finally:
        write(before)


def callers_modes(device: torch.device) -> dict[str, Callable[[], AbstractContextManager[Any]]]:
    precision = torch.get_float32_matmul_precision, torch.set_float32_matmul_precision
    deterministic = torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms
    return {
        "autocast": lambda: torch.autocast(device.type, torch.bfloat16),
        "no_grad": torch.no_grad,
        "inference_mode": torch.inference_mode,
        "a default dtype of float64": lambda: _setting(torch.get_default_dtype, torch.set_default_dtype, torch.float64),
        "another default device": lambda: torch.device("meta"),
        "a lower matmul precision": lambda: _setting(*precision, "medium"),
        "deterministic algorithms": lambda: _setting(*deterministic, True),
    }


def current_modes(device: torch.device) -> tuple[Any, ...]:
    return (
        torch.is_autocast_enabled(device.type),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.get_default_dtype(),
        torch.empty(0).device,
        torch.get_float32_matmul_precision(),
        torch.are_deterministic_algorithms_enabled(),
    )
