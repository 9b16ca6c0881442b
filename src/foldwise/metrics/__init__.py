"""The registry of metrics, and their estimates, intervals and comparisons on held-out predictions."""
