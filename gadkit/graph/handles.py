"""Tensors that stand for a relation's structure, since registered ops accept only tensors and scalars.

An op looks the structure up when it runs, so plans built on demand stay out of `torch.compile`'s sight.
"""

import itertools
import weakref
from typing import TypeAlias, cast

import numpy as np
import torch
from torch import Tensor

from gadkit.graph.adjacency import Adjacency
from gadkit.graph.cliques import Cliques
from gadkit.graph.partition import Partitioned

Structure: TypeAlias = Adjacency | Cliques

_numbers = itertools.count()
_structures: dict[int, Structure | Partitioned] = {}


def handle_for(structure: Structure | Partitioned) -> Tensor:
    """The structure lives as long as the handle's memory, which autograd keeps until the backward pass."""
    number = next(_numbers)
    memory = np.array([number])
    _structures[number] = structure
    weakref.finalize(memory, _structures.pop, number)
    with torch.inference_mode(False):
        return torch.from_numpy(memory)


def linear_structure_of(handle: Tensor) -> Structure | Partitioned:
    """For the sums, which also run on a partitioned graph."""
    return _structures[int(handle)]


def structure_of(handle: Tensor) -> Structure:
    structure = linear_structure_of(handle)
    return structure.refuse() if isinstance(structure, Partitioned) else structure


def adjacency_of(handle: Tensor) -> Adjacency:
    """For ops on single edges, whose public functions have refused shared keys already."""
    return cast(Adjacency, structure_of(handle))
