"""The shared figure style, and the plot types that several sections use."""
