"""Time and memory of the commands on a store, on Linux. Each step runs in processes of its own.

python benchmarks/large_graphs.py FOLDER prepare NODES EDGES FEATURES [--labelled SHARE] [OPTIONS OF gadkit prepare]
python benchmarks/large_graphs.py FOLDER fit RANKS [OPTIONS OF gadkit fit]
python benchmarks/large_graphs.py FOLDER epochs RANKS [--detector NAME] [--set KEY=VALUE]...
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("folder", type=Path)
parser.add_argument("step", choices=["prepare", "fit", "epochs", "rank"])
parser.add_argument("sizes", type=int, nargs="*")
parser.add_argument("--labelled", type=float, default=1.0)
arguments, options = parser.parse_known_args()
folder, store = arguments.folder, arguments.folder / "store"


def write_tables(nodes, edges, features):
    """One node in twenty is a fraud. Degrees follow a power law, and the hubs are spread over the rows."""
    import duckdb

    def uniform(salt):
        return f"((hash(i * {features + 3} + {salt}) >> 11) / 2 ** 53)"

    def end(salt):
        return f"floor({uniform(salt)} ** 1.5 * {nodes})::BIGINT * 1000003 % {nodes}"

    columns = ", ".join(f"({uniform(at)} + 0.05 * (i % 20 = 0)::INT)::FLOAT AS f{at}" for at in range(features))
    label = f"CASE WHEN {uniform(-1)} < {arguments.labelled} THEN (i % 20 = 0)::INT END AS fraud"
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect(config={"memory_limit": "4GB"}) as db:
        db.sql(f"SELECT i AS id, {label}, {columns} FROM range({nodes}) t(i)").write_parquet(f"{folder}/nodes.parquet")
        pairs = db.sql(f"SELECT {end(-2)} AS source, {end(-3)} AS target FROM range({edges}) t(i)")
        pairs.write_parquet(f"{folder}/edges.parquet")


def watch(command, ranks=1):
    """Starts the ranks as torchrun would. Private memory leaves out the pages of files, which ranks share."""
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29617", "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": str(ranks)}
    start, peaks = time.perf_counter(), [{"RssAnon": 0, "VmHWM": 0} for _ in range(ranks)]
    running = [
        subprocess.Popen([sys.executable, *map(str, command)], env=os.environ | meeting | {"RANK": str(rank)})
        for rank in range(ranks)
    ]
    while any(process.poll() is None for process in running):
        for process, peak in zip(running, peaks, strict=True):
            with suppress(OSError):
                for name, size in re.findall(
                    r"(RssAnon|VmHWM):\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
                ):
                    peak[name] = max(peak[name], int(size) * 1024 / 1e9)
        time.sleep(0.01)
    if any(process.returncode for process in running):
        sys.exit("The command failed.")
    memory = "; ".join(f"{peak['RssAnon']:.2f} GB private, {peak['VmHWM']:.2f} GB resident" for peak in peaks)
    print(f"{time.perf_counter() - start:.1f} s. Peak per rank: {memory}")


def time_epochs():
    import gadkit
    from gadkit import ranks
    from gadkit.cli.options import parse_settings
    from gadkit.training import loop

    parser.add_argument("--detector", default="bwgnn")
    parser.add_argument("--set", action="append")
    given, train_epoch, figures = parser.parse_args(), loop.train_epoch, []

    def timed(strategy, *others):
        start, sent = time.perf_counter(), getattr(strategy.ranks, "bytes_sent", 0)
        loss = train_epoch(strategy, *others)
        figures.append((time.perf_counter() - start, getattr(strategy.ranks, "bytes_sent", 0) - sent))
        return loss

    loop.train_epoch = timed
    with gadkit.distributed():
        gadkit.detector(given.detector, **{"epochs": 4} | parse_settings(given.set)).fit(gadkit.load(store))
        if ranks.is_first():
            seconds, sent = map(statistics.median, zip(*figures[1:] or figures, strict=True))
            print(f"An epoch: {seconds:.2f} s, and rank 0 sends {sent / 1e6:,.0f} MB of node values.")


if arguments.step == "prepare":
    write_tables(*arguments.sizes)
    tables = ["--nodes", folder / "nodes.parquet", "--edges", folder / "edges.parquet", "--label", "fraud"]
    watch(["-m", "gadkit", "prepare", *tables, "--out", store, *options])
elif arguments.step == "fit":
    watch(["-m", "gadkit", "fit", store, "--out", folder / "run", *options], *arguments.sizes)
elif arguments.step == "epochs":
    watch([__file__, folder, "rank", *options], *arguments.sizes)
else:
    time_epochs()
