"""Readers and downloaders that convert a data source to a `Cohort`."""
