"""What every op promises, whatever it computes. A new op joins by adding a line to OPS."""

import copy
import gc
import weakref

import pytest
import torch
from oracles import TOLERANCE, assert_matches, assert_near, example, relation_of
from torch.utils._python_dispatch import TorchDispatchMode

import gadkit
from gadkit import ops

BANK = torch.tensor([[3, -3, 0.75, 0.1], [0, 3, -1.5, 0.2]])


def ramp(count, like):
    return torch.linspace(-1, 2, count, device=like.device)


OPS = {
    "laplacian_polynomial": lambda relation, x: ops.laplacian_polynomial(relation, x, BANK),
    "grouped_mean": lambda relation, x: ops.grouped_mean(relation, x, torch.arange(len(x)) % 3, 3, 2, 1),
    "neighbour_sum": ops.neighbour_sum,
    "neighbour_mean": ops.neighbour_mean,
    "neighbour_max": ops.neighbour_max,
    "neighbour_min": ops.neighbour_min,
    "neighbour_std": ops.neighbour_std,
    "weighted_sum": lambda relation, x: ops.weighted_sum(relation, x, ramp(relation.num_entries, x)),
    "edge_dot": lambda relation, x: ops.edge_dot(relation, x, x.flip(0)),
}
every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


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


@every_op
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_width_matches_the_definition(backend, op, dtype):
    relation = example("weighted", 24)[0]
    moved = relation.to(backend)
    for width in (1, 2, 3, 5, 8, 10, 16, 25, 32, 33, 64, 65, 100, 128, 131):
        assert_matches(lambda x: op(moved, x), lambda x: op(relation, x), [torch.randn(24, width)], backend, dtype)


@every_op
def test_opcheck(device, op):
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


@every_op
def test_compiles_as_one_graph_on_a_fresh_relation(device, op):
    torch.compiler.reset()
    relation = relation_of(torch.randint(24, (2, 70)), 24).to(device)
    x = torch.randn(24, 5, device=device)
    compiled = torch.compile(lambda relation, x: op(relation, x), fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(with_gradient(compiled, relation, x), with_gradient(op, relation, x))


def test_compiles_with_inductor(device):
    relation, x = example("plain", 24)[0].to(device), torch.randn(24, 5, device=device)

    def model(relation, x):
        return ops.neighbour_mean(relation, ops.laplacian_polynomial(relation, x, BANK).flatten(1))

    compiled = torch.compile(model, fullgraph=True)
    torch.testing.assert_close(with_gradient(compiled, relation, x), with_gradient(model, relation, x))


@every_op
def test_any_memory_layout_gives_the_same_bits(backend, op):
    relation, x = example("plain")[0].to(backend), torch.randn(560, 8, device=backend)
    original, expected = x.clone(), with_gradient(op, relation, x)
    misaligned = torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x)
    for layout in (x.T.contiguous().T, x.repeat_interleave(2, 1)[:, ::2], misaligned):
        torch.testing.assert_close(with_gradient(op, relation, layout), expected, rtol=0, atol=0)
    assert torch.equal(x, original)


@every_op
def test_threads_do_not_change_a_bit(op):
    relation, x, threads, results = example("plain")[0], torch.randn(560, 20), torch.get_num_threads(), []
    for count in (1, 3):
        torch.set_num_threads(count)
        results.append(op(relation, x))
    torch.set_num_threads(threads)
    assert torch.equal(*results)


@every_op
def test_float16_keeps_its_dtype_and_accuracy(device, op):
    relation, x = example("plain", 24)[0], torch.randn(24, 5).half()
    assert_near(op(relation.to(device), x.to(device)), op(relation, x.double()), TOLERANCE[torch.float16])


@every_op
@pytest.mark.parametrize(
    ("x", "cause"),
    [(torch.ones(23, 2), r"shape \(24, width\)"), (torch.ones(24), "shape"), (torch.ones(24, 2).long(), "floating")],
)
def test_bad_values_never_reach_a_kernel(op, x, cause):
    with pytest.raises(gadkit.InputError, match=cause):
        op(example("plain", 24)[0], x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shared_key", [False, True])
def test_a_hub_is_summed_in_float32(backend, dtype, shared_key):
    star = torch.stack([torch.zeros(10_000, dtype=torch.int64), torch.arange(1, 10_001)])
    relation = relation_of(gadkit.SharedKey([0] * 10_001) if shared_key else star, 10_001).to(backend)
    x = torch.ones(10_001, 8, dtype=dtype, device=backend)
    assert (ops.neighbour_sum(relation, x)[0] == torch.tensor(10_000.0).to(dtype)).all()
    assert (ops.neighbour_mean(relation, x)[0] == 1).all()


def test_the_last_row_past_two_to_the_31_elements(device):
    num_nodes, width = 2**20 + 8, 2048
    relation = relation_of([[num_nodes - 1], [num_nodes - 2]], num_nodes).to(device)
    # Only the two linked rows are read, so the rest of x is never touched.
    x = torch.empty(num_nodes, width, dtype=torch.bfloat16, device=device)
    x[-2:] = torch.randn(2, width)
    assert torch.equal(ops.neighbour_sum(relation, x)[-2:], x[-2:].flip(0))


def test_a_relation_lives_until_the_backward_pass_and_no_longer():
    relation, x = relation_of([[0], [1]], 3), torch.ones(3, 1, requires_grad=True)
    structure, total = weakref.ref(relation.structure), ops.neighbour_sum(relation, x).sum()
    del relation
    gc.collect()
    total.backward()
    assert x.grad.flatten().tolist() == [1, 1, 0]
    assert structure() is None


def test_a_copied_relation_outlives_its_original():
    relation = copy.deepcopy(relation_of([[0], [1]], 3))
    gc.collect()
    assert ops.neighbour_sum(relation, torch.ones(3, 1)).flatten().tolist() == [1, 1, 0]


@every_op
def test_training_after_inference_mode(op):
    relation, x = relation_of(torch.randint(24, (2, 70)), 24), torch.randn(24, 3)
    with torch.inference_mode():
        expected = op(relation, x)
    assert torch.equal(with_gradient(op, relation, x)[0], expected)


@every_op
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_runs_on_the_current_cuda_stream(op):
    relation, x = example("plain")[0].to("cuda"), torch.randn(560, 16, device="cuda")
    expected, late = op(relation, x), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        actual = op(relation, late.copy_(x))
    torch.cuda.synchronize()
    assert torch.equal(actual, expected)
