"""The tests that every reduction over neighbours takes."""

import pytest
import torch
from oracles import KINDS, assert_matches, example, relation_of


class Reduction:
    """A subclass supplies `op`, its dense `oracle`, and its result `by_hand` on the star below."""

    def test_a_star_by_hand(self, backend):
        # Node 0 reads 1, 2 and 3; nodes 4 and 5, at the end, read nobody.
        relation = relation_of([[0, 0, 0], [1, 2, 3]], 6).to(backend)
        x = torch.tensor([5.0, -1, -1, -7, 9, 9], device=backend)[:, None]
        torch.testing.assert_close(self.op(relation, x).flatten().cpu(), torch.tensor(self.by_hand).float())

    @pytest.mark.parametrize("kind", KINDS)
    @pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 4), (torch.bfloat16, 3)])
    def test_values_and_gradients(self, backend, kind, dtype, width):
        relation, matrix = example(kind)
        # Few distinct values, so that extremes tie.
        x = torch.randint(-8, 8, (len(matrix), width)) / 4
        moved = relation.to(backend)
        assert_matches(lambda x: self.op(moved, x), lambda x: self.oracle(matrix, x), [x], backend, dtype)

    @pytest.mark.parametrize("kind", KINDS)
    def test_plain_torch_definition(self, kind):
        relation, matrix = example(kind, 80)
        x = torch.randint(-8, 8, (len(matrix), 3)) / 4
        assert_matches(lambda x: self.op(relation, x), lambda x: self.oracle(matrix, x), [x], "cpu", torch.float64)
