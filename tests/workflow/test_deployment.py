"""Clean installs and a real Slurm. They take minutes, so only `make test-slow` runs them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def build_wheel(output_directory):
    """Build the wheel from the sdist, which tests the sdist too."""
    subprocess.run([sys.executable, "-m", "build", "--outdir", output_directory, ROOT], check=True)
    return next(output_directory.glob("*.whl"))


def get_git_url(output_directory):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("get_requirement", [build_wheel, get_git_url])
def test_clean_install_runs_table_study_without_r(workspace, get_requirement):
    shutil.rmtree(workspace / "code")
    bin_directory = workspace / "my environment/bin"
    subprocess.run([sys.executable, "-m", "venv", bin_directory.parent], check=True)
    install_command = [
        bin_directory / "python",
        "-m",
        "pip",
        "install",
        "--quiet",
        get_requirement(workspace / "dist"),
    ]
    subprocess.run([*install_command, "--constraint", ROOT / "envs/pins.txt"], check=True)
    workspace.hide_r(bin_directory)

    assert "r-bioc-limma" in workspace.run("run", command=["foldwise"], expect_failure=True)
    shutil.rmtree(workspace / "config")
    workspace.run("init", "clinic.csv", "--label", "status", command=["foldwise"])
    output = workspace.run("run", "--profile", "profiles/workstation", command=["foldwise"])
    assert "Report: results/clinic/report.html" in output
    predicted = workspace.run("predict", "results/clinic/model", "new.csv", command=["foldwise"])
    assert "sample\tpredicted\t" in predicted


@pytest.mark.skipif(
    not shutil.which("slurmctld") or os.geteuid() != 0, reason="needs Slurm's daemons and root"
)
def test_slurm_scores_equal_local_scores(workspace):
    shutil.copy(ROOT / "config/config.yaml", workspace / "config")
    studies = yaml.safe_load((workspace / "config/config.yaml").read_text())["studies"]
    workspace.run()
    local_scores = [workspace.read_scores(study) for study in studies]
    shutil.rmtree(workspace / "results")
    slurm_command = (ROOT / "scripts/local_slurm.sh", sys.executable, "-m", "foldwise", "run")
    workspace.run("--profile", "profiles/slurm", command=slurm_command)
    snakemake_log = max((workspace / ".snakemake/log").iterdir()).read_text()
    slurm_job_ids = set(re.findall(r"submitted with SLURM jobid (\d+)", snakemake_log))
    assert len(slurm_job_ids) >= len(list((workspace / "results").glob("*/logs/train/*"))) + 2 * len(studies)
    assert "Nothing to be done" in workspace.run()
    assert [workspace.read_scores(study) for study in studies] == local_scores
