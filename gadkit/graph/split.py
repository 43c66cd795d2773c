"""Which nodes train, which select, and which only measure."""

import itertools

import numpy as np
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph.arrays import ArrayLike, as_array, as_integers, require_nodes
from gadkit.torch_state import default_modes


class Split:
    """Disjoint training, validation and test nodes, given as boolean masks or indices and held as sorted indices."""

    @default_modes()
    def __init__(self, train: ArrayLike, val: ArrayLike, test: ArrayLike | None = None) -> None:
        self._mask_lengths: dict[str, int] = {}
        self.train = self._indices("train", train)
        self.val = self._indices("val", val)
        self.test = self._indices("test", test)
        for (first, left), (second, right) in itertools.combinations(self.parts.items(), 2):
            common = left[torch.isin(left, right)]
            if len(common):
                raise InputError(f"The split's {first} and {second} nodes overlap: node {common[0]} is in both.")

    @classmethod
    def stratified(cls, y: ArrayLike, train: float = 0.4, val: float = 0.2, seed: int = 0) -> "Split":
        """Each class is shared out in the same proportions; the rest is the test set. Unlabelled nodes stay out."""
        if not (train > 0 and val >= 0 and train + val <= 1):
            raise InputError(f"The shares must be positive and add up to at most 1, got train={train}, val={val}.")
        labels, random = as_array(y, "y"), np.random.default_rng(seed)
        shares = []
        for label in (0, 1):
            nodes = random.permutation(np.flatnonzero(labels == label))
            # However rare a class is, training sees it, and validation does if a second node exists.
            num_train = max(1, round(train * len(nodes)))
            num_val = max(val > 0, round(val * len(nodes)))
            shares.append(np.split(nodes, [num_train, num_train + num_val]))
        return cls(*(np.concatenate(pair) for pair in zip(*shares, strict=True)))

    @property
    def parts(self) -> dict[str, Tensor]:
        return {"train": self.train, "val": self.val, "test": self.test}

    def check(self, num_nodes: int) -> None:
        """Refuse a split that was made for another number of nodes."""
        for name, length in self._mask_lengths.items():
            if length != num_nodes:
                raise InputError(f"The split's {name} mask has length {length}, but the graph has {num_nodes} nodes.")
        for name, nodes in self.parts.items():
            require_nodes(nodes.numpy(), num_nodes, f"The split's {name} set")

    def _indices(self, name: str, nodes: ArrayLike | None) -> Tensor:
        what = f"The split's {name} nodes"
        array = as_array([] if nodes is None else nodes, what)
        if array.ndim != 1:
            raise InputError(f"{what} must be one mask or one list of indices, got shape {array.shape}.")
        if array.dtype == bool:
            self._mask_lengths[name] = len(array)
            return torch.from_numpy(np.flatnonzero(array))
        indices = torch.from_numpy(as_integers(array, what).astype(np.int64)).unique()
        if len(indices) < len(array):
            raise InputError(f"{what} repeat an index. If they are a mask of zeros and ones, make it boolean.")
        return indices

    def __repr__(self) -> str:
        return f"Split({', '.join(f'{len(nodes):,} {name}' for name, nodes in self.parts.items())})"
