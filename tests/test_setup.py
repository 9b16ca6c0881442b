"""Runs scripts/setup.sh with stubs for the system programs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

STUB_PROGRAMS = {
    "apt-get": 'case "$*" in *chromium*) exit 100;; *install*) echo "$*" >>installed;; esac',
    "sudo": '"$@"',
    "python3": "exit 1",
}


@pytest.fixture(scope="module")
def setup_run(tmp_path_factory):
    """The script's result and the packages it installed, when chromium and Python are unavailable."""
    directory = tmp_path_factory.mktemp("setup")
    (directory / "scripts").mkdir()
    shutil.copy(Path(__file__).parents[1] / "scripts/setup.sh", directory / "scripts")
    (directory / ".python-version").write_text("3.14\n")
    for name in ("bash", "dirname", "env", "tr"):
        (directory / name).symlink_to(shutil.which(name))
    for name, code in STUB_PROGRAMS.items():
        (directory / name).write_text(f"#!/bin/sh\n{code}\n")
        (directory / name).chmod(0o755)
    command = ["bash", "scripts/setup.sh", "test"]
    environment = os.environ | {"PATH": str(directory), "PYTHON": ""}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    return result, set((directory / "installed").read_text().split())


def test_packages_are_installed_when_chromium_fails(setup_run):
    result, installed_packages = setup_run
    assert {"r-bioc-limma", "python3.14-venv", "gcc"} <= installed_packages
    assert "apt did not install chromium" in result.stderr


def test_unsupported_python_error_shows_fix(setup_run):
    result, _ = setup_run
    assert result.returncode == 1
    assert "make setup PYTHON=/path/to/python3.14" in result.stderr
