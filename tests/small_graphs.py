"""A small labelled graph beside its dense adjacency."""

import numpy as np

from gadkit import Edges, Graph


def random_graph(seed, weighted=False, count=30):
    random = np.random.default_rng(seed)
    upper = np.triu(random.random((count, count)) < 0.2, 1) * (1 + weighted * random.random((count, count)))
    upper[:, -1] = 0
    links = Edges(np.stack(upper.nonzero()), weight=upper[upper > 0] if weighted else None)
    return Graph(random.normal(size=(count, 2)), {"links": links}, random.integers(-1, 2, count)), upper + upper.T
