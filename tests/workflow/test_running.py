"""The ways to start the workflow, and its errors when it cannot start."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from foldwise.config.study import load_studies
from foldwise.runner.plan import Plan
from foldwise.runner.resources import ResourceEstimator

ROOT = Path(__file__).parents[2]
SNAKEMAKE = (sys.executable, "-m", "snakemake")
HOST_SNAKEFILE = """
from foldwise.cli.run import WORKFLOW

module foldwise:
    snakefile: str(WORKFLOW / "Snakefile")
    config: {"studies": {"made": {"data": {"path": "made.csv"}, "label": "status"}}}

use rule * from foldwise as foldwise_*

onstart:
    foldwise.onstart()

rule make_table:
    output: "made.csv"
    shell: "cp clinic.csv {output}"
"""
HOST_SCRIPT_RULE = """
rule host_script:
    output: "host.json"
    params: job={"name": "not foldwise's"}
    script: "host.py"
"""
HOST_SCRIPT = """
# This script mentions `import foldwise.runner.job_start`.
import json, os, sys
state = [os.environ["LD_LIBRARY_PATH"], "foldwise.runner.job_start" in sys.modules]
with open(snakemake.output[0], "w") as file:
    json.dump(state, file)
"""
SNAKEDEPLOY_SNAKEFILE = """
configfile: "config/config.yaml"

module foldwise:
    snakefile: "code/workflow/Snakefile"
    config: config

