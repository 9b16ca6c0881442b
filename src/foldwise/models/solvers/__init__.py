"""Training loops that are faster than their library equivalents. See docs/measurements.md."""
