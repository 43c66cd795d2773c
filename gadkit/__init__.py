"""Graph anomaly and fraud detection for PyTorch."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.2.0"

# Faulting a large new tensor in 4 kB at a time takes longer than filling it. Torch reads this at its first allocation.
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

# Names resolve on first use, so that `gadkit --help` does not import torch.
_HOMES = {
    "errors": ("BackendError", "GadkitError", "InputError", "NotFittedError", "RankError"),
    "graph": ("Edges", "Graph", "Relation", "SharedKey", "Split"),
    "hooks": ("hookimpl", "register"),
    "io": ("load",),
    "io.tables": ("TableWarning",),
    "ranks": ("distributed",),
    "tables": ("prepare", "read_tables"),
    "training": ("checkpoints", "detector", "load_detector"),
}
_SUBPACKAGES = {*(home for home in _HOMES if "." not in home), "analysis", "ops", "parts", "testing"}
__all__ = ["ops", *(name for names in _HOMES.values() for name in names)]  # noqa: PLE0604


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"gadkit.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gadkit.{home}"), name)
    raise AttributeError(f"module 'gadkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBPACKAGES})
