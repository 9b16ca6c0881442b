"""Nested cross-validation: splits, tuning, `selected` and the decision rule."""
