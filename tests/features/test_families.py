"""The built-in families, against dense float64 definitions."""

import numpy as np
import pytest

from gadkit import Edges, Graph
from gadkit.features import Degrees


def random_graph(seed, weighted=False, count=30):
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((count, count)) < 0.2, 1) * (1 + weighted * random.random((count, count)))
    upper[:, -1] = 0
    links = Edges(np.stack(upper.nonzero()), weight=upper[upper > 0] if weighted else None)
    return Graph(random.normal(size=(count, 2)), {"links": links}, random.integers(-1, 2, count)), upper + upper.T


@pytest.mark.parametrize("weighted", [False, True])
def test_degrees(weighted, device):
    graph, a = random_graph(0, weighted=True)
    degrees = Degrees(weighted)(graph.to(device).relations["links"])
    np.testing.assert_allclose(degrees.cpu(), (a if weighted else a > 0).sum(1, keepdims=True), rtol=1e-6)
