"""Chooses where a kernel runs, and hands it pointers, sizes and a stream."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from gadkit import ranks
from gadkit.errors import BackendError, InputError
from gadkit.ops.extension import extension
from gadkit.ops.memory import empty

# In the order of Type in csrc/call.h.
_TYPE_CODES = {torch.float32: 0, torch.bfloat16: 1, torch.int32: 2, torch.int64: 3, torch.uint8: 4, torch.uint16: 5}


@cache
def cpu_backends() -> tuple[str, ...]:
    """What can run on CPU tensors here, fastest first. The last runs the CUDA bodies thread by thread."""
    return (*extension.instruction_sets(), "cuda_on_host")


def cpu_backend() -> str:
    name = os.environ.get("GADKIT_CPU_BACKEND") or cpu_backends()[0]
    if name not in cpu_backends():
        raise BackendError(f"GADKIT_CPU_BACKEND={name} cannot run here; choose from {', '.join(cpu_backends())}.")
    return name


def runs_cpu_kernels(x: Tensor) -> bool:
    """Whether x takes the paths that are made for a CPU, and not those of a GPU."""
    return x.is_cpu and cpu_backend() != "cuda_on_host"


@cache
def cuda_problem(index: int) -> str | None:
    """Why the kernels cannot run on that GPU, with the remedy; None if they can. It opens a context there."""
    problems = []
    if torch.version.cuda is None:
        problems.append("this torch is a CPU-only build. Install a CUDA build of torch, or use the CPU.")
    elif index >= (count := torch.cuda.device_count()):
        problems.append(f"torch sees {count} GPUs. Check the driver and CUDA_VISIBLE_DEVICES, or use the CPU.")
    if not extension.cuda_version:
        problems.append(f"gadkit was built without CUDA: {extension.why_no_cuda}")
    if problems:
        return " Also, ".join(problems)
    with torch.cuda.device(index):
        problem = extension.cuda_problem(index)
    return problem and (
        f"{problem}. gadkit was built with CUDA {extension.cuda_version} for {extension.cuda_architectures}. "
        "Update the driver, or reinstall gadkit with an nvcc on PATH that suits it and CUDAARCHS set for this card."
    )


def usable_device(name: torch.device | str) -> torch.device:
    """The device, once it is known to work. A plain `cuda` is this process's own GPU."""
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise InputError(f"Unknown device {name!r}; expected cpu, cuda or cuda:N.") from error
    if device.type == "cuda":
        index = ranks.select_gpu() if device.index is None else device.index
        if problem := cuda_problem(index):
            raise BackendError(f"Cannot run on {device}: {problem}")
        return torch.device("cuda", index)
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise BackendError(f"Cannot run on {device}: this torch does not support it. Use cpu or cuda.") from error


def describe() -> dict[str, str]:
    built_for = f"{extension.cuda_architectures} (CUDA {extension.cuda_version})".replace(";", ", ")
    try:
        gpu = torch.cuda.get_device_name(usable_device("cuda"))
    except BackendError as error:
        gpu = str(error)
    return {
        "CPU back end": cpu_backend(),
        "Vector instruction sets": ", ".join(extension.instruction_sets()),
        "Threads": str(torch.get_num_threads()) if extension.openmp else "1 (built without OpenMP)",
        "CUDA architectures": built_for if extension.cuda_version else "none (CPU-only build)",
        "CUDA back end": gpu,
    }


class Bound:
    """A kernel's arguments as the extension takes them. Those that serve many launches are converted once.

    Tensors are `packed`, except where the kernel asks for their strides. None stands for an absent one.
    """

    def __init__(self, device: torch.device, **arguments: Tensor | Sequence[Tensor] | float | None) -> None:
        self.device, self.arguments = device, arguments
        self.values: dict[str, object] = {}
        for name, value in arguments.items():
            if isinstance(value, Tensor):
                self.values[name] = self._view(value)
            elif value is not None:
                self.values[name] = value if isinstance(value, int | float) else list(map(self._view, value))

    def _view(self, tensor: Tensor) -> tuple[int, ...]:
        if tensor.device != self.device:
            raise InputError(f"All tensors must be on one device, got {tensor.device} and {self.device}.")
        strides = tensor.stride()
        second = strides[1] if len(strides) > 1 else 0
        return tensor.data_ptr(), _TYPE_CODES[tensor.dtype], tensor.shape[0], strides[0], second

    def __getstate__(self) -> tuple[torch.device, dict[str, Any]]:
        return self.device, self.arguments

    def __setstate__(self, state: tuple[torch.device, dict[str, Any]]) -> None:
        # A copy has other addresses.
        vars(self).update(vars(Bound(state[0], **state[1])))


def launch(kernel: str, device: torch.device, bound: Bound | None = None, /, **arguments: Any) -> None:
    """Run the kernel of that name in csrc/."""
    values, scratch = Bound(device, **arguments).values, []
    if bound is not None:
        values |= bound.values

    def allocate(size: int) -> int:
        scratch.append(empty(torch.empty(0, dtype=torch.uint8, device=device), size))
        return scratch[-1].data_ptr()

    if device.type == "cpu":
        return extension.launch(cpu_backend(), kernel, values, torch.get_num_threads(), 0, allocate)
    if problem := cuda_problem(device.index):
        raise BackendError(f"Cannot run on {device}: {problem}")
    with torch.cuda.device(device):
        extension.select_cuda_device(device.index)
        return extension.launch("cuda", kernel, values, 1, torch.cuda.current_stream().cuda_stream, allocate)
