"""Writes dgl_samples.zip with the real DGL. Run by hand, after `pip install --no-deps dgl==1.1.3`."""

import tempfile
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import dgl
import torch

EDGES = ([0, 0, 3, 2, 4], [1, 2, 1, 4, 0])
LABELS = torch.tensor([0, 1, 0, 0, 1, 0])


def graph(idtype=torch.int64, **fields):
    built = dgl.graph(EDGES, num_nodes=6, idtype=idtype)
    built.ndata.update({"feature": torch.arange(12.0).view(6, 2), "label": LABELS} | fields)
    built.edata["label"] = torch.ones(5)
    return built


def heterograph():
    relations = {"a": EDGES, "b": ([5], [0]), "empty": ([], []), "homo": ([*EDGES[0], 5], [*EDGES[1], 0])}
    built = dgl.heterograph({("user", name, "user"): edges for name, edges in relations.items()}, {"user": 6})
    built.ndata["feat"] = torch.arange(6.0)
    return built


def typed(idtype=torch.int64):
    links = {("user", "buys", "item"): ([0, 2, 2], [1, 0, 1]), ("user", "knows", "user"): ([0], [1])}
    links |= {("shop", "sells", "item"): ([3], [0]), ("user", "asks", "shop"): ([1], [2])}
    built = dgl.heterograph(links, {"user": 3, "item": 2, "shop": 4}, idtype=idtype)
    users = {"feat": torch.arange(6.0).view(3, 2), "label": torch.tensor([0, 1, 0]), "train_mask": torch.arange(3) > 0}
    built.nodes["user"].data.update(users)
    built.nodes["item"].data["feat"] = torch.tensor([7.0, 8.0])
    return built


ROLES = torch.tensor([[0, 2], [0, 0], [1, 0], [2, 1], [2, 2], [3, 3]])
MASKS = {f"{name}_masks": role == ROLES for role, name in enumerate(("train", "val", "test"))}
SAMPLES = {
    **{form: ([graph(torch.int32)], {"formats": form}) for form in ("coo", "csr", "csc")},
    "all_forms": ([graph()], {"formats": ["coo", "csr", "csc"], "labels": {"of_graph": torch.ones(1)}}),
    "one_hot": ([graph(label=torch.eye(2)[LABELS].long(), feature=torch.arange(12.0).view(6, 2).double())], {}),
    "half": ([graph(feature=torch.arange(12.0).view(6, 2).half())], {}),
    "gadbench": ([graph(mark=ROLES[:, 0] < 3, train_mask=ROLES[:, 0] == 0, **MASKS)], {}),
    "hetero": ([heterograph()], {}),
    **{f"typed_{form}": ([typed(torch.int32)], {"formats": form}) for form in ("coo", "csr", "csc")},
    "two_graphs": ([graph(), graph()], {}),
    "two_node_types": ([dgl.heterograph({("user", "buys", "item"): EDGES})], {}),
}

with tempfile.TemporaryDirectory() as folder, ZipFile(Path(__file__).with_name("dgl_samples.zip"), "w") as archive:
    for name, (graphs, options) in SAMPLES.items():
        dgl.save_graphs(f"{folder}/{name}", graphs, **options)
        written = Path(folder, name).read_bytes()
        # DGL pads its header with whatever was in memory.
        archive.writestr(name, written[:32].ljust(4096, b"\0") + written[4096:], ZIP_DEFLATED)
