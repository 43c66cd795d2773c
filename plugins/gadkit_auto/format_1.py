"""Reads an ensemble from a model file of format 1, which has fixed families and its own names."""

import re
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from gadkit.training import Schema, tensors_under
from gadkit_auto.tree_text import with_checked_trees

_FAMILIES = ("neighbour-statistics", "beta-bands", "neighbour-labels")
_STATISTICS = (("mean", "gap", "spread", "highest", "lowest", "second_mean"), ("low_band", "middle_band", "high_band"))
# The bits of a split's `decision_type` that LightGBM sets if its column is a category, or had missing values.
_CATEGORICAL_OR_MISSING = 0b1101


def upgraded(
    schema: Schema, saved: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """What today's `export` would give for the same model."""
    tensors = with_checked_trees(tensors)
    layout, scale = saved["layout"], tensors_under("scale.", tensors)
    places = {name: (family, at) for family, names in enumerate(_STATISTICS) for at, name in enumerate(names)}
    derived = [
        (view, places[name][0], places[name][1] * len(layout["signals"]) + signal)
        for view, name, signal in layout["features"]
    ]
    derived += [
        (view, 2, at) for view in layout["label_views"] for at in range(6 if view < len(schema.relations) else 3)
    ]
    numbers = [layout["signal_columns"][place] for place in scale["numeric"].tolist()]
    complete = {column for column in _never_missing(saved, tensors) if column < schema.num_features}
    fills = {
        column: median for column, median in zip(numbers, scale["median"].tolist(), strict=True) if column in complete
    }
    pipeline = layout | {"choices": [(name, {}) for name in _FAMILIES], "derived": derived, "seed": 0}
    pipeline |= {"counted": sorted(set(range(schema.num_features)) - complete), "own_fills": list(fills.items())}
    members = [
        {"trees" if key == "columns" else key: value for key, value in each.items()} for each in saved["members"]
    ]
    # The network's log-odds were moved by those of the base rate.
    (slope, intercept), second = saved["lines"]
    shift = slope * saved["network"]["weight"] * float(logit(layout["base_rate"])) if saved["network"] else 0
    network = saved["network"] and saved["network"] | {"weights": (saved["network"]["weight"], 0.0)}
    tensors = tensors | {f"pipeline.scale.{name}": tensor for name, tensor in scale.items()}
    tensors["pipeline.families.2.base_rate"] = torch.tensor(layout["base_rate"], dtype=torch.float64)
    scalings = [(slope, intercept + shift), second]
    return saved | {"pipeline": pipeline, "members": members, "scalings": scalings, "network": network}, tensors


def _never_missing(saved: dict[str, Any], tensors: dict[str, Tensor]) -> set[int]:
    """The numeric own values that, by the trees' splits, had no missing value in training."""
    own, complete = saved["layout"]["own_columns"], set()
    for number, member in enumerate(saved["members"]):
        text = tensors[f"trees.{number}"].numpy().tobytes().decode()
        features, kinds = (
            np.array(" ".join(re.findall(f"^{key}=(.*)$", text, re.MULTILINE)).split(), int)
            for key in ("split_feature", "decision_type")
        )
        complete.update(np.array(member["columns"])[features[kinds & _CATEGORICAL_OR_MISSING == 0]].tolist())
    return {own[place] for place in complete if place < len(own)}
