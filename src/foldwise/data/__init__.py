"""Conversion of a raw cohort to a dataset: labels, patient groups, column types and scale."""
