"""Runs a comparison. Each finished run is saved at once, so that a failed or interrupted one resumes."""

import gc
import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from gadkit.analysis.comparison.protocols import split_by
from gadkit.analysis.comparison.results import Comparison, Run
from gadkit.cost import measure
from gadkit.errors import InputError
from gadkit.files import atomic_path
from gadkit.graph import Graph, Split, fraud_rings
from gadkit.hooks import Count
from gadkit.hooks.settings import checked
from gadkit.torch_state import default_modes
from gadkit.training import Detector, RecipeDetector, Schema, detector
from gadkit.training.fingerprints import detector_fingerprint, graph_fingerprint
from gadkit.training.metrics import TITLES, has_both_classes


@default_modes()
def compare(
    graph: Graph,
    detectors: Sequence[str | Detector] | Mapping[str, str | Detector],
    seeds: int = 3,
    protocol: str = "default",
    out: str | os.PathLike[str] | None = None,
    on_run: Callable[[Run, bool], None] | None = None,
) -> Comparison:
    """Fit each detector with seeds 0, 1, ..., all on the same splits, and measure it on the test nodes.

    Args:
        detectors: names or detectors, in a list or by the titles to show. They are copied, never fitted themselves.
        protocol: one of `PROTOCOLS`. The default takes the data's own splits in turn, or else stratified 40/20/40.
        out: a folder for the results. Runs that it holds for the same data, code and settings are not repeated.
        on_run: called with each run, and whether it was taken from `out`.

    Returns:
        The runs, with their summary.
    """
    models = _by_title([detectors] if isinstance(detectors, str) else detectors)
    splits = [split_by(protocol, graph, seed) for seed in range(checked(seeds, Count, "seeds"))]
    if not all(has_both_classes(graph.labels[split.test]) for split in splits):
        raise InputError("A comparison needs labelled anomalies and normal nodes among the test nodes.")

    folder = None if out is None else Path(out)
    setting, schema = f"{graph_fingerprint(graph)} {protocol}", Schema.of(graph)
    runs = []
    for title, model in models.items():
        parts = model.unbuilt_network(schema).slots.values() if isinstance(model, RecipeDetector) else ()
        identity, warm = f"{setting} {detector_fingerprint(model, parts)}", False
        for seed, split in enumerate(splits):
            digest = hashlib.sha256(f"{identity} {seed}".encode()).hexdigest()[:32]
            record = folder and folder / "finished" / f"{digest}.json"
            earlier = _read_run(record) if record else None
            if not (earlier or warm):
                _warm_up(model)
                warm = True
            run = replace(earlier, detector=title) if earlier else _run(title, model.copy(seed=seed), graph, split)
            if record and not (earlier or run.error):
                with atomic_path(record) as draft:
                    draft.write_text(json.dumps(asdict(run)))
            runs.append(run)
            if on_run:
                on_run(run, earlier is not None)
    comparison = Comparison(runs)
    if folder:
        comparison.write(folder)
    return comparison


def _by_title(detectors: Sequence[str | Detector] | Mapping[str, str | Detector]) -> dict[str, Detector]:
    if not isinstance(detectors, Mapping):
        count, detectors = (
            len(detectors),
            {each.name if isinstance(each, Detector) else str(each): each for each in detectors},
        )
        if len(detectors) < count:
            raise InputError("Two detectors have the same name. Give them titles, in a dict.")
    if not detectors:
        raise InputError("Name at least one detector to compare.")
    return {title: each if isinstance(each, Detector) else detector(each) for title, each in detectors.items()}


def _read_run(record: Path) -> Run | None:
    try:
        return Run(**json.loads(record.read_text()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _warm_up(model: Detector) -> None:
    """Keeps libraries' first imports out of the first run's time and memory. Any fault shows in that run."""
    with suppress(Exception):
        model.copy(progress=False, **model.brief).fit(fraud_rings(60, fraud_share=0.3))


def _run(title: str, model: Detector, graph: Graph, split: Split) -> Run:
    # Or an earlier run's garbage could be freed during this one, and hide part of its peak.
    gc.collect()
    try:
        with measure(model.device) as cost:
            scores = model.fit(graph, split).score(graph)
        metrics = model.evaluate(graph, scores=scores)["test"]
    except Exception as error:
        return Run(title, model.seed, error=f"{type(error).__name__}: {error}")
    values = {name: metrics[name] for name in TITLES}
    for name in TITLES:
        values[f"{name}_low"], values[f"{name}_high"] = metrics[f"{name}_interval"]
    return Run(title, model.seed, **values, seconds=cost.seconds, peak_megabytes=cost.peak_bytes / 1e6)
