"""Runs cases over graphs: agreement first, then time and memory."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

import torch

from gadkit.bench.case import OURS, Case, Cell
from gadkit.bench.grid import EdgeList
from gadkit.bench.results import Results, Timing
from gadkit.cost import measure
from gadkit.graph import Relation
from gadkit.ops.memory import empty, release_spare_memory
from gadkit.progress import progress_bar

_MOST_ROUNDS = 15
_BANDWIDTH_FLOATS = 1 << 26


def run(
    cases: Sequence[Case],
    graphs: Mapping[str, Callable[[], EdgeList]],
    device: torch.device,
    widths: Sequence[int] = (),
    dtype: torch.dtype = torch.float32,
    backward: bool = True,
    seconds_per_form: float = 0.5,
    wanted: Callable[[str], bool] = lambda form: True,
) -> Results:
    """`widths` default to each case's own. `wanted` chooses among the peers' forms by name."""
    results = Results.for_device(device, dtype, _bandwidth(device))

    def relations() -> Iterator[tuple[str, Relation, list[Case]]]:
        for name, make in graphs.items() if any(case.own_graph is None for case in cases) else ():
            edges = make()
            with measure(device) as cost:
                relation = edges.relation().to(device)
            results.build_seconds[name] = cost.seconds
            yield name, relation, [case for case in cases if case.own_graph is None]
        yield from (("built-in", case.own_graph().to(device), [case]) for case in cases if case.own_graph)

    total = sum(len(widths or case.widths) * (1 if case.own_graph else len(graphs)) for case in cases)
    # The whole grid takes a while, so Ctrl-C keeps the cells that are finished.
    with suppress(KeyboardInterrupt), progress_bar("Timing", total) as advance:
        for name, relation, chosen in relations():
            for case in chosen:
                for width in widths or case.widths:
                    cell = Cell(case, relation, width, dtype)
                    forms = [form for form in cell.forms if form == OURS or wanted(form)]
                    if forms:
                        results.timings += _race(cell, name, forms, False, seconds_per_form)
                    if forms and backward and case.differentiable:
                        results.timings += _race(cell, name, forms, True, seconds_per_form)
                    del cell
                    advance(f"{case.name}, {name}, width {width}")
        results.complete = True
    return results


def _race(cell: Cell, graph: str, forms: Sequence[str], backward: bool, seconds_per_form: float) -> list[Timing]:
    device, first, peaks = cell.x.device, {}, {}
    for form in sorted(forms, key=lambda form: form != OURS):
        release_spare_memory()
        with measure(device) as cost:
            result = cell.call(form, backward)
        first[form], peaks[form] = cost.seconds, cost.peak_bytes
        if form == OURS:
            ours = result
        cell.check(form, result, ours)
    del ours, result

    # The forms take turns, so that a slow spell of the machine falls on all of them.
    best, spent = dict(first), dict.fromkeys(forms, 0.0)
    for turn in range(_MOST_ROUNDS):
        for form in forms:
            # A form that is far behind gets one warm call, and is not worth waiting for again.
            least_turns = 3 if best[form] < 10 * best[OURS] else 1
            if turn < least_turns or spent[form] + best[form] < seconds_per_form:
                seconds = _seconds(partial(cell.call, form, backward), device, best[form])
                best[form], spent[form] = min(best[form], seconds), spent[form] + seconds
    place = cell.case.name, graph, cell.x.shape[1], backward
    work = (1 + backward) * cell.entries, (1 + backward) * cell.gathered_bytes
    return [Timing(*place, form, best[form], first[form], peaks[form], *work) for form in forms]


def _seconds(call: Callable[[], object], device: torch.device, expected: float) -> float:
    """A short call is timed in a run of calls, so that waking threads or waiting for a GPU is a small part of it."""
    calls = min(20, math.ceil(0.005 / expected))
    start = time.perf_counter()
    for _ in range(calls):
        call()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return (time.perf_counter() - start) / calls


def _bandwidth(device: torch.device) -> float:
    """Bytes read and written per second by a plain copy that no cache holds."""
    source, target = (empty(torch.empty(0, device=device), _BANDWIDTH_FLOATS).zero_() for _ in range(2))
    return 2 * source.nbytes / min(_seconds(lambda: target.copy_(source), device, 1e-3) for _ in range(5))
