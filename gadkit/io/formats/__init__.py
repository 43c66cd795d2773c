"""The graph files of the research literature, read without their libraries and without running pickled code."""

from gadkit.io.formats.reading import anomaly_types, load

__all__ = ["anomaly_types", "load"]
