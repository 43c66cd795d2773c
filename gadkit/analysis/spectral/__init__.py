"""Where the features' energy lies among a graph's frequencies. Anomalies move it to the right, to high ones."""

from gadkit.analysis.spectral.drop import Drop, DropExperiment, drop_experiment
from gadkit.analysis.spectral.energy import RelationSpectrum, Spectrum, plot_right_shift, spectrum

__all__ = ["Drop", "DropExperiment", "RelationSpectrum", "Spectrum", "drop_experiment", "plot_right_shift", "spectrum"]