use rule * from foldwise
"""
THREAD_COUNT_SCRIPT = """
import foldwise.runner.job_start
import json, numba, pyarrow, scipy.linalg, sklearn.neighbors, threadpoolctl
pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
print(json.dumps([*pools, pyarrow.cpu_count(), pyarrow.io_thread_count(), numba.config.NUMBA_NUM_THREADS]))
"""


@pytest.mark.parametrize(("cores", "shards"), [(1, None), (8, 3)])
def test_scores_are_independent_of_cores_and_shards(workspace, reference_run, cores, shards):
    workspace.configure_study("genes", shards=shards)
    output = workspace.run("--cores", str(cores), "results/genes/metrics.tsv")
    assert ("train logistic (3 of 3)" in output) == bool(shards)
    assert workspace.read_scores("genes") == reference_run.read_scores("genes")
    permutations_table = "results/genes/permutations.tsv"
    assert (workspace / permutations_table).read_text() == (reference_run / permutations_table).read_text()


def test_job_start_overrides_thread_counts():
    environment = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "8")
    counts = json.loads(subprocess.check_output([sys.executable, "-c", THREAD_COUNT_SCRIPT], env=environment))
    assert len(counts) > 4
    assert set(counts) == {1}


def test_every_script_imports_job_start_first():
    scripts = list((ROOT / "workflow/scripts").glob("*.py"))
    assert scripts
    for script in scripts:
        assert re.search(r"foldwise\S*", script.read_text())[0] == "foldwise.runner.job_start", script


def test_configfile_replaces_default_studies_with_snakemake_command(workspace):
    shutil.copy(ROOT / "Snakefile", workspace.directory)
    (workspace / "workflow").symlink_to("code/workflow")
    (workspace / "mine.yaml").write_text("studies: {mine: {data: {path: clinic.csv}, label: status}}")
    planned_jobs = workspace.list_planned_jobs("--configfile", "mine.yaml", command=SNAKEMAKE)
    assert {job.split()[0] for job in planned_jobs} == {"mine", "index", "check_models"}


def test_configfile_replaces_default_studies_with_snakedeploy(workspace):
    (workspace / "Snakefile").write_text(SNAKEDEPLOY_SNAKEFILE)
    (workspace / "mine.yaml").write_text("studies: {mine: {data: {path: clinic.csv}, label: status}}")
    planned_jobs = workspace.list_planned_jobs("--configfile", "mine.yaml", command=SNAKEMAKE)
    assert {job.split()[0] for job in planned_jobs} == {"mine", "index", "check_models"}
    assert {"genes score", "clinic score"} < set(workspace.list_planned_jobs(command=SNAKEMAKE))


def test_both_snakefiles_have_the_same_default_profile():
    profiles = [(ROOT / root / "profiles/default/profile.yaml").read_text() for root in (".", "workflow")]
    assert profiles[0] == profiles[1]


def test_python_path_may_contain_space(workspace):
    (workspace / "my python").symlink_to(sys.prefix)
    command = (workspace / "my python/bin/python", "-m", "foldwise", "run")
    assert "clinic: read" in workspace.run("results/clinic/work/cohort.pickle", command=command)


def install_mock_r(workspace):
    bin_directory = workspace / "R/bin"
    bin_directory.mkdir(parents=True)
    for name, text in (("R", "echo /opt/R/9"), ("Rscript", "true")):
        (bin_directory / name).write_text(f"#!/bin/sh\n{text}\n")
        (bin_directory / name).chmod(0o755)
    workspace.environment |= {"R_HOME": str(bin_directory.parent), "LD_LIBRARY_PATH": "/mine"}


def test_jobs_have_r_libraries_on_linker_path(workspace):
    install_mock_r(workspace)
    (workspace / "code/workflow/scripts/read.py").write_text(
        "import os, sys; sys.exit(os.environ['LD_LIBRARY_PATH'])"
    )
    assert "/opt/R/9/lib:/mine" in workspace.run("results/clinic/samples.tsv", expect_failure=True)


def test_job_with_missing_inputs_is_sized_by_sources(workspace):
    study_config = {"data": {"path": str(workspace / "clinic.csv")}, "label": "a"}
    plans = {"s": Plan(load_studies({"studies": {"s": study_config}})["s"])}
    os.truncate(workspace / "clinic.csv", 10**8)
    wildcards = SimpleNamespace(study="s", get={"study": "s"}.get)
    assert (
        ResourceEstimator(plans).estimate_runtime(20, 30)(wildcards, ["results/s/work/data.pickle"], 1) == 50
    )


@pytest.mark.parametrize("arguments", [[], ["--configfile", "config/config.yaml"]])
@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_nested_aliases_are_rejected(workspace, level, arguments):
    lines = [
        f"a{depth + 1}: &a{depth + 1} " + level.format(", ".join([f"*a{depth}"] * 9)) for depth in range(12)
    ]
    (workspace / "config/config.yaml").write_text("\n".join(["a0: &a0 {x: 1}", *lines, "studies: {s: *a12}"]))
    assert "aliases written out" in workspace.run(*arguments, expect_failure=True)


def test_module_reads_data_made_by_host_rule(workspace):
    (workspace / "Snakefile").write_text(HOST_SNAKEFILE)
    workspace.run("--cores", "1", "results/made/samples.tsv", command=SNAKEMAKE)
    planned_jobs = workspace.list_planned_jobs(command=SNAKEMAKE)
    assert {"made foldwise_train logistic", "made foldwise_study_report"} <= set(planned_jobs)
    assert "made foldwise_read" not in planned_jobs


def test_module_leaves_host_job_environment_unchanged(workspace):
    install_mock_r(workspace)
    (workspace / "Snakefile").write_text(HOST_SNAKEFILE + HOST_SCRIPT_RULE)
    (workspace / "host.py").write_text(HOST_SCRIPT)
    read_script = workspace / "code/workflow/scripts/read.py"
    read_script.write_text(read_script.read_text() + "import os; print(os.environ['LD_LIBRARY_PATH'])\n")
    output = workspace.run("--cores", "1", "results/made/work/cohort.pickle", "host.json", command=SNAKEMAKE)
    assert "/opt/R/9/lib:/mine" in output
    assert json.loads((workspace / "host.json").read_text()) == ["/mine", False]


def test_memory_and_runtime_scale_with_input_size(workspace):
    def get_requested_resources():
        jobs = workspace.list_planned_jobs("--profile", "profiles/workstation", "results/clinic/samples.tsv")
        return [int(re.search(rf"\b{name}=(\d+)", jobs["clinic read"])[1]) for name in ("mem_mb", "runtime")]

    memory, minutes = get_requested_resources()
    os.truncate(workspace / "clinic.csv", 10**8)
    assert get_requested_resources() == [memory + 2000, minutes + 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lable": "status"}, "unknown key 'lable'. Did you mean 'label'?"),
        ({"data": {"path": "absent.csv"}}, "there is no file 'absent.csv'"),
    ],
)
def test_invalid_config_gives_short_error(workspace, changes, message):
    workspace.configure_study("clinic", **changes)
    output = workspace.run(expect_failure=True)
    assert message in output
    assert len(output.splitlines()) <= 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--coers", "2"], "--coers"),
        (["--cores", "two"], "number of cores"),
        (["--configfile", "no"], "init"),
    ],
)
def test_invalid_argument_gives_short_error(workspace, arguments, message):
    output = workspace.run(*arguments, expect_failure=True)
    assert message in output
    assert len(output.splitlines()) <= 2


def test_yaml_syntax_error_is_reported(workspace):
    (workspace / "config/config.yaml").write_text("studies: {a: [")
    output = workspace.run(expect_failure=True)
    assert "YAML" in output


def test_missing_r_fails_expression_study_before_any_job(workspace):
    workspace.hide_r(workspace / "bin")
    assert "r-bioc-limma" in workspace.run(expect_failure=True)
    assert not (workspace / "results").exists()
    workspace.remove_study("genes")
    assert "clinic score" in workspace.list_planned_jobs()


def test_local_slurm_refuses_existing_configuration(tmp_path):
    command = [ROOT / "scripts/local_slurm.sh", "touch", tmp_path / "ran"]
    environment = os.environ | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "already has a Slurm set-up" in result.stderr
    assert not (tmp_path / "ran").exists()
