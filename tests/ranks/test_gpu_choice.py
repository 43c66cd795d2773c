"""Which GPU a rank takes, and what becomes of NCCL's errors. One process plays rank 1, in a stand-in group."""

import os
import sys
from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

import gadkit
from gadkit import ranks
from gadkit.errors import BackendError, RankError
from gadkit.graph import on_host
from gadkit.ops.backend import cuda_problem

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif("second_device" not in sys.modules, reason="needs the simulated GPUs"),
]


@pytest.fixture(autouse=True)
def group(monkeypatch):
    made = []
    variables = {"RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    for name, value in (variables | {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "1"}).items():
        monkeypatch.setenv(name, value)
    for name, stand_in in {
        "is_nccl_available": lambda: True,
        "init_process_group": lambda backend, timeout: made.append(backend),
        "destroy_process_group": made.clear,
        "is_initialized": lambda: bool(made),
        "get_rank": lambda: 1,
        "get_world_size": lambda: 2,
    }.items():
        monkeypatch.setattr(dist, name, stand_in)
    cuda_problem.cache_clear()
    sys.modules["second_device"].ledger["context"].clear()
    yield made
    torch.cuda.set_device(0)


def contexts():
    return {where for _, where in sys.modules["second_device"].ledger["context"]}


def test_a_rank_opens_only_its_own_gpu():
    early = gadkit.detector("gcn", device="cuda")
    torch.cuda.set_device(0)
    with gadkit.distributed():
        late = gadkit.detector("gcn", device="cuda")
    assert early.device == late.device == torch.device("cuda", torch.cuda.current_device()) == torch.device("cuda:1")
    assert contexts() == {"cuda:1"}


def test_ranks_on_the_cpu_touch_no_gpu_however_many_they_are(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with gadkit.distributed():
        gadkit.detector("gcn", device="cpu")
    assert (torch.cuda.current_device(), contexts()) == (0, set())


def test_more_ranks_than_gpus_are_refused(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with pytest.raises(BackendError, match="3 ranks, and torch sees 2 GPUs"):
        gadkit.detector("gcn", device="cuda")
    assert not contexts()


def test_a_launcher_may_show_each_rank_one_gpu(monkeypatch):
    monkeypatch.delenv("LOCAL_WORLD_SIZE")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert gadkit.detector("gcn", device="cuda").device == torch.device("cuda:0")


def test_a_program_with_its_own_group_keeps_its_choice(group):
    group.append("nccl")
    with gadkit.distributed():
        assert gadkit.detector("gcn", device="cuda").device == torch.device("cuda:0")
    assert os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] == "1"


@pytest.mark.parametrize(
    ("complaint", "error", "text"),
    [
        ("[Rank 1] Watchdog caught collective operation timeout", RankError, "silent for 7 s"),
        ("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000", BackendError, "GPU of its own"),
    ],
)
def test_nccls_failures_are_raised_where_results_are_gathered(monkeypatch, complaint, error, text):
    def wait(timeout=None):
        # NCCL's own returns at once unless it is given a timeout.
        if timeout == timedelta(seconds=7):
            raise dist.DistBackendError(complaint)

    monkeypatch.setattr(dist, "broadcast", lambda *_, async_op: SimpleNamespace(wait=wait))
    with pytest.raises(error, match=text), gadkit.distributed(timeout=7):
        assert os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] == "2"
        ranks.current().gather(torch.ones(1, device="cuda:1"), [1, 1])


def test_a_copy_on_the_host_follows_what_the_first_rank_sends(monkeypatch):
    def broadcast(tensor, source, async_op):
        tensor.data.fill_(7)
        return SimpleNamespace(wait=lambda timeout: None)

    monkeypatch.setattr(dist, "broadcast", broadcast)
    buffer = torch.zeros(1, device="cuda:1")
    assert on_host(buffer) == 0
    assert on_host(ranks.Ranks(1, 2).from_first(buffer)) == 7
