"""The spectrum of a graph, comparisons of detectors, and the report."""

from gadkit.analysis.spectral import DropExperiment, Spectrum, drop_experiment, plot_right_shift, spectrum

__all__ = ["DropExperiment", "Spectrum", "drop_experiment", "plot_right_shift", "spectrum"]
