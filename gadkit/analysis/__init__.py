"""The spectrum of a graph, comparisons of detectors, and the report."""
