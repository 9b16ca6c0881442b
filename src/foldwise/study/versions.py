"""The versions of the software that a result depends on."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

from foldwise.core.r_values import get_r_versions
from foldwise.data.dataset import Dataset

RECORDED_PACKAGES = (
    *("foldwise", "snakemake", "numpy", "scipy", "pandas", "scikit-learn"),
    *("numba", "xgboost-cpu", "xgboost", "jax", "rpy2"),
)


def get_package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in RECORDED_PACKAGES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def get_used_r_versions(data: Dataset) -> dict[str, str]:
    """R's and limma's. A table needs neither."""
    return {} if data.cohort.kind == "table" else get_r_versions()
