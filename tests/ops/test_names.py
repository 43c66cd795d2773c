"""A kernel, its op, its test and its benchmark share one name."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from gadkit import ops
from gadkit.bench.cases import CASES

ROOT = Path(__file__).parents[2]
KERNELS = {path.stem.removesuffix("_gradient") for path in ROOT.glob("csrc/**/kernels/*.cpp")}
# Steps that are tested and timed as part of another op.
STEPS = {"edge_difference", "regroup", "take"}
# No peer gives the same result alone.
UNTIMED = {"balls", "dense", "sample_neighbours", "tiles"}


@pytest.mark.parametrize("name", sorted(KERNELS - STEPS))
def test_a_kernel_has_an_op_a_test_and_a_benchmark_of_its_name(name):
    assert name in ops.__all__ or find_spec(f"gadkit.ops.{name}")
    assert (ROOT / f"tests/ops/test_{name}.py").exists()
    assert name in UNTIMED or name.replace("_", "-") in CASES
