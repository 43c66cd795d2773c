import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import assert_matches
from threads import on_threads
from torch.nn import functional

from gadkit.parts import linear


@pytest.fixture(autouse=True)
def kernel_for_any_size(monkeypatch):
    monkeypatch.setattr(sys.modules["gadkit.ops.dense"], "KERNEL_FROM", 1)


def eighths(*shape):
    """They add up exactly, so float32 and float64 agree on which side of the bend a unit is."""
    return (8 * torch.randn(shape)).round() / 8


@given(st.integers(1, 2000), st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 0.01, 1]), st.booleans())
def test_any_shape_matches_float64(backend, rows, inputs, outputs, slope, bias):
    given = [eighths(rows, inputs), eighths(outputs, inputs), eighths(outputs)][: 2 + bias]
    assert_matches(
        lambda *each: linear(*each, slope=slope),
        lambda *each: functional.leaky_relu(functional.linear(*each), slope),
        given,
        backend,
    )


@pytest.mark.parametrize("slope", [0, 0.5, 1])
@pytest.mark.parametrize("second_derivative", [False, True])
def test_the_gradient_follows_the_dropout(backend, slope, second_derivative):
    h, weight = eighths(900, 6).to(backend).requires_grad_(), eighths(21, 6).to(backend).requires_grad_()
    bias = torch.full((21,), 1 / 128, device=backend, requires_grad=True)
    out = linear(h, weight, bias, slope, 0.25)
    plain = functional.leaky_relu(functional.linear(h, weight, bias), slope) * (out != 0) / 0.75
    torch.testing.assert_close(out, plain)
    direction = torch.randn_like(out)
    gradients = [
        torch.autograd.grad(each, (h, weight, bias), direction, create_graph=second_derivative) for each in (out, plain)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-3)


def test_dropout_is_unbiased_independent_and_seeded(backend):
    def dropped(seed):
        torch.manual_seed(seed)
        return linear(torch.ones(20_000, 1, device=backend), torch.ones(21, 1, device=backend), dropout=0.1) == 0

    first, other = dropped(0).float(), dropped(1).float()
    assert torch.equal(first, dropped(0).float())
    assert first.mean(0).tolist() == pytest.approx([0.1] * 21, abs=0.01)
    columns = torch.cat([first, first.roll(1, 0), other], 1)
    assert (torch.corrcoef(columns.T).cpu() - torch.eye(63)).abs().max() < 0.04


def test_threads_do_not_change_a_bit():
    h, weight, results = torch.randn(9000, 20), torch.randn(10, 20).requires_grad_(), []
    for count in (1, 3):
        with on_threads(count):
            results.append(torch.autograd.grad(linear(h, weight, slope=0), weight, h[:, :10])[0])
    assert torch.equal(*results)
