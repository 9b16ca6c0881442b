"""The networks' layers and forward passes. Only these and their training loop import JAX."""
