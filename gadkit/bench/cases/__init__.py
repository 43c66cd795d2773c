"""Every benchmark case, by name."""

from gadkit.bench.cases import groups, polynomials, reductions

CASES = {case.name: case for module in (polynomials, groups, reductions) for case in module.CASES}
