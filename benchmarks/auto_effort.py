"""Whether a smaller graph takes `gadkit fit` longer than a larger one: python benchmarks/auto_effort.py [NODES ...]

Each size has the made-up tables of tables_scale.py, with ten edges per node, or with --demo those of `gadkit demo`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables_scale import write_tables

from gadkit.cli.demo_tables import demo_tables, write_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("nodes", type=int, nargs="*", default=[5_000, 15_000, 30_000, 59_000, 61_000, 120_000, 200_000])
parser.add_argument("--demo", action="store_true")
arguments, seconds = parser.parse_args(), []

for nodes in sorted(arguments.nodes):
    edges = "transactions.csv" if arguments.demo else "payments.csv"
    command = [sys.executable, "-m", "gadkit", "fit", "--nodes", "accounts.csv", "--edges", edges, "--label", "fraud"]
    with tempfile.TemporaryDirectory() as folder:
        for name, columns in demo_tables(nodes).items() if arguments.demo else ():
            write_table(Path(folder, name), columns)
        if not arguments.demo:
            write_tables(Path(folder), nodes, 10 * nodes)
        start = time.perf_counter()
        subprocess.run([*command, "--link-by", "device", "--out", "run"], cwd=folder, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    print(f"{nodes:,} nodes: {seconds[-1]:.1f} s", flush=True)
worst = max(each / min(seconds[place:]) for place, each in enumerate(seconds))
print(f"A graph takes at most {worst:.2f} times as long as a larger one.")
