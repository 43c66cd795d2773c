"""Peak memory of `gadkit fit` on a made-up bag of words: python benchmarks/sparse_features.py --detector bwgnn

Further arguments go to `gadkit fit`, which also scores every node, explains the top suspects and writes the report.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp

_WORDS_PER_NODE, _TELLING_WORDS = 30, 20


def write_graph(path: Path, nodes: int, words: int, labelled: bool) -> None:
    """One node in twenty is an anomaly. Half of those use one of a few words that others seldom do."""
    random = np.random.default_rng(0)
    y, used = random.random(nodes) < 0.05, random.integers(words, size=(nodes, _WORDS_PER_NODE))
    used[y & (random.random(nodes) < 0.5), 0] %= _TELLING_WORDS
    places = np.repeat(np.arange(nodes), _WORDS_PER_NODE), used.ravel()
    x = sp.csr_array((np.ones(used.size, np.float32), places), (nodes, words))
    parts = {f"x_{part}": getattr(x, part) for part in ("data", "indices", "indptr", "shape")}
    np.savez(path, edges=random.integers(nodes, size=(2 * nodes, 2)), **parts, **({"y": y} if labelled else {}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--nodes", type=int, default=50_000)
    parser.add_argument("--words", type=int, default=20_000)
    parser.add_argument("--unlabelled", action="store_true")
    sizes, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        write_graph(Path(folder, "words.npz"), sizes.nodes, sizes.words, not sizes.unlabelled)
        command = [sys.executable, "-m", "gadkit", "fit", "words.npz", "--out", "results", *options]
        subprocess.run(command, cwd=folder, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{sizes.nodes:,} × {sizes.words:,}: {peak / 1e9:.2f} GB, {usage.ru_utime + usage.ru_stime:.0f} s of CPU time"
    )


if __name__ == "__main__":
    main()
