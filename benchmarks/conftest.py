"""Times rival forms of one computation after checking that they agree, and prints gadkit's lead over each peer."""

import math
from collections import defaultdict

import pytest
import torch
from grid import DEVICE

# suite → cell → form → best seconds
TIMES = defaultdict(lambda: defaultdict(dict))


@pytest.fixture
def race(benchmark):
    def run(suite, cell, form, forms):
        """`forms` maps names to functions. Names that start alike, up to a colon, are one peer at its best."""
        if form not in forms:
            pytest.skip(f"{form} is not available here")
        torch.manual_seed(0)
        ours, theirs = forms["gadkit"](), forms[form]()
        tolerance = 3e-2 if ours.dtype == torch.bfloat16 else 1e-4
        assert (ours.flatten() - theirs.flatten()).norm() <= tolerance * ours.norm()
        del ours, theirs

        # A GPU call is timed in a run of ten, so that waiting for the device is a small part of it.
        calls = 10 if DEVICE == "cuda" else 1

        def timed():
            for _ in range(calls):
                forms[form]()
            if DEVICE == "cuda":
                torch.cuda.synchronize()

        benchmark.group = f"{suite}, {cell}"
        benchmark.pedantic(timed, rounds=2 if form.startswith("torch-scatter") else 7, warmup_rounds=DEVICE == "cuda")
        peer, times = form.split(":")[0], TIMES[suite][cell]
        times[peer] = min(benchmark.stats["min"] / calls, times.get(peer, math.inf))

    return run


def pytest_terminal_summary(terminalreporter):
    where = torch.cuda.get_device_name() if DEVICE == "cuda" else f"CPU, {torch.get_num_threads()} threads"
    for suite, cells in TIMES.items():
        terminalreporter.section(f"{suite} ({where}; best ms, and the peer's time over ours)")
        leads = defaultdict(list)
        for cell, times in cells.items():
            ours = times.get("gadkit", math.nan)
            line = f"{cell:16} gadkit {1e3 * ours:8.3f}"
            for peer in sorted(times.keys() - {"gadkit"}):
                leads[peer].append(times[peer] / ours)
                line += f" | {peer} {1e3 * times[peer]:9.3f} {leads[peer][-1]:6.2f}x"
            terminalreporter.line(line)
        for peer, ratios in leads.items():
            mean = math.prod(ratios) ** (1 / len(ratios))
            terminalreporter.line(f"against {peer}: geometric mean {mean:.2f}x, worst cell {min(ratios):.2f}x")
