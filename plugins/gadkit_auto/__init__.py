"""The default detector: boosted trees over graph features, or outlier scores where there are no labels."""

from gadkit import hookimpl
from gadkit_auto.detector import Auto

__all__ = ["Auto"]


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"auto": Auto}
