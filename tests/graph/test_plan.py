import pytest
import torch
from host_waits import no_waits, on_gpu
from hypothesis import example as also
from hypothesis import given
from hypothesis import strategies as st
from op_guarantees import with_gradient
from oracles import example

from gadkit import Relation, ops
from gadkit.graph import plan as plans
from gadkit.graph.plan import Plan


def listed(plan):
    """Each long row's pieces."""
    pieces, first = plan.pieces.tolist(), plan.first_pieces.tolist()
    return {row: pieces[first[i] : first[i + 1]] for i, row in enumerate(plan.long_rows.tolist()) if row >= 0}


def test_rows_longer_than_the_limit_are_cut():
    offsets = torch.tensor([0, 4, 4, 13, 18])
    plan = Plan.cut(offsets[:-1], offsets[1:], 4, entries=100)
    assert listed(plan) == {2: [[4, 8], [8, 12], [12, 13]], 3: [[13, 17], [17, 18]]}
    assert plan.piece_owners.tolist() == [0, 0, 0, 1, 1]


@on_gpu
@given(st.lists(st.integers(0, 14), max_size=9), st.integers(0, 20))
@also([5] * 9, 0)
def test_a_bound_gives_the_same_pieces_without_waiting(lengths, slack):
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    exact, offsets = Plan.cut(offsets[:-1], offsets[1:], 4), offsets.cuda()
    with no_waits():
        padded = Plan.cut(offsets[:-1], offsets[1:], 4, sum(lengths) + slack)
    used = len(exact.pieces)
    assert listed(padded) == listed(exact)
    assert padded.piece_owners.tolist() == exact.piece_owners.tolist() + [-1] * (len(padded.pieces) - used)
    assert (padded.pieces[used:].diff() > 4).all()


@on_gpu
@pytest.mark.parametrize("kind", ["plain", "sparse", "shared-key"])
@pytest.mark.parametrize("op", [ops.neighbour_sum, ops.neighbour_max, ops.neighbour_std])
def test_padding_changes_no_bit(monkeypatch, kind, op):
    x, results, sizes = torch.randn(560, 6, device="cuda"), [], []
    for most in (plans.PADDED_UP_TO, 0):
        monkeypatch.setattr(plans, "PADDED_UP_TO", most)
        relation = Relation(example(kind)[0].structure.to(x.device))
        results.append(with_gradient(op, relation, x))
        sizes.append(len(relation.structure.plan.pieces))
    assert sizes[0] > sizes[1]
    torch.testing.assert_close(*results, rtol=0, atol=0)
