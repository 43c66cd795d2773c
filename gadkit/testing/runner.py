"""Runs the checks on a detector, or on a single part inside a plain detector."""

from collections.abc import Iterator
from typing import Any

from gadkit.errors import unknown_name
from gadkit.features import Family
from gadkit.hooks import Part, registry
from gadkit.testing.checks import CHECKS, CheckFailed, Maker, shapes
from gadkit.training import detector
from gadkit.training.dry_run import gives_score


def maker_for(name: str, **settings: Any) -> Maker:
    """Makes the detector of that name or, failing that, a plain one with the part of that name."""
    kinds = [entry.kind for entry in registry().entries() if entry.name == name]
    if not kinds:
        known = {entry.name for entry in registry().entries()}
        raise unknown_name("detector or part", name, known, registry().remedy)
    if "detector" not in kinds:
        name, settings = _host(kinds[0], {"name": name, **settings})
    settings = {"progress": False, **registry().get("detector", name).brief, **settings}
    detector(name, **settings)  # a wrong setting is the caller's error, and no failed check
    return lambda: detector(name, **settings)


def _host(kind: str, choice: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    part = registry().get(kind, choice["name"])
    if issubclass(part, Family):
        return "auto", {"features": [choice], "neural": False}
    if kind == "loss" and not gives_score(part):
        return "gcn", {"extra_losses": choice}
    # A second layer would run the filter at another width than the one that it was built for.
    return "gcn", {kind: choice} | ({"layers": 1} if kind == "filter" and part.build is not Part.build else {})


def run_checks(name: str, **settings: Any) -> Iterator[tuple[str, Exception | None]]:
    """Each check's name, with what it raised, if anything. A detector that cannot run at all gets only the first."""
    make = maker_for(name, **settings)
    for title, check in CHECKS.items():
        try:
            check(make)
        except Exception as error:
            yield title, error
            if check is shapes and not isinstance(error, CheckFailed):
                return
        else:
            yield title, None


def check_plugin(name: str, **settings: Any) -> None:
    """Raises `CheckFailed`, listing every check that fails. Call it from a test."""
    failures = {title: error for title, error in run_checks(name, **settings) if error}
    if failures:
        listed = "".join(f"\n  {title}: {type(error).__name__}: {error}" for title, error in failures.items())
        raise CheckFailed(f"{name} fails {len(failures)} of {len(CHECKS)} checks:{listed}") from failures.popitem()[1]
