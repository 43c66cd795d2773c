"""Tables, research formats and other libraries' graphs in; scores out."""

from gadkit.io.datasets import load, locate
from gadkit.io.ecosystem import from_networkx, from_pyg, from_scipy, to_networkx, to_pyg, to_scipy
from gadkit.io.formats import anomaly_types

__all__ = [
    "anomaly_types",
    "from_networkx",
    "from_pyg",
    "from_scipy",
    "load",
    "locate",
    "to_networkx",
    "to_pyg",
    "to_scipy",
]
