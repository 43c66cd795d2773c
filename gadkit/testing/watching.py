"""Watches the tensors that some work reads and makes. Unlike time and resident size, they are the same in every run."""

import tracemalloc
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

Work = Callable[[], object]
# These read all of a tensor, though their result is small.
_REDUCTIONS = {"all", "amax", "amin", "any", "count_nonzero", "equal", "max", "mean", "min", "nonzero", "norm", "sum"}


class _Watcher(TorchFunctionMode):
    """Tells `note` the name, the tensor arguments and the tensor results of each call to torch."""

    def __init__(self, note: Callable[[str, list[Tensor], list[Tensor]], None]) -> None:
        super().__init__()
        self.note = note

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self.note(getattr(function, "__name__", ""), _dense([*args, *(kwargs or {}).values()]), _dense([result]))
        return result


def _dense(values: list[Any]) -> list[Tensor]:
    flat = (each for value in values for each in (value if isinstance(value, list | tuple) else [value]))
    return [each for each in flat if isinstance(each, Tensor) and each.layout == torch.strided]


def largest_allocation(work: Work) -> int:
    """In bytes: the largest tensor that `work` makes, or its peak in NumPy and Python if that is more."""
    sizes = {0}
    tracemalloc.start()
    try:
        with _Watcher(lambda name, given, made: sizes.update(each.untyped_storage().nbytes() for each in made)):
            work()
        return max(*sizes, tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()


def values_handled(work: Work) -> int:
    """How many values `work` writes to new tensors, or reduces. Views count nothing."""
    total = 0

    def note(name: str, given: list[Tensor], made: list[Tensor]) -> None:
        nonlocal total
        known = {each.untyped_storage() for each in given}
        new = [each for each in made if each.untyped_storage() not in known]
        total += sum(each.numel() for each in (given if name in _REDUCTIONS else new))

    with _Watcher(note):
        work()
    return total


def parameters_read(work: Work) -> set[Tensor]:
    read: set[Tensor] = set()

    def note(name: str, given: list[Tensor], made: list[Tensor]) -> None:
        read.update(each for each in given if made and isinstance(each, nn.Parameter))

    with _Watcher(note):
        work()
    return read


def trainable_tensors(root: object) -> Iterator[tuple[Tensor, nn.Module | None, str]]:
    """Each parameter within reach of `root`'s attributes, with the nearest module that holds it, and the attribute."""
    seen: set[tuple[int, int]] = set()
    waiting: list[tuple[Any, nn.Module | None, str]] = [(root, None, "")]
    while waiting:
        value, holder, name = waiting.pop()
        if (key := (id(value), id(holder))) in seen or isinstance(value, type | ModuleType):
            continue
        seen.add(key)
        if isinstance(value, Tensor):
            if isinstance(value, nn.Parameter) or (value.requires_grad and value.is_leaf):
                yield value, holder, name
        elif isinstance(value, nn.Module):
            # One that its holder has not registered is looked at from there too.
            if holder is not None and value not in holder.children():
                waiting += [(each, holder, name) for each in value.parameters()]
            waiting += [(each, value, attribute) for attribute, each in vars(value).items()]
        elif isinstance(value, Mapping | list | tuple | set):
            waiting += [(each, holder, name) for each in (value.values() if isinstance(value, Mapping) else value)]
        else:
            waiting += [(each, holder, name) for each in getattr(value, "__dict__", {}).values()]
