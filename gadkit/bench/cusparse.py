"""cuSPARSE called directly, which can be several times faster than through torch. Linux only."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

ALGORITHMS = {"CSR_ALG2": 6, "CSR_ALG3": 12}


def tuned_cusparse(matrix: Tensor, x: Tensor, algorithm: str) -> Callable[[Tensor], Tensor]:
    """v → A v for float32 v of the shape of x, into a reused buffer and with the plan prepared beforehand."""
    matrix @ x  # makes torch load the library
    maps = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(word for word in maps if "libcusparse.so" in word))
    size, ref = ctypes.c_int64, ctypes.byref
    int32, float32, row_major = 2, 0, 2

    def call(name: str, *given: object) -> None:
        arguments = [ctypes.c_void_p(a.data_ptr()) if isinstance(a, torch.Tensor) else a for a in given]
        status = getattr(library, f"cusparse{name}")(*arguments)
        if status:
            raise RuntimeError(f"cusparse{name} returned {status}")

    handle, sparse, given, result = (ctypes.c_void_p() for _ in range(4))
    out, (nodes, width), needed = torch.empty_like(x), map(size, x.shape), ctypes.c_size_t()
    arrays = matrix.crow_indices(), matrix.col_indices(), matrix.values()
    call("Create", ref(handle))
    call("CreateCsr", ref(sparse), nodes, nodes, size(len(arrays[2])), *arrays, int32, int32, 0, float32)
    for descriptor, tensor in ((given, x), (result, out)):
        call("CreateDnMat", ref(descriptor), nodes, width, width, tensor, float32, row_major)
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    product = (handle, 0, 0, ref(one), sparse, given, ref(zero), result, float32, ALGORITHMS[algorithm])
    call("SpMM_bufferSize", *product, ref(needed))
    buffer = x.new_empty(needed.value + 16, dtype=torch.uint8)
    call("SpMM_preprocess", *product, buffer)

    def multiply(values: Tensor, keep_alive: object = arrays) -> Tensor:
        call("DnMatSetValues", given, values)
        call("SpMM", *product, buffer)
        return out

    return multiply
