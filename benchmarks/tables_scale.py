"""Time and peak memory of `gadkit fit`, from CSV files to scores: python benchmarks/tables_scale.py NODES EDGES

Further arguments go to `gadkit fit`. The tables are made up, and writing them is not timed.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

# One account in fifty is a fraud. Frauds differ a little in two columns, and pay each other more often than chance.
_ACCOUNTS = """
SELECT 'acct-' || i AS account, 'u' || hash(i, 1) || '@example.com' AS email,
    DATE '2025-03-31' - (uniform(i, 2) * 2000)::INT AS opened,
    ['web', 'app', 'branch', 'affiliate'][1 + (hash(i, 3) % 4)::INT] AS channel,
    'dev-' || hash(i, 4) % ({nodes} // 2) AS device,
    CASE WHEN uniform(i, 5) > 0.03 THEN round(exp(8 * uniform(i, 6)), 2) END AS balance,
    (40 * uniform(i, 7) + 10 * (i % 50 = 0)::INT)::INT AS logins,
    round(0.8 * uniform(i, 8) + 0.2 * (i % 50 = 0)::INT, 3) AS night_share,
    CASE WHEN uniform(i, 9) < 0.6 THEN (i % 50 = 0)::INT END AS fraud
FROM range({nodes}) numbers(i)
"""
_PAYMENTS = """
SELECT 'acct-' || s AS sender, 'acct-' || CASE WHEN s % 50 = 0 AND uniform(i, 3) < 0.3 THEN r - r % 50 ELSE r END
    AS receiver, round(exp(7 * uniform(i, 4)), 2) AS amount,
    TIMESTAMP '2025-04-01' + to_seconds((uniform(i, 5) * 90 * 86400)::INT) AS time
FROM (
    SELECT i, floor(uniform(i, 11) * {nodes})::INT AS s, floor(uniform(i, 12) ** 2 * {nodes})::INT AS r
    FROM range({edges}) numbers(i)
)
"""


def write_tables(folder: Path, nodes: int, edges: int) -> None:
    with duckdb.connect(config={"memory_limit": "1GB", "autoinstall_known_extensions": False}) as db:
        db.execute("CREATE MACRO uniform(i, salt) AS hash(hash(i * 16 + salt)) % 1000003 / 1000003")
        for name, query in (("accounts.csv", _ACCOUNTS), ("payments.csv", _PAYMENTS)):
            db.sql(query.format(nodes=nodes, edges=edges)).write_csv(str(folder / name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", type=int)
    parser.add_argument("edges", type=int)
    sizes, options = parser.parse_known_args()
    command = [sys.executable, "-m", "gadkit", "fit", "--out", "results"]
    command += ["--nodes", "accounts.csv", "--edges", "payments.csv", "--label", "fraud", "--link-by", "device"]
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), sizes.nodes, sizes.edges)
        start = time.perf_counter()
        subprocess.run([*command, *options], cwd=folder, check=True)
        seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{sizes.nodes:,} nodes, {sizes.edges:,} edges: {seconds:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of CPU), peak memory {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    main()
