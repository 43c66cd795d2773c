import os
import struct
import subprocess
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

import gadkit
from gadkit.io import anomaly_types

# The graph that write_dgl_samples.py describes too.
INDEX = np.array([[0, 0, 3, 2, 4], [1, 2, 1, 4, 0]])
PAIRS = {(0, 1), (0, 2), (1, 3), (2, 4), (0, 4)}
X = np.arange(12.0).reshape(6, 2)
Y = np.array([0, 1, 0, 0, 1, 0])
A = sp.csc_array((np.ones(5), INDEX), (6, 6))


def pairs(links):
    index = links.edge_index if isinstance(links, gadkit.Relation) else links
    return {(min(pair), max(pair)) for pair in zip(*index.tolist(), strict=True) if pair[0] != pair[1]}


def assert_is_the_sample(graph):
    assert {name: pairs(relation) for name, relation in graph.relations.items()} == {"edges": PAIRS}
    assert (graph.x.tolist(), graph.y.tolist()) == (X.tolist(), Y.tolist())


def parts(graph):
    return [[nodes.tolist() for nodes in split.parts.values()] for split in graph.splits]


def assert_refused(path, cause):
    with pytest.raises(gadkit.InputError, match=cause) as refusal:
        gadkit.load(path)
    assert str(path) in str(refusal.value)


def zipped(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def write(tmp_path):
    """Saves the sample in a format, with some of its arrays replaced. For "dgl", it takes a sample's name."""

    def save(kind, sample="coo", **arrays):
        path = tmp_path / f"graph.{kind}"
        if kind == "npz":
            np.savez(path, **{"node_features": X, "node_labels": Y, "edges": INDEX.T} | arrays)
        elif kind == "mat":
            scipy.io.savemat(path, arrays or {"Attributes": X, "Network": A, "Label": Y}, do_compression=True)
        elif kind == "pt":
            tensors = {"x": torch.tensor(X), "y": torch.tensor(Y), "edge_index": torch.tensor(INDEX)}
            torch.save(tensors | arrays, path)
        else:
            with ZipFile(Path(__file__).with_name("dgl_samples.zip")) as samples:
                path.write_bytes(samples.read(sample))
        return path

    return save


every_format = pytest.mark.parametrize("kind", ["npz", "mat", "pt", "dgl"])


@every_format
def test_contents_decide_the_format_zipped_or_not(write, kind, tmp_path):
    path = write(kind).rename(tmp_path / "graph.bin")
    assert_is_the_sample(gadkit.load(path))
    members = {"set/graph": path.read_bytes(), "set/Readme.md": "Notes", "__MACOSX/set/._graph": "twin"}
    assert_is_the_sample(gadkit.load(str(zipped(tmp_path / "set.zip", members))))


@every_format
@pytest.mark.parametrize("in_zip", [False, True])
def test_a_file_cut_at_any_length_is_refused(write, kind, in_zip, tmp_path):
    # Cut between two of its variables, a .mat is a valid file; with the matrix last it never is a graph.
    path = write(kind, Label=Y, Attributes=X, Network=A) if kind == "mat" else write(kind)
    path = zipped(tmp_path / "set.zip", {path.name: path.read_bytes()}) if in_zip else path
    whole = path.read_bytes()
    for length in {*range(12), *range(0, len(whole), 7 if len(whole) < 4096 else 17), len(whole) - 8}:
        path.write_bytes(whole[:length])
        assert_refused(path, "empty|truncated|damaged|not an|has no")


@every_format
def test_damaged_bytes_give_a_graph_or_an_input_error(write, kind):
    path, random, refused = write(kind, "all_forms"), np.random.default_rng(0), 0
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for position in random.integers(4096 * (kind == "dgl"), len(whole), 100):
        np.where(np.arange(len(whole)) == position, ~whole, whole).tofile(path)
        try:
            assert gadkit.load(path).num_nodes == 6
        except gadkit.InputError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.npz", b"", "empty"),
        ("edges.csv", b"source,target\n1,2\n", "--nodes and --edges"),
        ("nodes.tsv.gz", b"\x1f\x8b", "--nodes and --edges"),
        ("page.npz", b"<!doctype html>", "not an .npz"),
        ("pickle.pt", b"\x80\x04]\x94.", "not an .npz"),
        ("page.mat", b"<!doctype html>" * 20, "damaged"),
        ("new.mat", b"MATLAB 7.3".ljust(124) + b"\x00\x02IM", "-v7"),
    ],
)
def test_foreign_files_are_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, cause)


