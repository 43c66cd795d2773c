"""Every benchmark case, by name."""

from gadkit.bench.cases import covariance, edges, groups, polynomials, reductions, selection

_MODULES = polynomials, groups, reductions, covariance, selection, edges
CASES = {case.name: case for module in _MODULES for case in module.CASES}
