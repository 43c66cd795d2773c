"""Between host and GPU without making the host wait.

The host needs the sizes of what it launches. So a tensor of node numbers on a GPU may carry a copy of itself on the
host, from which sizes are worked out while the GPU is busy. On a CPU a tensor is its own copy.
"""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import accumulate
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

T = TypeVar("T")
# Takes a tensor, or anything that `upload` does, and returns it elsewhere.
Move = Callable[[Any], Any]

_ALIGNMENT = 256  # bytes, as torch's allocator gives


def on_host(tensor: Tensor) -> Tensor:
    """The values, which must not be written to. It waits for the GPU once per change, and never after `upload`.

    Like autograd, it misses a change that comes through `.data`, a collective or another library.
    """
    if tensor.is_cpu or tensor.is_inference():
        return tensor.cpu()
    version, copy = getattr(tensor, "host_copy", (None, tensor))
    return copy if version == tensor._version else on_host(with_host_copy(tensor, tensor.cpu()))


def with_host_copy(tensor: Tensor, copy: Tensor) -> Tensor:
    if not (tensor.is_cpu or tensor.is_inference()):
        vars(tensor)["host_copy"] = tensor._version, copy
    return tensor


def borrowed(value: T) -> T:
    """An op's argument, on which no copy will be left behind: the caller may change it in ways that go unseen."""
    is_bare = isinstance(value, Tensor) and value.is_cuda and not hasattr(value, "host_copy")
    return cast(T, cast(Tensor, value).detach()) if is_bare else value


def on_both(compute: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`compute(*tensors)`, with a copy on the host."""
    result = compute(*tensors)
    return result if result.is_cpu else with_host_copy(result, compute(*map(on_host, tensors)))


def select(values: Tensor, mask: Tensor) -> Tensor:
    """`values[mask]`, with a copy on the host."""
    copy = on_host(values)[on_host(mask)]
    return copy if values.is_cpu else with_host_copy(values[places_of(mask, len(copy))], copy)


def places_of(mask: Tensor, count: int) -> Tensor:
    """Where a mask holds, if it does so `count` times."""
    # On a GPU, nonzero_static of an empty tensor crashes older releases of torch.
    return mask.nonzero_static(size=count)[:, 0] if count else mask.new_empty(0, dtype=torch.int64)


def distinct(nodes: Tensor) -> Tensor:
    """`nodes.unique()`, with a copy on the host."""
    if nodes.is_cpu:
        return nodes.unique()
    ordered = on_both(lambda some: some.sort().values, nodes)
    return select(ordered, on_both(lambda some: some.diff(prepend=some[:1] - 1) != 0, ordered))


def upload(value: T, device: torch.device) -> T:
    """`value` on the device, by one copy that runs beside the work that is queued there.

    It may be a tensor, an object with a method `moved(move)`, or tuples, lists and mappings of those.
    """
    if device.type == "cpu":
        return value
    found: dict[int, Tensor] = {}
    _moved(value, lambda tensor: found.setdefault(id(tensor), tensor) if tensor.layout == torch.strided else tensor)
    if device.type != "cuda" or not found:
        return _moved(value, lambda tensor: tensor.to(device))
    sent = dict(zip(found, _in_one_copy(list(found.values()), device), strict=True))
    return _moved(value, lambda tensor: sent[id(tensor)] if id(tensor) in sent else tensor.to(device))


def _moved(value: T, convert: Callable[[Tensor], Tensor]) -> T:
    """What is shared within `value` stays shared."""
    done: dict[int, tuple[Any, Any]] = {}

    def move(item: Any) -> Any:
        if id(item) not in done:
            # The item is kept, so that no other takes its id.
            done[id(item)] = item, rebuilt(item)
        return done[id(item)][1]

    def rebuilt(item: Any) -> Any:
        if isinstance(item, Tensor) and not hasattr(item, "moved"):
            return convert(item) if item.is_cpu else item
        if isinstance(item, Mapping):
            return {key: move(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return getattr(item, "_make", type(item))(map(move, item))
        return item.moved(move) if hasattr(item, "moved") else item

    return move(value)


def _in_one_copy(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    *starts, size = accumulate((each.nbytes + -each.nbytes % _ALIGNMENT for each in tensors), initial=0)

    def views(block: Tensor) -> list[Tensor]:
        places = zip(starts, tensors, strict=True)
        return [block[start : start + each.nbytes].view(each.dtype).view(each.shape) for start, each in places]

    try:
        staged = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    except RuntimeError:
        # The system grants only so much page-locked memory. From any other, the host waits for the copy.
        staged = torch.empty(size, dtype=torch.uint8)
    copies = [place.copy_(tensor) for place, tensor in zip(views(staged), tensors, strict=True)]
    block = _beside_queued_work(staged, device) if size and staged.is_pinned() else staged.to(device)
    return list(map(with_host_copy, views(block), copies))


def _beside_queued_work(staged: Tensor, device: torch.device) -> Tensor:
    working, copying = torch.cuda.current_stream(device), _copy_stream(device)
    with torch.cuda.stream(copying):
        block = staged.to(device, non_blocking=True)
    working.wait_stream(copying)
    # Or the copying stream would reuse the block while kernels still read it.
    block.record_stream(working)
    return block


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