def test_missing_files_folders_and_ambiguous_archives_are_refused(tmp_path):
    assert_refused(tmp_path / "absent.npz", "No such file")
    assert_refused(tmp_path, "directory")
    assert_refused(zipped(tmp_path / "two.zip", {"a.mat": "1", "b.mat": "2"}), "a.mat, b.mat")
    assert_refused(zipped(tmp_path / "table.zip", {"edges.csv": "1,2"}), "--edges")
    inner = zipped(tmp_path / "inner.zip", {"a.mat": "1"}).read_bytes()
    assert_refused(zipped(tmp_path / "outer.zip", {"inner.zip": inner}), "Unpack it")


def test_an_archive_is_not_unpacked_outside_its_scratch_folder(write, tmp_path):
    outside = tmp_path / "outside.mat"
    archive = zipped(tmp_path / "set.zip", {"../" * 12 + str(outside): write("mat").read_bytes()})
    assert_is_the_sample(gadkit.load(archive))
    assert not outside.exists()


@pytest.mark.parametrize("kind", ["npz", "pt"])
def test_pickled_code_never_runs(write, kind, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    assert_refused(write(kind, x=np.array([Payload()]) if kind == "npz" else Payload()), "never loaded")
    assert not (tmp_path / "ran").exists()


def test_claimed_sizes_are_checked_before_allocating(write, tmp_path):
    with ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (2**40, 2)})
    assert_refused(tmp_path / "huge.npz", "claims shape")
    assert_refused(write("pt", x=torch.ones(1, 1).expand(2**30, 2**10)), "claims shape")
    assert_refused(write("mat", X=sp.csc_array((2**31 - 1, 2**10)), A=A), "claims shape")
    path = write("dgl")
    path.write_bytes(path.read_bytes().replace(struct.pack("<3Q", 6, 2, 48), struct.pack("<3Q", 2**40, 2, 2**43)))
    assert_refused(path, "8,796,093,022,208 more bytes")
    archive = bytearray(zipped(tmp_path / "set.zip", {"graph": "1"}).read_bytes())
    struct.pack_into("<I", archive, archive.index(b"PK\x01\x02") + 24, 2**31)
    path.write_bytes(archive)
    assert_refused(path, "claims to unpack")


@pytest.mark.filterwarnings("error")
def test_stored_splits_come_as_masks_in_rows(write):
    roles = np.array([[0, 0, 1, 1, 2, 2], [2, 1, 0, 2, 1, 0]])
    graph = gadkit.load(write("npz", train_masks=roles == 0, val_masks=roles == 1, test_masks=roles == 2))
    assert parts(graph) == [[[0, 1], [2, 3], [4, 5]], [[2, 5], [1, 4], [0, 3]]]


def test_overlapping_splits_are_left_out_with_a_warning(write):
    with pytest.warns(UserWarning, match="overlap"):
        assert gadkit.load(write("npz", train_mask=Y == 0, val_mask=Y >= 0)).splits == ()


