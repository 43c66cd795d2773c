"""Tables and research formats in, scores out."""

from gadkit.io.formats import load

__all__ = ["load"]
