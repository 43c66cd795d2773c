"""Dense, sparse and mapped features give the same answers."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from gadkit.graph import SparseRows, feature_store, mapped
from gadkit.graph.feature_store import FeatureStore


@pytest.fixture(params=["dense", "sparse", "mapped"])
def both(request, monkeypatch):
    monkeypatch.setattr(feature_store, "_VALUES_AT_ONCE", 20)
    random = np.random.default_rng(0)
    values = (random.normal(size=(40, 7)) * (random.random((40, 7)) < 0.3)).astype(np.float32)
    values[::9, 2], values[5] = np.nan, 0
    x = torch.from_numpy(values.copy())
    forms = {"dense": x, "sparse": SparseRows.from_scipy(values), "mapped": mapped.spilled([x], x.dtype).view(x.shape)}
    store = FeatureStore(forms[request.param])
    assert (store.is_sparse, store.on_disk) == (request.param == "sparse", request.param == "mapped")
    return store, values


@pytest.mark.parametrize("columns", [None, [6, 2, 3], []])
@pytest.mark.parametrize("rows", [[39, 5, 0, 9, 9, 18, 1, 2], []])
def test_rows_and_columns(both, rows, columns):
    (store, values), nodes = both, torch.tensor(rows, dtype=torch.long)
    chosen = values if columns is None else values[:, columns]
    np.testing.assert_array_equal(store.rows(nodes, columns), chosen[rows])
    np.testing.assert_array_equal(store.columns(columns), chosen)
    np.testing.assert_array_equal(store.missing(nodes), np.isnan(values[rows]).sum(0))


def test_columns_are_rearranged_and_replaced(both):
    store, values = both
    x = store.rearranged([6, 2, 3], [2, 0], torch.arange(80.0).view(40, 2))
    assert isinstance(x, SparseRows) == store.is_sparse
    np.testing.assert_array_equal(x, np.stack([np.arange(1, 80, 2), values[:, 2], np.arange(0, 80, 2)], 1))


def test_a_subset_is_sparse_if_the_features_are(both):
    (store, values), nodes = both, torch.tensor([9, 3, 5])
    subset, matrix = store.subset(nodes), store.matrix(nodes)
    assert isinstance(subset, SparseRows) == sp.issparse(matrix) == store.is_sparse
    np.testing.assert_array_equal(subset.to_dense(), values[nodes])
    np.testing.assert_array_equal(sp.csr_matrix(matrix).toarray(), values[nodes])
