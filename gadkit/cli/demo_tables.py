"""The made-up graph of `fraud_rings` as the tables that a payment service would export."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np
import torch
from scipy.special import expit

from gadkit.files import atomic_path
from gadkit.graph import Graph, fraud_rings
from gadkit.graph.cliques import Cliques

Columns = Mapping[str, np.ndarray]

_EXPORTED = np.datetime64("2025-06-30")
_DAYS_OF_PAYMENTS = 90
_REVIEWED_SHARE, _SHARE_WITHOUT_BALANCE, _SHARE_BY_CARD = 0.6, 0.03, 0.3


def demo_tables(num_accounts: int = 5000) -> dict[str, Columns]:
    graph, random = fraud_rings(num_accounts), np.random.default_rng(1)
    ids = graph.ids_of(torch.arange(num_accounts))
    receivers, senders = graph.relations["pays"].outgoing.edge_index.numpy()
    # Some pairs pay each other again and again.
    payments = random.permutation(np.arange(len(senders)).repeat(random.geometric(0.75, len(senders))))
    seconds_ago = np.sort(random.integers(_DAYS_OF_PAYMENTS * 86_400, size=len(payments)))[::-1]
    transactions = {
        "sender": ids[senders[payments]],
        "receiver": ids[receivers[payments]],
        "kind": np.where(random.random(len(senders)) < _SHARE_BY_CARD, "card", "transfer")[payments],
        "amount": random.lognormal(3.6, 1.0, len(payments)).round(2),
        "time": (_EXPORTED - seconds_ago.astype("timedelta64[s]")).astype(str),
    }
    return {"accounts.csv": _accounts(graph, ids, random), "transactions.csv": transactions}


def write_table(path: Path, columns: Columns) -> None:
    with atomic_path(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*(values.tolist() for values in columns.values()), strict=True))


def _accounts(graph: Graph, ids: np.ndarray, random: np.random.Generator) -> Columns:
    """Each column rises with one feature of the graph, so it tells as little about fraud as that feature does."""
    x, count = dict(zip(graph.feature_names or (), graph.x.double().numpy().T, strict=True)), graph.num_nodes
    shared = cast(Cliques, graph.relations["device"].structure)
    devices = random.choice(16**6, count, replace=False)[shared.clique]
    reviewed = random.random(count) < _REVIEWED_SHARE
    return {
        "account": ids,
        "email": np.strings.mod("u%x@example.com", random.choice(16**7, count, replace=False)),
        "opened": (_EXPORTED - _DAYS_OF_PAYMENTS - x["age_days"].astype("timedelta64[D]")).astype(str),
        "channel": np.array(["branch", "web", "app", "affiliate"])[np.digitize(x["countries"], [-0.9, 0.0, 1.3])],
        "plan": np.array(["free", "plus", "business"])[np.digitize(x["basket"], [0.3, 1.3])],
        "device": np.strings.mod("dev-%06x", devices),
        "balance": np.where(random.random(count) < _SHARE_WITHOUT_BALANCE, "", np.strings.mod("%.2f", x["balance"])),
        "logins": np.exp(3 + 0.6 * x["logins"]).astype(int),
        "failed_logins": np.exp(0.2 + 0.9 * x["failed_logins"]).astype(int),
        "night_share": expit(x["night_share"] - 1.8).round(2),
        "refund_share": expit(x["refund_share"] - 3).round(3),
        "fraud": np.where(reviewed, np.where(graph.labels == 1, "yes", "no"), ""),
    }