def test_dgraph_fin(tmp_path):
    arrays = {"x": X, "y": np.array([[0], [1], [2], [3], [1], [0]]), "edge_index": INDEX.T}
    arrays |= {"edge_type": [1, 11, 1, 4, 4], "edge_timestamp": [1, 2, 3, 4, 5]}
    np.savez(tmp_path / "dgraphfin.npz", **arrays, train_mask=[1, 0], valid_mask=[4], test_mask=[5])
    graph = gadkit.load(tmp_path / "dgraphfin.npz")
    assert graph.y.tolist() == [0, 1, -1, -1, 1, 0]
    assert parts(graph) == [[[0, 1], [4], [5]]]
    expected = {"type_1": {(0, 1), (1, 3)}, "type_4": {(2, 4), (0, 4)}, "type_11": {(0, 2)}}
    assert {name: pairs(relation) for name, relation in graph.relations.items()} == expected


@given(
    keys=st.sampled_from([("Network", "Attributes", "Label"), ("A", "X", "gnd"), ("homo", "features", "label")]),
    sparse=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    label_shape=st.sampled_from([(1, 6), (6, 1)]),
    dtype=st.sampled_from([np.float64, np.uint8]),
)
def test_mat_spellings_and_storage(write, keys, sparse, label_shape, dtype):
    dense = [array.astype(dtype) for array in (3 * A.toarray(), X, Y.reshape(label_shape))]
    stored = [sp.csc_array(array) if is_sparse else array for array, is_sparse in zip(dense, sparse, strict=True)]
    graph = gadkit.load(write("mat", **dict(zip(keys, stored, strict=True)), about={"cell": ["unused"]}))
    assert_is_the_sample(graph)
    assert graph.relations["edges"].weights is None


@pytest.mark.parametrize(
    ("num_nodes", "names", "unlabelled"),
    [(11_944, ("upu", "usu", "uvu"), 3_305), (11_945, ("upu", "usu", "uvu"), 0), (11_944, ("rur", "rtr", "rsr"), 0)],
)
def test_mat_relations_replace_their_union_and_amazon_has_unlabelled_users(write, num_nodes, names, unlabelled):
    nets = {f"net_{name}": sp.eye_array(num_nodes, k=k + 1, format="csc") for k, name in enumerate(names)}
    labels = (np.arange(num_nodes) >= 11_000)[None].astype(np.uint8)
    features = sp.csc_array(np.ones((num_nodes, 1)))
    graph = gadkit.load(write("mat", homo=sum(nets.values()), features=features, label=labels, **nets))
    edges = {name: relation.num_edges for name, relation in graph.relations.items()}
    assert edges == {name: net.nnz for name, net in nets.items()}
    assert graph.y.tolist() == [-1] * unlabelled + labels[0, unlabelled:].tolist()


def test_no_damaged_byte_of_an_uncompressed_mat_crashes_the_reader(tmp_path):
    path, refused = tmp_path / "graph.mat", 0
    scipy.io.savemat(path, {"X": X, "A": A, "gnd": Y})
    assert_is_the_sample(gadkit.load(path))
    whole = np.fromfile(path, np.uint8)
    for position in range(124, len(whole)):
        np.where(np.arange(len(whole)) == position, ~whole, whole).tofile(path)
        try:
            assert gadkit.load(path).num_nodes == 6
        except gadkit.InputError:
            refused += 1
    assert refused > 100


def test_errors_in_the_contents_name_the_cause(write):
    assert_refused(write("mat", X=X, other=A), "no adjacency matrix.*holds X, other")
    assert_refused(write("mat", X=X[:5], A=A), r"shape \(6, 6\)")
    assert_refused(write("npz", edges=INDEX.T + 2), "out of range")
    assert_refused(write("npz", node_labels=Y * 2), "row 1 has 2")
    assert_refused(write("mat", A=A, other=X), "no features")


def test_injected_anomalies_keep_their_types_apart(write):
    path = write("pt", x=torch.ones(8, 1), y=torch.tensor([0, 1, 2, 3, 0, 0, 0, 0]))
    assert gadkit.load(path).y.tolist() == [0, 1, 1, 1, 0, 0, 0, 0]
    assert anomaly_types(path).tolist() == [0, 1, 2, 3, 0, 0, 0, 0]


