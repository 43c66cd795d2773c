"""Every download here comes from a server on this machine."""

import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pooch
import pytest
import scipy.io
import scipy.sparse as sp
import torch

import gadkit
from gadkit.io.datasets import DATA_SETS


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    served, requests = tmp_path / "served", []
    served.mkdir()

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, code="-", size="-"):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("GADKIT_MIRROR", address)
        monkeypatch.setenv("GADKIT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        yield SimpleNamespace(folder=served, requests=requests, address=address, cache=tmp_path / "cache")
        server.shutdown()


def write_stand_in(path, num_nodes=6):
    """A path graph in the layout of the published file of that name."""
    x, y, index = (
        np.ones((num_nodes, 2)),
        np.arange(num_nodes) % 5 == 1,
        np.arange(num_nodes - 1) + np.array([[0], [1]]),
    )
    if path.suffix != ".zip":
        with path.open("wb") as file:
            np.savez(file, node_features=x, node_labels=y, edges=index.T)
        return
    with ZipFile(path, "w") as archive, archive.open(path.stem if ".pt" in path.name else "Set.mat", "w") as member:
        if ".pt" in path.name:
            torch.save({"x": torch.tensor(x), "y": torch.tensor(y), "edge_index": torch.tensor(index)}, member)
        else:
            net, inner = sp.eye_array(num_nodes, k=1, format="csc"), path.with_suffix(".mat")
            scipy.io.savemat(inner, {"features": sp.csc_array(x), "label": y[None], "net_rur": net, "homo": net})
            member.write(inner.read_bytes())


@pytest.mark.parametrize("name", [name for name, data_set in DATA_SETS.items() if not data_set.by_hand])
def test_a_data_set_is_downloaded_once(mirror, name):
    write_stand_in(mirror.folder / DATA_SETS[name].file)
    for spelling in (name, name.upper()):
        graph = gadkit.load(spelling)
        assert (graph.y.tolist(), [links.num_edges for links in graph.relations.values()]) == ([0, 1, 0, 0, 0, 0], [5])
    assert mirror.requests == [f"/{DATA_SETS[name].file}"]
    assert [path.name for path in mirror.cache.iterdir()] == [DATA_SETS[name].file]


def test_an_existing_path_wins_over_a_name(mirror, tmp_path):
    write_stand_in(tmp_path / "reddit", num_nodes=9)
    assert gadkit.load("reddit").num_nodes == 9
    (tmp_path / "amazon").mkdir()
    for source, cause in [("amazon", "directory"), ("./books", "No such file"), ("tolokers.npz", "No such file")]:
        with pytest.raises(gadkit.InputError, match=cause):
            gadkit.load(source)
    assert mirror.requests == []


def test_an_offline_user_learns_the_address_and_the_place(mirror, monkeypatch):
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{never_listening.getsockname()[1]}"
        monkeypatch.setenv("GADKIT_MIRROR", address)
        with pytest.raises(gadkit.InputError) as refusal:
            gadkit.load("yelpchi")
        assert f"{address}/FraudYelp.zip" in str(refusal.value)
        assert str(mirror.cache / "FraudYelp.zip") in str(refusal.value)
        write_stand_in(mirror.cache / "FraudYelp.zip")
        assert gadkit.load("yelpchi").num_nodes == 6


def test_without_a_mirror_the_publishers_address_is_used(monkeypatch):
    def offline(self, url, *arguments):
        raise ConnectionError("offline")

    monkeypatch.setattr(pooch.HTTPDownloader, "__call__", offline)
    monkeypatch.delenv("GADKIT_MIRROR")
    with pytest.raises(gadkit.InputError, match=r"https://data\.dgl\.ai/dataset/FraudAmazon\.zip"):
        gadkit.load("amazon")


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "404"), (b"<html>Log in", "not an"), (b"PK\x03\x04", "truncated")]
)
def test_a_failed_download_is_not_cached(mirror, content, cause):
    if content:
        (mirror.folder / "tolokers.npz").write_bytes(content)
    with pytest.raises(gadkit.InputError, match=cause):
        gadkit.load("tolokers")
    assert list(mirror.cache.iterdir()) == []
    write_stand_in(mirror.folder / "tolokers.npz")
    assert gadkit.load("tolokers").num_nodes == 6


def test_a_set_that_is_fetched_by_hand(mirror):
    with pytest.raises(gadkit.InputError, match=r"dgraph\.xinye\.com.*dgraphfin\.npz"):
        gadkit.load("DGraph-Fin")
    write_stand_in(mirror.cache / "dgraphfin.npz")
    assert (gadkit.load("DGraph-Fin").num_nodes, mirror.requests) == (6, [])


def test_a_misspelt_name():
    with pytest.raises(gadkit.InputError, match="Did you mean 'yelpchi'"):
        gadkit.load("yelp-chi")
