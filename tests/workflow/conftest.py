"""Working directories with two small studies and a private copy of the code, which tests may edit."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from geo_mirror import make_series_matrix

from foldwise.core import r

ROOT = Path(__file__).parents[2]
# Captured before any test starts R, which changes the library path and thereby the Python of a subprocess.
INITIAL_ENVIRONMENT = dict(os.environ)
FAST_SETTINGS = {"resampling": "none", "evaluation": {"folds": 3, "repeats": 1, "inner_folds": 2}}
STUDIES = {
    "genes": {
        "data": {"geo": "GSE1"},
        "label": "disease",
        "features": {"top": 5},
        "models": ["logistic", "naive_bayes"],
        "permutations": 2,
        **FAST_SETTINGS,
    },
    "clinic": {
        "data": {"path": "clinic.csv"},
        "label": "status",
        "models": ["logistic"],
        "validate": {"abroad": {"data": {"path": "abroad.csv"}}},
        "predict": {"new": {"data": {"path": "new.csv"}}},
        **FAST_SETTINGS,
    },
}
JOB_PATTERN = re.compile(r"^(?:local)?rule (\w+):\n((?:    .*\n)+)", re.MULTILINE)


class Workspace:
    """A working directory in which a test runs foldwise as a subprocess."""

    def __init__(self, directory):
        self.directory = directory
        self.package_directory = directory / "code" / "src" / "foldwise"
        self.environment = INITIAL_ENVIRONMENT | {
            "PYTHONPATH": str(self.package_directory.parent),
            "PYTHONDONTWRITEBYTECODE": "",
            "FOLDWISE_GEO_MIRROR": "",
        }

    def __truediv__(self, path):
        return self.directory / path

    def populate(self):
        for part in ("src", "workflow", "profiles"):
            shutil.copytree(ROOT / part, self / "code" / part)
        for seed, name in enumerate(["clinic", "abroad", "new"]):
            values, labels = simulate_patients(seed, 48, 4)
            pd.DataFrame(values, columns=list("abcd")).assign(status=labels).to_csv(
                self / f"{name}.csv", index=False
            )
        (self / "resources").mkdir()
        self.write_geo_series(seed=3)
        (self / "config").mkdir()
        (self / "config/config.yaml").write_text(yaml.safe_dump({"studies": STUDIES}, sort_keys=False))

    def write_geo_series(self, seed):
        values, labels = simulate_patients(seed, 24, 60)
        (self / "resources/GSE1_series_matrix.txt").write_bytes(
            make_series_matrix(values, {"disease": labels})
        )

    def configure_study(self, study, **changes):
        """Update the study's config. A value of None removes its key."""
        with self._edit_studies() as studies:
            block = studies[study] | changes
            studies[study] = {key: value for key, value in block.items() if value is not None}

    def remove_study(self, study):
        with self._edit_studies() as studies:
            del studies[study]

    @contextmanager
    def _edit_studies(self):
        config = yaml.safe_load((self / "config/config.yaml").read_text())
        yield config["studies"]
        (self / "config/config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))

    def hide_r(self, bin_directory):
        """Set PATH to `bin_directory` only, and link the two tools that Snakemake needs into it."""
        bin_directory.mkdir(exist_ok=True)
        for tool in ("bash", "which"):
            (bin_directory / tool).symlink_to(shutil.which(tool))
        self.environment["PATH"] = str(bin_directory)
        self.environment.pop("R_HOME", None)

    def start(self, *arguments, command=(sys.executable, "-m", "foldwise", "run"), **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(
            [*command, *arguments], cwd=self.directory, env=self.environment, text=True, **pipes, **options
        )

    def run(self, *arguments, expect_failure=False, **options):
        with self.start(*arguments, **options) as process:
            output = process.communicate()[0]
        assert bool(process.returncode) == expect_failure, output
        assert "Traceback" not in output
        return output

    def list_planned_jobs(self, *arguments, **options):
        """Map each job of a dry run, such as `genes train logistic`, to Snakemake's description of it."""
        jobs = {}
        for rule, description in JOB_PATTERN.findall(self.run("--dry-run", *arguments, **options)):
            wildcards = dict(re.findall(r"\b(study|model)=(\w+)", description))
            jobs[" ".join(filter(None, [wildcards.get("study"), rule, wildcards.get("model")]))] = description
        jobs.pop("all", None)
        return jobs

    def read_scores(self, study):
        return [(self / "results" / study / name).read_text() for name in ("metrics.tsv", "predictions.tsv")]


def simulate_patients(seed, row_count, column_count):
    is_ill = np.arange(row_count) % 2
    values = np.random.default_rng(seed).normal(6, size=(row_count, column_count))
    values[:, :3] += 1.5 * is_ill[:, None]
    return values.round(3), np.where(is_ill, "ill", "well").tolist()


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path / "my study")
    workspace.populate()
    return workspace


@pytest.fixture(scope="session")
def reference_run(tmp_path_factory, worker_id):
    """Both studies, run once on two cores and shared by all xdist workers. Tests must not modify it."""
    if problem := r.find_missing_requirement("limma"):
        pytest.skip(problem)
    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory if worker_id == "master" else base_directory.parent
    workspace = Workspace(shared_directory / "two studies")
    with (shared_directory / "two studies.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        if not workspace.directory.exists():
            workspace.populate()
            (workspace / "output.txt").write_text(workspace.run("--cores", "2"))
    assert (workspace / "output.txt").exists(), "the studies did not finish"
    return workspace


@pytest.fixture
def finished_workspace(reference_run, tmp_path):
    return Workspace(shutil.copytree(reference_run.directory, tmp_path / "my study", symlinks=True))
