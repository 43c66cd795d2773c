"""Real processes under torchrun, with gloo on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from graphs import names_in, varied

import gadkit
from gadkit.ranks import Ranks
from gadkit.scaling.partitions import balanced_partition

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "OMP_NUM_THREADS": "1"}
FIT = ["-m", "gadkit", "fit", "store", "--detector", "bwgnn", "--set", "hidden=8"]


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def torchrun(size, *arguments, cwd=None):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(size)]
    command = [*launcher, "--master-addr", "127.0.0.1", "--master-port", free_port(), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | LOOPBACK, cwd=cwd, capture_output=True, text=True, timeout=900)


def by_hand(*arguments, cwd):
    """Two ranks with the environment that torchrun gives them, as on two machines: nothing stops one for the other."""
    shared = os.environ | LOOPBACK | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": cwd}
    return [subprocess.Popen([sys.executable, *arguments], env=shared | {"RANK": rank}, **pipes) for rank in "01"]


def scores_in(folder):
    return pd.read_csv(folder / "scores.csv", index_col="id").score[varied().ids.tolist()].to_numpy()


@pytest.fixture
def store(tmp_path):
    gadkit.prepare(varied(), out=tmp_path / "store")


@pytest.mark.parametrize("size", [2, 3])
def test_the_ranks_together_do_what_one_process_does(tmp_path, size):
    result = torchrun(size, Path(__file__).with_name("on_every_rank.py"), tmp_path)
    assert result.returncode == 0, result.stderr
    for rank in range(size):
        outcomes = json.loads((tmp_path / f"{rank}.json").read_text())
        assert outcomes and not any(outcomes.values()), "\n".join(f"{k}: {v}" for k, v in outcomes.items() if v)


def test_the_command_line(tmp_path, store):
    result = torchrun(2, *FIT, "--set", "epochs=10", "--refit", "--out", "run", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Top suspects") == 1
    assert names_in(tmp_path / "run") == ["metrics.json", "model.gadkit", "report.html", "scores.csv"]
    assert json.loads((tmp_path / "run/metrics.json").read_text())["world_size"] == 2
    alone = gadkit.detector("bwgnn", hidden=8, epochs=10).fit(varied())
    assert np.allclose(scores_in(tmp_path / "run"), alone.score(varied()), rtol=0, atol=1e-3)

    result = torchrun(2, "-m", "gadkit", "score", "run/model.gadkit", "store", "--out", "scores.csv", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert np.allclose(
        scores_in(tmp_path), gadkit.load_detector(tmp_path / "run/model.gadkit").score(varied()), atol=1e-5
    )
    assert np.allclose(scores_in(tmp_path), alone.refit(varied()).score(varied()), rtol=0, atol=1e-3)


def test_a_lost_rank_stops_the_other_and_the_rerun_ends_as_if_nothing_had_happened(tmp_path, store):
    long = [*FIT, "--set", "epochs=150", "--set", "patience=none", "--set", "dropout=0.2", "--checkpoint-every", "0"]
    assert [
        rank.communicate(timeout=600) and rank.returncode for rank in by_hand(*long, "--out", "calm", cwd=tmp_path)
    ] == [0, 0]
    for fault, timeout in ((signal.SIGKILL, "300"), (signal.SIGSTOP, "15")):
        first, second = by_hand(*long, "--timeout", timeout, "--out", "run", cwd=tmp_path)
        try:
            if fault == signal.SIGSTOP:
                assert any("Resuming" in line for line in first.stderr)
            while first.poll() is None and not any((tmp_path / "run/checkpoints").glob("[!.]*")):
                time.sleep(0.005)
            second.send_signal(fault)
            complaint = first.communicate(timeout=200)[1]
        finally:
            first.kill(), second.kill(), second.communicate()
        assert first.returncode == 1 and "Rank 0 lost contact" in complaint and "Traceback" not in complaint, complaint
        assert names_in(tmp_path / "run") == ["checkpoints"]
    outputs = [rank.communicate(timeout=600) for rank in by_hand(*long, "--out", "run", cwd=tmp_path)]
    assert "Resuming after epoch" in outputs[0][1]
    assert (scores_in(tmp_path / "run") == scores_in(tmp_path / "calm")).all()


@pytest.mark.parametrize("size", [2, 3, 7])
def test_ranks_get_about_as_many_entries(size):
    skewed = torch.rand(2, 100_000).square().mul(1000).long()
    rows = gadkit.Graph(torch.ones(1000, 1), {"r": skewed}).relations["r"].adjacency
    bounds = balanced_partition([rows], 1000, Ranks(0, size), torch.device("cpu")).bounds
    assert (bounds[0], bounds[-1]) == (0, 1000)
    assert rows.offsets[list(bounds)].diff().tolist() == pytest.approx([rows.num_entries / size] * size, rel=0.1)


@pytest.mark.parametrize("hub", [0, 2, 4])
def test_every_rank_gets_a_row(hub):
    rows = gadkit.Relation.from_rows((torch.arange(6) > hub) * 1000, torch.zeros(1000)).adjacency
    assert balanced_partition([rows], 5, Ranks(0, 5), torch.device("cpu")).bounds == (0, 1, 2, 3, 4, 5)
    with pytest.raises(gadkit.InputError, match="6 ranks cannot share"):
        balanced_partition([rows], 5, Ranks(0, 6), torch.device("cpu"))
