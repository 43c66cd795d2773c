"""The cases of `gadkit bench` under pytest-benchmark, for its saved runs and comparisons between commits."""

from functools import lru_cache

import pytest
import torch

from gadkit.bench import CASES, Cell, standard_grid
from gadkit.bench.case import OURS
from gadkit.bench.grid import synthetic_edges

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
GRAPHS = standard_grid(DEVICE)


@lru_cache(maxsize=1)
def relation_of(graph):
    return (GRAPHS[graph]().relation() if graph in GRAPHS else CASES[graph].own_graph()).to(DEVICE)


@lru_cache(maxsize=1)
def cell_of(graph, op, width):
    return Cell(CASES[op], relation_of(graph), width)


def cells():
    """Graph after graph, so that each is built once. A tiny graph shows which forms an op has."""
    tiny = synthetic_edges("tsocial", 1e-4).relation().to(DEVICE)
    forms = {
        op: list(Cell(case, case.own_graph().to(DEVICE) if case.own_graph else tiny, 16).forms)
        for op, case in CASES.items()
    }
    pairs = [(graph, op) for graph in GRAPHS for op, case in CASES.items() if not case.own_graph]
    pairs += [(op, op) for op, case in CASES.items() if case.own_graph]
    return [(graph, op, width, form) for graph, op in pairs for width in CASES[op].widths for form in forms[op]]


@pytest.mark.parametrize(("graph", "op", "width", "form"), cells())
def test_op(benchmark, graph, op, width, form):
    cell = cell_of(graph, op, width)
    if form not in cell.forms:
        pytest.skip("this form needs too much memory here")
    cell.check(form, cell.call(form), cell.call(OURS))

    def call():
        cell.call(form)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()

    benchmark.group = f"{op}, {graph}, width {width}"
    benchmark.pedantic(call, rounds=20 if DEVICE.type == "cuda" else 3)
