"""A made-up payment graph with camouflaged fraud rings."""

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.building import Edges, SharedKey
from gadkit.graph.graph import Graph

_FEATURES = ("age_days", "balance", "logins", "night_share", "countries", "refund_share", "basket", "failed_logins")
# How far a fraudster's features lie from a normal account's, in standard deviations: too little to tell one apart.
_FRAUD_SHIFT = np.array([-0.5, 0.0, 0.0, 0.5, 0.3, 0.4, 0.0, 0.3])
_RING_SIZE = 12


def fraud_rings(num_nodes: int = 5000, fraud_share: float = 0.05, payments_per_node: int = 6, seed: int = 0) -> Graph:
    """Accounts linked by `pays` (directed), `refers` and a shared `device`, with every label known.

    Fraudsters look almost normal and mostly pay normal accounts. Their rings give them away: members pay and refer
    each other and share devices, and their faint feature shift adds up over a neighbourhood. Normal accounts form
    circles of the same size, so structure alone does not tell either.
    """
    if num_nodes < 2 * _RING_SIZE or not 0 < fraud_share < 1:
        raise InputError(f"Need at least {2 * _RING_SIZE} nodes and a fraud share between 0 and 1.")
    random = np.random.default_rng(seed)
    node_at = random.permutation(num_nodes)
    seat = node_at.argsort()
    circle = seat // _RING_SIZE
    fraud = seat < max(1, round(fraud_share * num_nodes))

    def links(per_node: int, inside_share: float) -> np.ndarray:
        sources = random.integers(num_nodes, size=per_node * num_nodes)
        fellow_seats = circle[sources] * _RING_SIZE + random.integers(_RING_SIZE, size=len(sources))
        fellows = node_at[np.minimum(fellow_seats, num_nodes - 1)]
        # Squaring makes a few accounts popular, as merchants are.
        strangers = (random.random(len(sources)) ** 2 * num_nodes).astype(np.int64)
        return np.stack([sources, np.where(random.random(len(sources)) < inside_share, fellows, strangers)])

    shares_device = random.random(num_nodes) < np.where(fraud, 0.7, 0.5)
    relations = {
        "pays": Edges(links(payments_per_node, inside_share=0.4), directed=True),
        "refers": links(1, inside_share=0.7),
        "device": SharedKey(np.where(shares_device, circle, -1)),
    }
    x = random.normal(size=(num_nodes, len(_FEATURES))) + np.outer(fraud, _FRAUD_SHIFT)
    x[:, :2] = np.exp(x[:, :2] * 0.8 + (5.5, 7.0))
    ids = np.strings.add("acct-", np.strings.zfill(np.arange(num_nodes).astype(str), len(str(num_nodes))))
    return Graph(x, relations, fraud, ids=ids, feature_names=_FEATURES)
