"""Tables, research formats and other libraries' graphs in; scores out."""

from gadkit.io.datasets import load, locate
from gadkit.io.ecosystem import from_networkx, from_pyg, from_scipy, to_networkx, to_pyg, to_scipy
from gadkit.io.formats import anomaly_types
from gadkit.io.preparing import prepare
from gadkit.io.tables import read_tables

__all__ = [
    "anomaly_types",
    "from_networkx",
    "from_pyg",
    "from_scipy",
    "load",
    "locate",
    "prepare",
    "read_tables",
    "to_networkx",
    "to_pyg",
    "to_scipy",
]
