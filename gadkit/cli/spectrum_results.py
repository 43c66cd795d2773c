"""Prints a spectrum as tables and writes it as files."""

import csv
import json
from pathlib import Path

import numpy as np
from rich.table import Column, Table

from gadkit.analysis import DropExperiment, Spectrum
from gadkit.cli.results import console
from gadkit.files import atomic_path
from gadkit.graph import Graph
from gadkit.io.scores import spreadsheet_safe

_FEATURES_SHOWN = 15
_HEADINGS = {
    "high_frequency_area": ("High-frequency\narea", ".3f"),
    "low_frequency_ratio": ("Energy up to\nλ = {cutoff:.3g}", ".1%"),
    "change_without_anomalies": ("Area without\nanomalies", "+.1%"),
    "change_without_random": ("Area without\nrandom nodes", "+.1%"),
    "lowest_random_change": ("The lowest\nrandom draw", "+.1%"),
}


def print_spectrum(graph: Graph, result: Spectrum, drop: DropExperiment | None) -> None:
    console.print(repr(graph), soft_wrap=True)
    for name, relation in result.relations.items():
        cutoff, figures = _figures(result, drop, name)
        headings = [Column(_HEADINGS[key][0].format(cutoff=cutoff), justify="right") for key in figures]
        table = Table("Feature", *headings, box=None)
        rows = (
            np.argsort(-relation.high_frequency_area, kind="stable") if drop is None else drop.relations[name].ranking
        )
        for row in rows[:_FEATURES_SHOWN]:
            cells = [_cell(values[row], _HEADINGS[key][1]) for key, values in figures.items()]
            table.add_row(result.features[row], *cells)
        if len(rows) > _FEATURES_SHOWN:
            table.add_row(f"({len(rows) - _FEATURES_SHOWN:,} more)")
        table.add_row("Median of all", *(_cell(_median(values), _HEADINGS[key][1]) for key, values in figures.items()))
        console.print(f"\n{name}: {result.laplacian} Laplacian, {'exact' if relation.exact else 'approximate'} energy")
        if isolated := int((graph.relations[name].degree == 0).sum()):
            console.print(f"{isolated:,} nodes have no neighbour here, and add energy at one frequency of their own.")
        console.print(table)
    if result.skipped:
        shown = ", ".join(result.skipped[:_FEATURES_SHOWN]) + (", ..." if result.skipped[_FEATURES_SHOWN:] else "")
        console.print(f"\nLeft out, being zero or missing on every node: {shown}")


def write_spectrum(out: Path, result: Spectrum, drop: DropExperiment | None) -> None:
    whole = result.to_dict() | {"drop_experiment": None if drop is None else drop.to_dict()}
    with (
        atomic_path(out / "spectrum.png") as picture,
        atomic_path(out / "spectrum.json") as json_file,
        atomic_path(out / "spectrum.csv") as csv_file,
    ):
        result.plot(drop).savefig(picture, dpi=120)
        json_file.write_text(json.dumps(whole, allow_nan=False) + "\n")
        _write_csv(csv_file, result, drop)
    console.print(f"\nWrote spectrum.png, spectrum.csv and spectrum.json to {out}", soft_wrap=True)


def _write_csv(path: Path, result: Spectrum, drop: DropExperiment | None) -> None:
    relations, features = (spreadsheet_safe(list(names)) for names in (result.relations, result.features))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        for position, name in enumerate(result.relations):
            cutoff, figures = _figures(result, drop, name)
            if position == 0:
                writer.writerow(["relation", "feature", "cutoff", *figures])
            rows = np.ma.masked_invalid(np.column_stack(list(figures.values()))).tolist()
            writer.writerows(
                [relations[position], feature, cutoff, *row] for feature, row in zip(features, rows, strict=True)
            )


def _figures(result: Spectrum, drop: DropExperiment | None, name: str) -> tuple[float, dict[str, np.ndarray]]:
    """The cutoff, which ends the lowest quarter of the bins, and one value per feature under each CSV heading."""
    relation = result.relations[name]
    cutoff = float(f"{relation.bin_edges[max(1, len(relation.bin_edges) // 4)]:.3g}")
    figures = [relation.high_frequency_area, relation.low_frequency_ratio(cutoff)]
    if drop is not None:
        changes = drop.relations[name]
        figures += [changes.anomaly_change, changes.random_change, changes.random_changes.min(0)]
    return cutoff, dict(zip(_HEADINGS, figures, strict=False))


def _median(values: np.ndarray) -> float:
    return np.nan if np.isnan(values).all() else float(np.nanmedian(values))


def _cell(value: float, style: str) -> str:
    return "" if np.isnan(value) else format(value, style)
