import pytest
import torch
from grid import DEVICE, NAMES, relation_of

from gadkit import ops

NODES = 1024


@pytest.mark.parametrize("form", ["gadkit", "torch: padded", "torch: sparse"])
@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize("name", NAMES)
def test_neighbour_covariance(race, name, width, form):
    relation = relation_of(name)
    rows, x = relation.adjacency, torch.randn(relation.num_nodes, width, device=DEVICE)
    nodes = torch.arange(NODES, device=DEVICE)
    forms = {"gadkit": lambda: ops.neighbour_covariance(relation, x, nodes)[1]}

    # Torch's lists of members are prepared outside the timing.
    sizes = rows.counts[nodes] + 1
    seats = torch.arange(int(sizes.max()), device=DEVICE)
    entries = (rows.offsets[nodes, None] + seats - 1).clamp(0, rows.num_entries - 1)
    members, present = torch.where(seats == 0, nodes[:, None], rows.columns[entries]), seats < sizes[:, None]
    divisor = (sizes - 1).clamp(min=1)[:, None, None]

    # Neighbourhoods of like size are padded to one length, and multiplied as a batch.
    batches = sizes.argsort().split(32)
    padded = [(at, members[at, : sizes[at].max()], present[at, : sizes[at].max(), None]) for at in batches]

    def by_padding():
        out = x.new_empty(NODES, width, width)
        for at, index, mask in padded:
            values = x[index] * mask
            gaps = (values - values.sum(1, keepdim=True) / sizes[at, None, None]) * mask
            out[at] = gaps.mT @ gaps
        return out.div_(divisor)

    # Or the outer product of each distinct member is summed by a sparse product.
    distinct, columns = members[present].unique(return_inverse=True)
    offsets = torch.nn.functional.pad(sizes.cumsum(0), (1, 0))
    ones = x.new_ones(len(columns))
    matrix = torch.sparse_csr_tensor(offsets.int(), columns.int(), ones, (NODES, len(distinct)), check_invariants=False)

    def by_sparse_product():
        values = x[distinct]
        sums, squares = matrix @ values, matrix @ (values[:, :, None] * values[:, None]).flatten(1)
        centring = sums[:, :, None] * (sums / sizes[:, None])[:, None]
        return squares.view_as(centring).sub_(centring).div_(divisor)

    forms["torch: padded"] = by_padding
    if len(distinct) * width**2 < 2**28:
        forms["torch: sparse"] = by_sparse_product
    race(f"Neighbour covariance of {NODES} nodes", f"{name} {width}", form, forms)
