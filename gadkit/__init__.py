"""Graph anomaly and fraud detection for PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gadkit import io as io
    from gadkit import ops as ops
    from gadkit.errors import BackendError as BackendError
    from gadkit.errors import GadkitError as GadkitError
    from gadkit.errors import InputError as InputError
    from gadkit.errors import NotFittedError as NotFittedError
    from gadkit.errors import RankError as RankError
    from gadkit.graph import Edges as Edges
    from gadkit.graph import Graph as Graph
    from gadkit.graph import Relation as Relation
    from gadkit.graph import SharedKey as SharedKey
    from gadkit.graph import Split as Split
    from gadkit.hooks import hookimpl as hookimpl
    from gadkit.hooks import register as register
    from gadkit.io import load as load
    from gadkit.io.tables import TableWarning as TableWarning
    from gadkit.ranks import distributed as distributed
    from gadkit.tables import prepare as prepare
    from gadkit.tables import read_tables as read_tables
    from gadkit.training import checkpoints as checkpoints
    from gadkit.training import detector as detector
    from gadkit.training import load_detector as load_detector

__version__ = "0.1.0"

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
