"""Times gadkit's ops beside their best peers. `gadkit bench` and the pytest-benchmark suites share these cases."""

from gadkit.bench.case import Case, Cell
from gadkit.bench.cases import CASES
from gadkit.bench.grid import standard_grid
from gadkit.bench.results import Results
from gadkit.bench.running import run

__all__ = ["CASES", "Case", "Cell", "Results", "run", "standard_grid"]
