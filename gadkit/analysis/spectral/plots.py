"""Figures of spectra. They belong to no pyplot window, and names in them are never read as mathematics."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gadkit.analysis.spectral.signals import chosen

# The results in energy.py and drop.py, which import this module when they are asked for a plot.
Result: TypeAlias = Any

RELATIONS_SHOWN = 12
_FEATURES_NAMED = 10
_CURVES_SHOWN = 40
_NAME_LENGTH = 28
_PANEL_INCHES = (3.9, 3.0)
_MAIN, _ACCENT, _FAINT = "#2b6cb0", "#c53030", "#a0aec0"


def spectrum_figure(result: Result, drop: Result | None) -> Figure:
    figure, rows = _panels(list(result.relations), 3 if drop is None else 4)
    for name, row in rows.items():
        relation = result.relations[name]
        method = "exact" if relation.exact else "approximate"
        row[0].stairs(relation.energy.mean(0), relation.bin_edges, fill=True, color=_MAIN)
        _frequency_axes(row[0], result.laplacian, relation.bin_edges[-1], "Share of energy")
        _title(row[0], f"{_short(name)}: mean energy ({method})")
        _draw_ratios(row[1], relation)
        _frequency_axes(row[1], result.laplacian, relation.bin_edges[-1], "Share up to λ")
        _draw_areas(row[2], relation, result.features)
        if drop is not None and name in drop.relations:
            _draw_drop(row[3], drop.relations[name], drop.features, "Drop experiment")
    return figure


def drop_figure(result: Result) -> Figure:
    figure, rows = _panels(list(result.relations), 1)
    figure.set_figwidth(1.5 * _PANEL_INCHES[0])
    for name, (axes,) in rows.items():
        _draw_drop(axes, result.relations[name], result.features, _short(name))
    return figure


def comparison_figure(spectra: Mapping[str, Result], relation_name: str | None) -> Figure:
    figure, rows = _panels([""], 2)
    energy_axes, ratio_axes = rows[""]
    labels, top = [], 0.0
    for label, result in spectra.items():
        (name,) = chosen("relation", [relation_name or 0], list(result.relations))
        relation = result.relations[name]
        energy_axes.stairs(relation.energy.mean(0), relation.bin_edges, linewidth=1.5)
        cutoffs, ratios = _curves(relation)
        ratio_axes.plot(cutoffs, ratios.mean(0))
        labels.append(f"{_short(label)} (area {relation.high_frequency_area.mean():.2f})")
        top = max(top, relation.bin_edges[-1])
    _frequency_axes(energy_axes, result.laplacian, top, "Share of energy")
    _frequency_axes(ratio_axes, result.laplacian, top, "Share up to λ")
    _title(energy_axes, "Mean energy")
    _title(ratio_axes, "Low-frequency ratio")
    for text in energy_axes.legend(energy_axes.patches, labels, fontsize="small", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def _panels(names: Sequence[str], columns: int) -> tuple[Figure, dict[str, Any]]:
    shown = names[:RELATIONS_SHOWN]
    figure = Figure((_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * len(shown)), layout="constrained")
    if len(shown) < len(names):
        figure.suptitle(f"The first {len(shown)} of {len(names)} relations")
    rows = figure.subplots(len(shown), columns, squeeze=False)
    for axes in rows.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, dict(zip(shown, rows, strict=True))


def _curves(relation: Result) -> tuple[np.ndarray, np.ndarray]:
    edges = relation.bin_edges
    cutoffs = np.interp(np.linspace(0, len(edges) - 1, 200)[1:], np.arange(len(edges)), edges)
    return cutoffs, relation.low_frequency_ratio(cutoffs)


def _draw_ratios(axes: Axes, relation: Result) -> None:
    cutoffs, ratios = _curves(relation)
    # Of many features, an even sample from the smoothest to the roughest.
    ranks = np.linspace(0, len(ratios) - 1, min(len(ratios), _CURVES_SHOWN)).round().astype(int)
    single, *_ = axes.plot(cutoffs, ratios[relation.high_frequency_area.argsort()[ranks]].T, color=_FAINT, lw=0.6)
    (mean,) = axes.plot(cutoffs, ratios.mean(0), color=_MAIN, linewidth=2)
    axes.legend([mean, single], ["mean", "single features"], fontsize="small", frameon=False, loc="lower right")
    _title(axes, "Low-frequency ratio")


def _draw_areas(axes: Axes, relation: Result, features: Sequence[str]) -> None:
    rows = np.argsort(-relation.high_frequency_area, kind="stable")[:_FEATURES_NAMED]
    axes.barh(range(len(rows)), relation.high_frequency_area[rows], color=_MAIN)
    _name_rows(axes, rows, features)
    axes.set_xlabel("High-frequency area")
    _title(axes, "Roughest features")


def _draw_drop(axes: Axes, drop: Result, features: Sequence[str], title: str) -> None:
    rows = drop.ranking[:_FEATURES_NAMED]
    places = np.arange(len(rows))
    axes.axvline(0, color=_FAINT, linewidth=0.6)
    random, *_ = axes.plot(drop.random_changes[:, rows].T, places, ".", color=_FAINT)
    (anomalies,) = axes.plot(drop.anomaly_change[rows], places, "o", color=_ACCENT)
    _name_rows(axes, rows, features)
    # The legend takes an empty row below the last feature.
    axes.set_ylim(1.1 * len(rows), -0.5)
    legend: dict[str, Any] = {"fontsize": "x-small", "loc": "lower center", "ncols": 2, "handletextpad": 0}
    axes.legend([anomalies, random], ["without anomalies", "without random"], columnspacing=0.5, **legend)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("Change of the area")
    _title(axes, title if len(rows) == len(features) else f"{title}: top {len(rows)} of {len(features):,}")


def _frequency_axes(axes: Axes, laplacian: str, top: float, share: str) -> None:
    if laplacian == "combinatorial":
        axes.set_xscale("function", functions=(lambda value: np.sqrt(np.abs(value)), np.square))
        axes.set_xticks([float(f"{tick:.2g}") for tick in top * np.linspace(0, 0.9, 5) ** 2])
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlim=(0, top), xlabel=f"Frequency λ ({laplacian})", ylabel=share)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _name_rows(axes: Axes, rows: np.ndarray, features: Sequence[str]) -> None:
    axes.set_yticks(range(len(rows)), [_short(features[row]) for row in rows], fontsize="small", parse_math=False)
    axes.invert_yaxis()


def _title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", fontsize="medium", parse_math=False)


def _short(name: object) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(name))
    return text if len(text) <= _NAME_LENGTH else text[: _NAME_LENGTH - 1] + "…"
