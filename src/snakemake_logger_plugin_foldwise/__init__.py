"""Snakemake discovers logger plugins by the prefix of this package's name."""

from foldwise.runner.terminal import TerminalLogHandler as LogHandler

__all__ = ["LogHandler"]
