"""The processes that torchrun started, and what they tell each other through torch.distributed."""

import gc
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gadkit.errors import AFTER_LOST_RANK, BackendError, InputError, RankError

TIMEOUT_SECONDS = 300
_ONE_GPU_EACH = "Each rank needs a GPU of its own: ask for `cuda` without a number, and start at most one rank per GPU."


@dataclass(eq=False)
class Ranks:
    """Every rank must make the same calls in the same order."""

    rank: int
    size: int
    # Of node values, by this rank so far.
    bytes_sent: int = 0
    timeout: float = TIMEOUT_SECONDS

    def exchange(self, rows: Tensor, sent: list[int], received: list[int], out: Tensor | None = None) -> Tensor:
        """Rank r gets `sent[r]` of the rows in turn. Returns those that arrive, `received[r]` from rank r."""
        out = rows.new_empty(sum(received), *rows.shape[1:]) if out is None else out
        dist.all_to_all_single(out, rows.contiguous(), received, sent)
        self.bytes_sent += rows.nbytes - rows[: sent[self.rank]].nbytes
        return out

    def gather(self, rows: Tensor, counts: list[int]) -> Tensor:
        """The `counts[r]` rows of each rank r, one after another."""
        out = rows.new_empty(sum(counts), *rows.shape[1:])
        for rank, part in enumerate(out.split(counts)):
            if counts[rank]:
                self._broadcast(part.copy_(rows) if rank == self.rank else part, rank)
        self.bytes_sent += rows.nbytes * (self.size - 1)
        return out

    def shared_out(self, nodes: Tensor, score: Callable[[Tensor], Tensor]) -> Tensor:
        """(nodes,) float64, of which each rank works out its share."""
        shares = nodes.tensor_split(self.size)
        own = score(shares[self.rank]).double().cpu() if len(shares[self.rank]) else torch.empty(0).double()
        return self.gather(own, [len(share) for share in shares]).to(nodes.device)

    def table(self, numbers: list[int]) -> Tensor:
        """(ranks, numbers): what each rank gave."""
        return self.gather(torch.tensor([numbers]), [1] * self.size)

    def from_first(self, tensor: Tensor) -> Tensor:
        """Overwrites the tensor with rank 0's."""
        self._broadcast(tensor, 0)
        # A collective does not count as a change, so a copy on the host would stay as it was.
        torch.autograd.graph.increment_version(tensor)
        return tensor

    def bytes_from_first(self, content: bytes) -> bytes:
        memory = bytearray(int(self.from_first(torch.tensor(len(content)))))
        if self.rank == 0:
            memory[:] = content
        if memory:
            self.from_first(torch.frombuffer(memory, dtype=torch.uint8))
        return bytes(memory)

    def require_same(self, what: str, description: str) -> None:
        differs = self.table([self.bytes_from_first(description.encode()) != description.encode()])
        if differs.any():
            raise InputError(f"Rank {int(differs.long().argmax())} has other {what} than rank 0. Give all the same.")

    def _broadcast(self, tensor: Tensor, source: int) -> None:
        work = dist.broadcast(tensor, source, async_op=True)
        # Only with a timeout does NCCL's wait hold the host and raise. A broadcast ends every epoch and every scoring,
        # so nothing is kept that an aborted exchange before it has spoilt.
        if tensor.is_cuda:
            work.wait(timedelta(seconds=self.timeout))
        else:
            work.wait()


_current: ContextVar[Ranks | None] = ContextVar("ranks", default=None)
_started_group = False


def current() -> Ranks | None:
    """None outside `distributed`, and with only one process."""
    return _current.get()


def is_first() -> bool:
    ranks = current()
    return ranks is None or ranks.rank == 0


def select_gpu() -> int:
    """The number of this process's GPU, which becomes torch's current one. 0 if there is none.

    Under torchrun it follows the local rank, unless the program has made a process group of its own.
    """
    if not torch.cuda.is_available():
        return 0
    if _under_torchrun() and (_started_group or not dist.is_initialized()):
        gpus, local_ranks = torch.cuda.device_count(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if local_ranks > gpus:
            raise BackendError(f"This machine has {local_ranks} ranks, and torch sees {gpus} GPUs. {_ONE_GPU_EACH}")
        # Other launchers may show each rank only its own GPU.
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % gpus)
    return torch.cuda.current_device()


@contextmanager
def alone() -> Iterator[None]:
    """For work that this process does without the others."""
    with _using(None):
        yield


@contextmanager
def distributed(timeout: float = TIMEOUT_SECONDS) -> Iterator[int]:
    """Within it, the processes that torchrun started fit and score together. Yields this one's rank.

    Each makes the same calls with the same graph, and gets the same model and scores. One that waits for another for
    `timeout` seconds raises `RankError`. A process group that exists already is used as it is. Without torchrun,
    nothing changes.
    """
    global _started_group
    starts = not dist.is_initialized() and _under_torchrun()
    try:
        if starts:
            _started_group = True
            _start(timeout)
        several = dist.is_initialized() and dist.get_world_size() > 1
        with _using(Ranks(dist.get_rank(), dist.get_world_size(), timeout=timeout) if several else None):
            yield dist.get_rank() if several else 0
    except RuntimeError as error:
        if "Duplicate GPU detected" in str(error):
            raise BackendError(f"NCCL found two ranks on one GPU. {_ONE_GPU_EACH}") from error
        # Gloo has no exception of its own. Its messages name a source file, except when a timeout has closed a link.
        if not isinstance(error, dist.DistError) and not re.search("gloo|pair closure", str(error), re.IGNORECASE):
            raise
        raise RankError(
            f"Rank {os.environ.get('RANK', '?')} lost contact with another, which stopped or was silent for "
            f"{timeout:g} s. {AFTER_LOST_RANK} ({str(error).splitlines()[0].rpartition('] ')[2][:120]})"
        ) from error
    finally:
        if starts:
            _started_group = False
        if starts and dist.is_initialized():
            dist.destroy_process_group()
            gc.collect()


def _under_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ


def _start(timeout: float) -> None:
    # Gloo's threads can abort a process that exits while anything still holds the group. This module, which DDP
    # imports, would hold it for good as a default argument.
    import_module("torch.distributed.nn")
    with_gpus = torch.cuda.is_available() and dist.is_nccl_available()
    if with_gpus:
        # After a timeout, NCCL's watchdog then aborts the connections, and not the process as torchrun has it do.
        os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "2"
    # NCCL opens a context on a GPU only when it is first given a tensor there.
    dist.init_process_group("cpu:gloo,cuda:nccl" if with_gpus else "gloo", timeout=timedelta(seconds=timeout))


@contextmanager
def _using(ranks: Any) -> Iterator[None]:
    token = _current.set(ranks)
    try:
        yield
    finally:
        _current.reset(token)
