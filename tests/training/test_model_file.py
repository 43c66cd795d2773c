"""Damage to a model file is an error, and never other scores or the end of the process."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import gadkit
from gadkit import InputError
from gadkit.graph import fraud_rings
from gadkit.training import model_file

GRAPH = fraud_rings(100, fraud_share=0.2)
FORMAT_1 = Path(__file__).parents[1] / "models" / "v1"


@pytest.fixture
def path(tmp_path):
    gadkit.detector("mlp", epochs=1, hidden=2).fit(GRAPH).save(tmp_path / "model.gadkit")
    return tmp_path / "model.gadkit"


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def test_any_flipped_bit_is_found_before_a_parser_runs(path, monkeypatch):
    whole = path.read_bytes()
    monkeypatch.setattr(model_file, "load", pytest.fail)
    for bit in range(8 * len(whole)):
        with pytest.raises(ValueError, match="digest"):
            model_file.decode(flipped(whole, bit))
    for bit in (0, 100, 8 * 60, 8 * len(whole) - 1):
        path.write_bytes(flipped(whole, bit))
        with pytest.raises(InputError, match="damaged"):
            gadkit.load_detector(path)


def test_the_file_is_safetensors_and_the_same_each_time(path, tmp_path):
    with safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["gadkit"])["format_version"] == 2
    gadkit.load_detector(path).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_a_truncated_or_foreign_file_is_named(path, tmp_path):
    whole, (description, tensors) = path.read_bytes(), model_file.read_model(path)
    del description["sha256"]
    save_file(tensors, tmp_path / "stripped", {"gadkit": json.dumps(description)})
    save_file({"weight": torch.ones(1)}, tmp_path / "foreign")
    torch.save({}, tmp_path / "pickled")
    others = [(tmp_path / name).read_bytes() for name in ("stripped", "foreign", "pickled")]
    old = (FORMAT_1 / "mlp.gadkit").read_bytes()
    for content in (b"", whole[:7], whole[:200], whole[:-1], whole + b"\0", old[:-1], old[:200], *others):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"model\.gadkit is truncated, damaged or not a gadkit model"):
            gadkit.load_detector(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format_version": 99}, "Upgrade"), ({"detector": "gone"}, "'gone'.*install"), ({"learned": {}}, "damaged")],
)
def test_a_model_that_cannot_be_opened_says_what_to_do(path, change, cause):
    description, tensors = model_file.read_model(path)
    path.write_bytes(model_file.encode(description | change, tensors))
    with pytest.raises(InputError, match=cause):
        gadkit.load_detector(path)


def test_a_tree_of_format_1_that_would_abort_the_process_is_an_error(path):
    path.write_bytes((FORMAT_1 / "auto.gadkit").read_bytes().replace(b"num_leaves=4", b"num_leaves=5", 1))
    with pytest.raises(InputError, match="damaged"):
        gadkit.load_detector(path)


@pytest.mark.parametrize("name", ["bwgnn", "auto"])
def test_a_column_of_format_1_that_does_not_exist_is_called_damage(path, name):
    content = bytearray((FORMAT_1 / f"{name}.gadkit").read_bytes())
    start = 8 + int.from_bytes(content[:8], "little")
    (entry,) = (each for key, each in json.loads(content[8:start]).items() if key.endswith("indicator_columns"))
    content[start + entry["data_offsets"][0]] ^= 64
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        gadkit.load_detector(path).score(gadkit.Graph(torch.ones(5, 3)))


def test_damaged_trees_of_format_1_are_refused_or_can_be_walked():
    import lightgbm
    from gadkit_auto.tree_text import checked_tree_text

    whole = load_file(FORMAT_1 / "auto.gadkit")["learned.trees.0"].numpy().tobytes()
    booster, random = lightgbm.Booster(model_str=whole.decode()), np.random.default_rng(0)
    table, refused = random.normal(size=(20, booster.num_feature())), 0
    checked = lightgbm.Booster(model_str=checked_tree_text(whole.decode()))
    assert np.array_equal(checked.predict(table), booster.predict(table))
    for bit in random.integers(8 * whole.index(b"end of trees"), size=200):
        try:
            lightgbm.Booster(model_str=checked_tree_text(flipped(whole, bit).decode())).predict(table)
        except (ValueError, lightgbm.basic.LightGBMError):
            refused += 1
    assert refused > 100
