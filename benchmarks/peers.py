"""The rival forms of a sparse product, each as fast as its library allows."""

import ctypes
from importlib.util import find_spec
from pathlib import Path

import torch
from grid import DEVICE, csr

# Gather and scatter hold an entries × width tensor; cells that need more than this are skipped.
SCATTER_BYTES = 20e9 if DEVICE == "cuda" else 4.5e9


def products(relation, values, x):
    """Functions v → A v, by peer and variant."""
    matrix = csr(relation, values).to(x.dtype)
    forms = {"torch: mm": lambda v: matrix @ v}
    if DEVICE == "cpu":
        forms["torch: reduce"] = lambda v: torch.sparse.mm(matrix, v, "sum")
    if fits_scatter(relation, x):
        import torch_scatter

        rows, factors = relation.adjacency, matrix.values()[:, None]
        forms["torch-scatter"] = lambda v: torch_scatter.segment_csr(
            v.index_select(0, rows.columns).mul_(factors), rows.offsets
        )
    return forms


def fits_scatter(relation, x):
    return find_spec("torch_scatter") and relation.num_entries * x[0].nbytes < SCATTER_BYTES


def tuned_cusparse(matrix, x, algorithm):
    """A function that leaves A x in a reused buffer, with cuSPARSE's plan prepared beforehand. Float32 only."""
    matrix @ x  # makes torch load the library
    maps = Path("/proc/self/maps").read_text().split()
    library = ctypes.CDLL(next(word for word in maps if "libcusparse.so" in word))
    size, ref = ctypes.c_int64, ctypes.byref
    int32, float32, row_major = 2, 0, 2

    def call(name, *arguments):
        arguments = [ctypes.c_void_p(a.data_ptr()) if isinstance(a, torch.Tensor) else a for a in arguments]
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
    product = (handle, 0, 0, ref(one), sparse, given, ref(zero), result, float32, {"ALG2": 6, "ALG3": 12}[algorithm])
    call("SpMM_bufferSize", *product, ref(needed))
    buffer = x.new_empty(needed.value + 16, dtype=torch.uint8)
    call("SpMM_preprocess", *product, buffer)

    def multiply(keep_alive=(matrix, x)):
        call("SpMM", *product, buffer)
        return out

    return multiply
