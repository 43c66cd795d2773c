import pytest
import torch
from grid import DEVICE, NAMES, csr, relation_of
from peers import fits_scatter

import gadkit
from gadkit import ops

GROUPS = 3


@pytest.mark.parametrize("form", ["gadkit", "torch: mm", "torch: reduce", "torch-scatter"])
@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize("name", NAMES)
def test_grouped_mean(race, name, width, form):
    relation = relation_of(name)
    rows, nodes = relation.adjacency, relation.num_nodes
    x, groups = torch.randn(nodes, width, device=DEVICE), torch.randint(GROUPS, (nodes,), device=DEVICE)
    forms = {"gadkit": lambda: ops.grouped_mean(relation, x, groups, GROUPS)}

    # Torch's best form has one row per node and group, and is prepared outside the timing.
    slots = rows.rows.long() * GROUPS + groups[rows.columns]
    if form.startswith("torch:"):
        order, counts = slots.argsort(stable=True), torch.bincount(slots, minlength=nodes * GROUPS)
        offsets = torch.nn.functional.pad(counts.cumsum(0), (1, 0)).int()
        shares = 1 / counts[slots[order]]
        matrix = torch.sparse_csr_tensor(offsets, rows.columns[order], shares, (nodes * GROUPS, nodes))
        forms["torch: mm"] = lambda: matrix @ x
        if DEVICE == "cpu":
            forms["torch: reduce"] = lambda: torch.sparse.mm(matrix, x, "sum")
    if fits_scatter(relation, x):
        from torch_scatter import scatter_mean

        forms["torch-scatter"] = lambda: scatter_mean(
            x.index_select(0, rows.columns), slots, 0, dim_size=nodes * GROUPS
        )
    race("Grouped mean", f"{name} {width}", form, forms)


@pytest.mark.parametrize("form", ["gadkit", "explicit edges", "torch"])
@pytest.mark.parametrize("width", [16, 64])
def test_shared_key_sum(race, width, form):
    x, keys = torch.randn(46_000, width, device=DEVICE), torch.randperm(46_000) // 150
    shared = gadkit.Graph(x, {"key": gadkit.SharedKey(keys)}).relations["key"]
    explicit = shared.explicit(limit=150)
    matrix = csr(explicit)
    forms = {
        "gadkit": lambda: ops.neighbour_sum(shared, x),
        "explicit edges": lambda: ops.neighbour_sum(explicit, x),
        "torch": lambda: matrix @ x,
    }
    race("Sum over a shared key, 46,000 nodes in groups of 150", f"width {width}", form, forms)
