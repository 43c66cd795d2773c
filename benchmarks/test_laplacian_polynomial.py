import pytest
import torch
from grid import DEVICE, NAMES, WIDTHS, csr, normalised_weights, relation_of
from peers import products, tuned_cusparse

from gadkit import ops

STEP = torch.tensor([[0.0, 1.0]], dtype=torch.float64)
BETA_BANK = torch.tensor([[3, -3, 0.75], [0, 3, -1.5], [0, 0, 0.75]], dtype=torch.float64)
TORCH_FORMS = ["torch: addmm", "torch: reduce"] if DEVICE == "cpu" else ["torch: addmm"]
DTYPES = [torch.float32] if DEVICE == "cpu" else [torch.float32, torch.bfloat16]


def peer_steps(relation, x):
    """Functions v → L v, with the normalisation cached."""
    weights = normalised_weights(relation)
    matrix = csr(relation, weights).to(x.dtype)
    steps = {
        name: lambda v, product=product: v - product(v) for name, product in products(relation, weights, x).items()
    }
    return steps | {"torch: addmm": lambda v: torch.addmm(v, matrix, v, alpha=-1)}


@pytest.mark.parametrize("form", ["gadkit", *TORCH_FORMS, "torch-scatter"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", NAMES)
def test_step(race, name, width, dtype, form):
    relation = relation_of(name)
    x = torch.randn(relation.num_nodes, width, device=DEVICE).to(dtype)
    forms = {peer: lambda step=step: step(x) for peer, step in peer_steps(relation, x).items()}
    forms["gadkit"] = lambda: ops.laplacian_polynomial(relation, x, STEP)
    race(f"Laplacian step, {dtype}", f"{name} {width}", form, forms)


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
@pytest.mark.parametrize("form", ["gadkit", "cuSPARSE: ALG2", "cuSPARSE: ALG3"])
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", NAMES)
def test_normalised_product(race, name, width, form):
    relation = relation_of(name)
    x = torch.randn(relation.num_nodes, width, device=DEVICE)
    forms = {"gadkit": lambda: ops.chebyshev_polynomial(relation, x, STEP)}
    if form != "gadkit":
        forms[form] = tuned_cusparse(csr(relation, normalised_weights(relation)), x, form.split()[-1])
    race("Normalised product", f"{name} {width}", form, forms)


@pytest.mark.parametrize("form", ["gadkit", *TORCH_FORMS])
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("name", NAMES)
def test_beta_bank(race, name, width, form):
    relation = relation_of(name)
    x, mix = torch.randn(relation.num_nodes, width, device=DEVICE), BETA_BANK.float().to(DEVICE)

    def with_shared_powers(step):
        once = step(x)
        return (mix @ torch.stack([x, once, step(once)]).flatten(1)).view(3, *x.shape).transpose(0, 1)

    forms = {peer: lambda step=step: with_shared_powers(step) for peer, step in peer_steps(relation, x).items()}
    forms["gadkit"] = lambda: ops.laplacian_polynomial(relation, x, BETA_BANK)
    race("Order-2 Beta bank", f"{name} {width}", form, forms)
