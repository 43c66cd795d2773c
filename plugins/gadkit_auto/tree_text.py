"""Checks the trees of a file of format 1, which has no digest. LightGBM would abort or hang on damaged ones."""

import re

import numpy as np
import torch
from torch import Tensor

_HEADER = re.compile(
    r"(tree\nversion=v\d+\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\nmax_feature_idx=(\d+)\n"
    r"objective=binary sigmoid:1\nfeature_names=[\w ]+\nfeature_infos=[-+.:\[\]\w ]+\n)(?:tree_sizes=[\d ]*\n)?\n"
)
_PER_SPLIT = ["split_feature", "split_gain", "threshold", "decision_type", "left_child", "right_child"]
_PER_SPLIT += ["internal_value", "internal_weight", "internal_count"]
_PER_LEAF = ("leaf_value", "leaf_weight", "leaf_count")


def with_checked_trees(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    texts = {name: each.numpy().tobytes().decode() for name, each in tensors.items() if name.startswith("trees.")}
    checked = {name: bytearray(checked_tree_text(text).encode()) for name, text in texts.items()}
    return tensors | {name: torch.frombuffer(text, dtype=torch.uint8) for name, text in checked.items()}


def checked_tree_text(text: str) -> str:
    """The text for `lightgbm.Booster`. Raises ValueError unless it holds well-formed trees for two classes."""
    header = _HEADER.match(text)
    if header is None or "\nend of trees\n" not in text:
        raise ValueError("the trees have no proper start or end")
    body = text[header.end() : text.index("end of trees\n")]
    for number, tree in enumerate(body.split("\n\n\n")[:-1]):
        fields = dict(line.split("=") for line in tree.split("\n"))
        values = {name: np.array(field.split(" ") if field else [], float) for name, field in fields.items()}
        if not tree.isascii() or not _is_tree(values, int(header[2]) + 1):
            raise ValueError(f"tree {number} is malformed")
    if not body.endswith("\n\n\n"):
        raise ValueError("the last tree is malformed")
    # Without the trees' sizes LightGBM reads on one thread, from which it can raise an error instead of aborting.
    # The training parameters after the trees are of no use to scoring.
    return f"{header[1]}\n{body}end of trees\n"


def _is_tree(values: dict[str, np.ndarray], width: int) -> bool:
    leaves, sets = (int(values.get(name, np.array([-1])).item()) for name in ("num_leaves", "num_cat"))
    if leaves < 1 or sets < 0:
        return False
    lengths = dict.fromkeys(("Tree", "num_leaves", "num_cat", "is_linear", "shrinkage"), 1)
    lengths |= dict.fromkeys(_PER_SPLIT, leaves - 1) | dict.fromkeys(_PER_LEAF, leaves)
    bounds = values.get("cat_boundaries", np.zeros(1))
    if sets:
        lengths |= {"cat_boundaries": sets + 1, "cat_threshold": int(bounds[-1:].item())}
    found = {name: len(each) for name, each in values.items()}
    if leaves == 1:
        return found.keys() == lengths.keys() and found["leaf_value"] == 1 and not values["is_linear"].any()
    if found != lengths or values["is_linear"].any():
        return False
    children = np.sort(np.concatenate([values["left_child"], values["right_child"]]))
    return bool(
        # Each leaf, and each split but the root, is the child of exactly one split.
        np.array_equal(children, np.r_[-leaves:0, 1 : leaves - 1])
        and np.isin(values["split_feature"], np.arange(width)).all()
        and np.isin(values["threshold"][values["decision_type"] % 2 == 1], np.arange(sets)).all()
        and (np.diff(bounds, prepend=0) >= 0).all()
    )
