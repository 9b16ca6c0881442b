"""Checks for leakage, confounding and other causes of an optimistic score."""
