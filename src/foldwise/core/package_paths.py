"""Paths of the package's data files: inside the package in a wheel, and next to src/ in a checkout."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_DATA_ROOT = PACKAGE_DIRECTORY if (PACKAGE_DIRECTORY / "workflow").is_dir() else PACKAGE_DIRECTORY.parents[1]
WORKFLOW = _DATA_ROOT / "workflow"
PROFILES_DIRECTORY = _DATA_ROOT / "profiles"