def test_a_majority_of_twos_is_not_taken_for_anomalies(write):
    assert_refused(write("pt", y=torch.tensor([0, 1, 2, 2, 2, 2])), "Labels must be")


@pytest.mark.parametrize("as_zip", [True, False])
def test_files_saved_by_pyg(tmp_path, as_zip):
    classes = pytest.importorskip("torch_geometric.data")
    nodes, edges = {"x": torch.tensor(X), "y": torch.tensor(Y)}, {"edge_index": torch.tensor(INDEX)}
    for saved in (
        classes.Data(**nodes, **edges),
        classes.HeteroData({"user": nodes, ("user", "edges", "user"): edges}),
    ):
        torch.save(saved, tmp_path / "data.pt", _use_new_zipfile_serialization=as_zip)
        assert_is_the_sample(gadkit.load(tmp_path / "data.pt"))


@pytest.mark.parametrize("sample", ["coo", "csr", "csc", "all_forms", "one_hot", "half"])
def test_dgl_storage_forms_and_types(write, sample):
    assert_is_the_sample(gadkit.load(write("dgl", sample)))


@pytest.mark.parametrize(("sample", "bit", "number"), [("coo", 1, 1), ("csr", 2, 2), ("csc", 4, 3)])
def test_dgl_files_from_before_the_forms_were_bits(write, sample, bit, number):
    path = write("dgl", sample)
    new, old = (struct.pack("<QII", 0xDD2E60F0F6B4A127, *form) for form in ((bit, 1), (number, 0)))
    assert new in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(new, old))
    assert_is_the_sample(gadkit.load(path))


def test_gadbench_masks_are_splits_and_unmarked_nodes_are_unlabelled(write):
    graph = gadkit.load(write("dgl", "gadbench"))
    assert parts(graph) == [[[0, 1], [2], [3, 4]], [[1, 2], [3], [0, 4]]]
    assert graph.y.tolist() == [0, 1, 0, 0, 1, -1]


def test_dgl_heterograph_loses_its_union(write):
    graph = gadkit.load(write("dgl", "hetero"))
    assert {name: pairs(links) for name, links in graph.relations.items()} == {
        "a": PAIRS,
        "b": {(0, 5)},
        "empty": set(),
    }
    assert (graph.x.shape, graph.y) == ((6, 1), None)


def test_a_dgl_file_of_two_graphs_is_refused(write):
    assert_refused(write("dgl", "two_graphs"), "2 graphs")


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_dgl_node_types(write, form):
    graph, nan = gadkit.load(write("dgl", f"typed_{form}")), np.nan
    ids = graph.ids_of(torch.arange(9)).tolist()
    assert ids == ["item:0", "item:1", "shop:0", "shop:1", "shop:2", "shop:3", "user:0", "user:1", "user:2"]
    links = {"buys": {(1, 6), (0, 8), (1, 8)}, "knows": {(6, 7)}, "sells": {(0, 5)}, "asks": {(4, 7)}}
    assert {name: pairs(each) for name, each in graph.relations.items()} == links
    assert graph.feature_names == ("item: feature 0", "user: feature 0", "user: feature 1", "node type")
    np.testing.assert_array_equal(graph.x[[1, 2, 8]], [[8, nan, nan, 0], [nan, nan, nan, 1], [nan, 4, 5, 2]])
    assert (graph.y.tolist(), graph.splits[0].train.tolist()) == ([-1] * 6 + [0, 1, 0], [7, 8])


def test_dgl_node_types_without_features(write):
    graph = gadkit.load(write("dgl", "two_node_types"))
    assert (graph.type_names, graph.feature_names) == (("item", "user"), ("neighbours", "node type"))


