"""Runs R scripts in a subprocess, as independent references for the tests."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

MISSING_PACKAGE_STATUS = 77


def run_r(script, required_packages=(), **tables):
    """Run `script` with each of `tables` bound to a data frame, and return its `result` data frame."""
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        lines = [
            f"if (!suppressMessages(require({package}))) quit(status = {MISSING_PACKAGE_STATUS})"
            for package in required_packages
        ]
        for key, table in tables.items():
            frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(np.asarray(table))
            frame.to_csv(directory / f"{key}.csv", index=False, na_rep="NA")
            lines.append(f'{key} <- read.csv("{key}.csv", check.names = FALSE)')
        lines += [script, 'write.csv(result, "result.csv", row.names = FALSE)']
        (directory / "script.R").write_text("\n".join(lines))
        process = subprocess.run(["Rscript", "script.R"], cwd=directory, capture_output=True, text=True)
        if process.returncode == MISSING_PACKAGE_STATUS:
            pytest.skip(f"R lacks one of {required_packages}")
        assert process.returncode == 0, process.stderr
        return pd.read_csv(directory / "result.csv")
