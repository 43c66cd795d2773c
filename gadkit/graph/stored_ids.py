"""Ids as one run of bytes, which can lie in a file and be read a few at a time."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gadkit.graph.adjacency import entries_in
from gadkit.graph.mapped import take

# The byte 0xFF, which UTF-8 never uses, as Python's surrogateescape spells it.
_END = "\udcff"


@dataclass(frozen=True)
class StoredIds:
    offsets: Tensor  # (N + 1,) int64
    text: Tensor  # uint8: each id in UTF-8, followed by 0xFF

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        begins, ends = (take(self.offsets, torch.from_numpy(rows + side)) for side in (0, 1))
        joined = take(self.text, entries_in(begins, ends - begins)[1]).numpy().tobytes()
        return np.array(joined.decode(errors="surrogateescape").split(_END)[:-1], np.dtypes.StringDType())


def encoded(ids: np.ndarray) -> Tensor:
    """The `text` for these ids."""
    return torch.frombuffer(
        bytearray((_END.join(ids.tolist()) + _END).encode(errors="surrogateescape")), dtype=torch.uint8
    )