@pytest.mark.parametrize(
    ("name", "nodes", "edges", "features", "anomalies", "splits"),
    [
        ("tolokers.npz", 11_758, [519_000], 10, 2_566, 10),
        ("amazon_upu.mat", 10_224, [175_608], 25, 693, 0),
        ("fdcompcn.zip", 5_317, [2_774, 380, 521], 57, 559, 1),
        ("reddit.pt.zip", 10_984, [78_516], 64, 366, 0),
        ("books.pt.zip", 1_418, [3_695], 21, 28, 0),
        ("disney.pt.zip", 124, [335], 28, 6, 0),
        ("disney_dgl.bin", 124, [335], 28, 6, 20),
        ("enron.pt.zip", 13_533, [176_987], 18, 5, 0),
        ("inj_cora.pt.zip", 2_708, [5_574], 1_433, 138, 1),
    ],
)
def test_public_files(data, name, nodes, edges, features, anomalies, splits):
    graph = gadkit.load(data / name)
    assert [relation.num_edges for relation in graph.relations.values()] == edges
    assert (*graph.x.shape, graph.y.sum(), len(graph.splits)) == (nodes, features, anomalies, splits)


def test_fdcompcn_equals_what_dgl_reads(data):
    graph, oracle = gadkit.load(data / "fdcompcn.zip"), np.load(data / "fdcompcn_as_read_by_dgl.npz")
    assert np.array_equal(graph.x, oracle["ndata_feature"])
    assert np.array_equal(graph.y, oracle["ndata_label"])
    assert parts(graph) == [[oracle[f"ndata_{name}_mask"].nonzero()[0].tolist() for name in ("train", "valid", "test")]]
    for name, relation in graph.relations.items():
        assert pairs(relation) == pairs(oracle[f"edges_{name}"])
        assert relation.weights is None


def test_both_copies_of_disney_agree_without_pyg_or_dgl(data):
    program = """
import sys
sys.modules.update(torch_geometric=None, dgl=None, networkx=None)
import gadkit
a, b = map(gadkit.load, sys.argv[1:])
assert a.x.equal(b.x) and a.y.equal(b.y) and a.relations["edges"].edge_index.equal(b.relations["edges"].edge_index)
"""
    subprocess.run([sys.executable, "-c", program, data / "disney.pt.zip", data / "disney_dgl.bin"], check=True)


@pytest.mark.parametrize(
    ("kind", "arrays", "named"),
    [
        ("npz", {"edge_timestamp": np.arange(5), "test_mask": Y == 0}, "'edge_timestamp', 'test_mask'"),
        ("mat", {"X": X, "A": A, "gnd": Y, "Class": Y}, "'Class'"),
        ("pt", {"edge_attr": torch.ones(5, 2), "time": torch.arange(5)}, "'edge_attr', 'time'"),
    ],
)
def test_data_that_the_graph_leaves_out_is_named(write, kind, arrays, named):
    with pytest.warns(UserWarning, match=f"leaves out {named}\\."):
        assert_is_the_sample(gadkit.load(write(kind, **arrays)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["npz", "mat", "pt"])
@pytest.mark.parametrize("form", ["{}_mask", "idx_{}"])
def test_every_format_gives_its_split(write, kind, form):
    masks = {part: np.arange(6) // 2 == at for at, part in enumerate(("train", "val", "test"))}
    arrays = {form.format(part): mask if "mask" in form else np.flatnonzero(mask) for part, mask in masks.items()}
    arrays = {name: torch.tensor(each) for name, each in arrays.items()} if kind == "pt" else arrays
    graph = gadkit.load(write(kind, **arrays, **({"X": X, "A": A} if kind == "mat" else {})))
    assert parts(graph) == [[[0, 1], [2, 3], [4, 5]]]
    assert parts(graph.subgraph(torch.tensor([5, 0, 1]))) == [[[1, 2], [], [0]]]


def test_a_mat_is_read_where_scipy_gives_coordinates(write, monkeypatch):
    path, loadmat = write("mat"), scipy.io.loadmat
    monkeypatch.setattr(scipy.io, "loadmat", lambda *args, **kwargs: loadmat(*args, **kwargs) | {"Network": A.tocoo()})
    assert_is_the_sample(gadkit.load(path))
