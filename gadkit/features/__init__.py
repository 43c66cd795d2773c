"""Named feature families, and the fitted pipeline that runs them. They register as any plugin's parts do."""

from gadkit.features.degrees import Degrees
from gadkit.features.family import Family
from gadkit.hooks import hookimpl

__all__ = ["Degrees", "Family"]


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"degrees": Degrees}
