"""Several detectors on one graph, over several seeds."""

from gadkit.analysis.comparison.protocols import PROTOCOLS, split_by
from gadkit.analysis.comparison.results import Comparison, Run
from gadkit.analysis.comparison.running import compare

__all__ = ["PROTOCOLS", "Comparison", "Run", "compare", "split_by"]
