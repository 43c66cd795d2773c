"""Timings, gadkit's lead over each peer, and their tables, JSON and plot."""

import json
import math
import platform
import re
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from rich.table import Table
from rich.text import Text

from gadkit import __version__
from gadkit.bench.case import OURS
from gadkit.files import atomic_path
from gadkit.ops.backend import cpu_backend

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Timing(NamedTuple):
    case: str
    graph: str
    width: int
    backward: bool  # if so, the forward pass is included
    form: str
    seconds: float
    first_seconds: float  # with whatever plans the call had to build
    peak_bytes: float
    entries: int
    gathered_bytes: int

    @property
    def peer(self) -> str:
        return self.form.partition(":")[0]

    @property
    def title(self) -> str:
        return self.case + (", with backward" if self.backward else "")


@dataclass
class Results:
    machine: dict[str, str]
    bandwidth: float  # bytes per second of a plain copy
    build_seconds: dict[str, float] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)
    complete: bool = False

    @classmethod
    def for_device(cls, device: torch.device, dtype: torch.dtype, bandwidth: float) -> "Results":
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else _describe_cpu()
        return cls(
            {"hardware": hardware, "dtype": str(dtype), "gadkit": __version__, "torch": torch.__version__}, bandwidth
        )

    def cells(self) -> list[dict[str, Timing]]:
        """Per cell, each peer's fastest form."""
        cells: dict[tuple[object, ...], dict[str, Timing]] = {timing[:4]: {} for timing in self.timings}
        for timing in sorted(self.timings, key=lambda timing: timing.seconds):
            cells[timing[:4]].setdefault(timing.peer, timing)
        return list(cells.values())

    def ratios(self) -> dict[tuple[str, str], list[float]]:
        """Per case and peer, the peer's time over ours in each cell."""
        ratios = defaultdict(list)
        for cell in self.cells():
            for peer in cell.keys() - {OURS}:
                ratios[cell[OURS].title, peer].append(cell[peer].seconds / cell[OURS].seconds)
        return dict(sorted(ratios.items()))

    def detail_table(self) -> Table:
        figures = "Width", "ms", "First ms", "M edges/s", "GB/s", "Of copy", "Peak MB"
        table = Table("Op", "Graph", *figures, "Peer: ratio (its peak MB)", box=None, pad_edge=False)
        for cell in sorted(self.cells(), key=lambda cell: cell[OURS].title):
            ours = cell.pop(OURS)
            rate = ours.gathered_bytes / ours.seconds
            rates = f"{ours.entries / ours.seconds / 1e6:.0f}", f"{rate / 1e9:.1f}", f"{rate / self.bandwidth:.0%}"
            peers = (f"{name}: {t.seconds / ours.seconds:.2f}x ({t.peak_bytes / 1e6:.0f})" for name, t in cell.items())
            table.add_row(
                *(
                    ours.title,
                    Text(ours.graph),
                    str(ours.width),
                    f"{1e3 * ours.seconds:.3f}",
                    f"{1e3 * ours.first_seconds:.1f}",
                ),
                *(rates if ours.entries else ("",) * 3),
                *(f"{ours.peak_bytes / 1e6:.0f}", "; ".join(peers)),
            )
        return table

    def summary_table(self) -> Table:
        table = Table("Op", "Peer", "Geometric mean", "Worst cell", "Cells", box=None, pad_edge=False)
        for names, ratios in self.ratios().items():
            table.add_row(*names, f"{statistics.geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x", str(len(ratios)))
        return table

    def plot(self) -> "Figure":
        from matplotlib.figure import Figure

        rows = self.ratios()
        figure = Figure((10, 1.2 + 0.25 * len(rows)), layout="constrained")
        axes = figure.subplots()
        for row, ratios in enumerate(rows.values()):
            axes.plot(ratios, [row] * len(ratios), ".", color="tab:blue", alpha=0.5)
            axes.plot(statistics.geometric_mean(ratios), row, "|", color="black", markersize=12)
        axes.axvline(1, color="tab:red")
        axes.set_yticks(range(len(rows)), [" against ".join(names) for names in rows])
        axes.set(xscale="log", xlabel="Peer's time over gadkit's: cells and their geometric mean", ylim=(len(rows), -1))
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_title(self.machine["hardware"])
        return figure

    def write(self, folder: Path) -> None:
        """bench.json and bench.png."""
        summary = [
            {"op": title, "peer": peer, "geometric_mean": statistics.geometric_mean(ratios), "worst": min(ratios)}
            for (title, peer), ratios in self.ratios().items()
        ]
        timings = [
            t._asdict() | {"peak_bytes": None if math.isnan(t.peak_bytes) else t.peak_bytes} for t in self.timings
        ]
        with atomic_path(folder / "bench.json") as draft:
            draft.write_text(json.dumps(asdict(self) | {"timings": timings, "summary": summary}, indent=1))
        with atomic_path(folder / "bench.png") as draft:
            self.plot().savefig(draft, dpi=120)


def _describe_cpu() -> str:
    listing = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else []
    return f"{names[0] if names else platform.processor()}, {cpu_backend()}, {torch.get_num_threads()} threads"
