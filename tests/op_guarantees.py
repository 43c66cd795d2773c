"""What every op promises, whatever it computes."""

import pytest
import torch
from oracles import TOLERANCE, assert_matches, assert_near, example, relation_of
from threads import on_threads
from torch.utils._python_dispatch import TorchDispatchMode

import gadkit


def with_gradient(op, relation, x):
    x = x.detach().requires_grad_()
    out = op(relation, x)
    # The gradient of a plain sum has stride zero.
    return out.detach(), torch.autograd.grad(out.sum(), x)[0]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "gadkit":
            self.calls[op] = args
        return op(*args, **(kwargs or {}))


class Guarantees:
    """A subclass supplies the fixture `op`: a function of a relation and (N, F) values."""

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
    def test_every_width_matches_the_definition(self, backend, op, dtype):
        relation = example("weighted", 24)[0]
        moved = relation.to(backend)
        for width in (1, 2, 3, 5, 8, 10, 16, 25, 32, 33, 64, 65, 100, 128, 131):
            assert_matches(lambda x: op(moved, x), lambda x: op(relation, x), [torch.randn(24, width)], backend, dtype)

    def test_opcheck(self, device, op):
        relation = example("incoming", 24)[0].to(device)
        with Recorder() as recorder:
            with_gradient(op, relation, torch.randn(24, 5, device=device))
        assert recorder.calls
        for registered, arguments in recorder.calls.items():
            differentiable = not registered.name().endswith("_backward")

            def leaf(value, differentiable=differentiable):
                is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
                return value.detach().clone().requires_grad_(differentiable) if is_float else value

            torch.library.opcheck(registered, tuple(map(leaf, arguments)))

    def test_compiles_as_one_graph_on_a_fresh_relation(self, device, op):
        torch.compiler.reset()
        relation = relation_of(torch.randint(24, (2, 70)), 24).to(device)
        x = torch.randn(24, 5, device=device)
        compiled = torch.compile(lambda relation, x: op(relation, x), fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(with_gradient(compiled, relation, x), with_gradient(op, relation, x))

    def test_any_memory_layout_gives_the_same_bits(self, backend, op):
        relation, x = example("plain")[0].to(backend), torch.randn(560, 8, device=backend)
        original, expected = x.clone(), with_gradient(op, relation, x)
        misaligned = torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x)
        for layout in (x.T.contiguous().T, x.repeat_interleave(2, 1)[:, ::2], misaligned):
            torch.testing.assert_close(with_gradient(op, relation, layout), expected, rtol=0, atol=0)
        assert torch.equal(x, original)

    def test_threads_do_not_change_a_bit(self, op):
        relation, x, results = example("plain")[0], torch.randn(560, 20), []
        for count in (1, 3):
            with on_threads(count):
                results.append(op(relation, x))
        assert torch.equal(*results)

    def test_float16_keeps_its_dtype_and_accuracy(self, device, op):
        relation, x = example("plain", 24)[0], torch.randn(24, 5).half()
        assert_near(op(relation.to(device), x.to(device)), op(relation, x.double()), TOLERANCE[torch.float16])

    @pytest.mark.parametrize(
        ("x", "cause"),
        [
            (torch.ones(23, 2), r"shape \(24, width\)"),
            (torch.ones(24), "shape"),
            (torch.ones(24, 2).long(), "floating"),
        ],
    )
    def test_bad_values_never_reach_a_kernel(self, op, x, cause):
        with pytest.raises(gadkit.InputError, match=cause):
            op(example("plain", 24)[0], x)

    def test_other_derivatives_are_right_or_refused(self, op):
        relation, x = example("plain", 24)[0], torch.randn(24, 3)

        def tangent(x):
            return torch.func.jvp(lambda x: op(relation, x), (x,), (x.flip(0),))[1]

        def second(x):
            x = x.clone().requires_grad_()
            (first,) = torch.autograd.grad(op(relation, x).square().sum(), x, create_graph=True)
            return torch.autograd.grad(first.square().sum(), x)[0]

        for derivative in (tangent, second):
            try:
                assert_near(derivative(x), derivative(x.double()), 1e-4)
            except NotImplementedError as error:
                assert "float64" in str(error)

    def test_training_after_inference_mode(self, op):
        relation, x = relation_of(torch.randint(24, (2, 70)), 24), torch.randn(24, 3)
        with torch.inference_mode():
            expected = op(relation, x)
        assert torch.equal(with_gradient(op, relation, x)[0], expected)

    @pytest.mark.gpu
    @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
    def test_runs_on_the_current_cuda_stream(self, op):
        relation, x = example("plain")[0].to("cuda"), torch.randn(560, 16, device="cuda")
        expected, late = op(relation, x), torch.zeros_like(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            actual = op(relation, late.copy_(x))
        torch.cuda.synchronize()
        assert torch.equal(actual, expected)
