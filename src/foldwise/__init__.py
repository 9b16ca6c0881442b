"""Leak-free disease classifiers from GEO, Kaggle or your own table."""

from importlib import import_module
from typing import Any

EXPORTED_FROM = {"evaluate": "api", "load": "inference.classifier", "FoldwiseError": "core.errors"}
__all__ = list(EXPORTED_FROM)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import foldwise` is instant."""
    if name not in EXPORTED_FROM:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    return getattr(import_module(f"foldwise.{EXPORTED_FROM[name]}"), name)
