"""The public graphs in the folder that GADKIT_TEST_DATA names."""

import os
from pathlib import Path

import numpy as np

import gadkit

FOLDER = Path(os.environ.get("GADKIT_TEST_DATA", "data"))


def load(name):
    return gadkit.load(next(path for path in sorted(FOLDER.glob(f"{name}.*"))))


def split_of(name, graph, trial):
    """Row `trial` of splits.npz (0 train, 1 validation, 2 test) if the folder has one, else a seeded 40/20/40 split."""
    stored = np.load(FOLDER / "splits.npz") if (FOLDER / "splits.npz").exists() else {}
    if name not in stored:
        return gadkit.Split.stratified(graph.y, seed=trial)
    return gadkit.Split(*(stored[name][trial] == role for role in range(3)))
