"""Utilities shared by all stages: errors, seeds, arrays, text, files, settings and R."""
