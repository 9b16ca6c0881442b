"""A failure gives a short message, and the next run finishes with the same results."""

import json
import os
import re
import signal
import sys

import pytest

from foldwise.tsv import read_tsv

METRICS = "results/clinic/metrics.tsv"


def inject_blocking_hook(workspace):
    """Make the job that the variable BLOCK_STAGE names print "blocked" and sleep."""
    jobs_module = workspace.package_directory / "runner/jobs.py"
    yield_statement = 'yield params["settings"]'
    blocking_code = """import os, time
            if f"/logs/{os.environ.get('BLOCK_STAGE')}" in snakemake.log[0]:
                print("blocked", flush=True)
                time.sleep(100)
            """
    jobs_module.write_text(jobs_module.read_text().replace(yield_statement, blocking_code + yield_statement))


def test_repeatedly_killed_run_resumes_with_identical_scores(workspace, reference_run):
    finished_titles = set()
    inject_blocking_hook(workspace)
    for stage in ("folds", "train", "score"):
        workspace.environment["BLOCK_STAGE"] = stage
        with workspace.start("--cores", "1", METRICS, start_new_session=True) as process:
            for line in process.stdout:
                if line.startswith("["):
                    title = line.partition("] ")[2].strip()
                    assert title not in finished_titles
                    finished_titles.add(title)
                if "blocked" in line:
                    break
            os.killpg(process.pid, signal.SIGKILL)
    del workspace.environment["BLOCK_STAGE"]
    output = workspace.run("--cores", "1", METRICS)
    assert "clinic: score" in output
    assert "The last run here was killed" in output
    assert not [title for title in finished_titles if f"] {title}\n" in output]
    assert workspace.read_scores("clinic") == reference_run.read_scores("clinic")


def test_sigint_exits_without_traceback(workspace):
    inject_blocking_hook(workspace)
    workspace.environment["BLOCK_STAGE"] = "train"
    with workspace.start("--cores", "1", METRICS, start_new_session=True) as process:
        next(line for line in process.stdout if "blocked" in line)
        os.killpg(process.pid, signal.SIGINT)
        output = process.stdout.read()
    assert "Interrupted. Run the same command to resume." in output
    assert "Traceback" not in output
    assert "clinic resample" not in workspace.list_planned_jobs(METRICS)


def test_missing_subgroup_column_fails_before_training(workspace):
    workspace.configure_study("clinic", subgroups=["absent"])
    assert "There is no column 'absent'" in workspace.run(METRICS, expect_failure=True)
    assert not (workspace / "results/clinic/logs/train").exists()


def test_partially_written_output_is_discarded(finished_workspace):
    size_limited_command = (
        "bash",
        "-c",
        'ulimit -f 30 && exec "$@"',
        "-",
        sys.executable,
        "-m",
        "foldwise",
        "run",
    )
    page = "results/clinic/report.html"
    output = finished_workspace.run(page, "--force", command=size_limited_command, expect_failure=True)
    assert "Check the directory's free space" in output
    assert not (finished_workspace / page).exists()
    assert "[1/1] clinic: study report" in finished_workspace.run(page)
    assert (finished_workspace / page).read_text().rstrip().endswith("</html>")


def test_failed_model_is_reported_with_scores_of_other_models(finished_workspace, reference_run):
    broken = {"model": "sklearn.svm.SVC", "name": "broken", "params": {"kernel": "none such"}}
    finished_workspace.configure_study("genes", models=["logistic", broken, "naive_bayes"])
    output = finished_workspace.run(expect_failure=True)
    genes_summary = output[output.index("\ngenes\n") : output.index("\nclinic\n")]
    assert "disease: balanced accuracy" in genes_summary
    for text in (
        genes_summary,
        *(
            (finished_workspace / "results" / page).read_text()
            for page in ("index.html", "genes/report.html")
        ),
    ):
        assert re.search("The model broken failed, and is left out: .*none such", text)
    assert finished_workspace.read_scores("genes") == reference_run.read_scores("genes")
    assert len(read_tsv(finished_workspace / "results/genes/permutations.tsv")) == 3
    assert "broken failed" in finished_workspace.run(expect_failure=True)
    assert "broken failed" in finished_workspace.run(
        "results/genes/metrics.tsv", "--force", expect_failure=True
    )
    finished_workspace.configure_study("genes", models=["logistic", "naive_bayes"])
    assert not [job for job in finished_workspace.list_planned_jobs() if "train" in job]


def test_failed_rerun_marks_study_outdated_until_fixed(finished_workspace):
    def predict():
        return finished_workspace.run(
            "results/clinic/model", "new.csv", command=(sys.executable, "-m", "foldwise", "predict")
        )

    index = finished_workspace / "results/index.html"
    expected_predictions = predict()
    initial_index = index.read_text()
    table = (finished_workspace / "clinic.csv").read_text()
    (finished_workspace / "clinic.csv").write_text(table.replace("status", "state"))
    finished_workspace.write_geo_series(seed=9)
    finished_workspace.run(expect_failure=True)
    score = read_tsv(finished_workspace / "results/genes/metrics.tsv").query(
        "model == 'selected' and metric == 'balanced_accuracy'"
    )
    assert f"<b>{float(score['value'].iloc[0]):.2f}" in index.read_text() != initial_index
    assert re.search(r"(?s)clinic <span[^>]*>Not finished.*There is no column", index.read_text())
    assert "clinic/report.html" not in index.read_text()
    assert {"metrics.tsv", "model"} < set(
        (finished_workspace / "results/clinic/OUT_OF_DATE.txt").read_text().split()
    )
    warning, predictions = predict().split("\n", 1)
    assert "is out of date" in warning
    assert predictions == expected_predictions

    (finished_workspace / "clinic.csv").write_text(table)
    finished_workspace.run()
    assert "Not finished" not in index.read_text()
    assert not (finished_workspace / "results/clinic/OUT_OF_DATE.txt").exists()
    assert predict() == expected_predictions


def test_failed_first_run_writes_index(workspace):
    workspace.remove_study("genes")
    workspace.configure_study("clinic", label="absent")
    workspace.run(expect_failure=True)
    assert "There is no column" in (workspace / "results/index.html").read_text()


@pytest.mark.parametrize("failure_code", ["raise SystemExit(1)", "import os; os.killpg(0, 9)"])
def test_old_model_survives_failure_to_save_new_model(finished_workspace, failure_code):
    script = finished_workspace / "code/workflow/scripts/final_model.py"
    manifest = finished_workspace / "results/clinic/model/manifest.json"
    code = script.read_text()
    initial_manifest = manifest.read_text()
    script.write_text(code.replace("    save_model(", f"    {failure_code}\n    save_model("))
    finished_workspace.run("results/clinic/model", expect_failure=True, start_new_session=True)
    assert manifest.read_text() == initial_manifest
    script.write_text(code + "FIXED = True\n")
    assert "clinic: final model" in finished_workspace.run("results/clinic/predict/new.tsv")


def test_lock_with_possibly_running_owner_is_explained(workspace):
    (workspace.package_directory / "data/reading.py").write_text(
        "print('blocked', flush=True)\nimport time\ntime.sleep(100)"
    )
    with workspace.start(METRICS, start_new_session=True) as process:
        try:
            next(line for line in process.stdout if "blocked" in line)
            process.kill()  # its job keeps running
            assert "is still running in this directory" in workspace.run(METRICS, expect_failure=True)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    owners = workspace / ".snakemake/foldwise/owners"
    locks = json.loads(owners.read_text())
    for change, message in [({"host": "node7"}, "A run on node7"), ({"local": False}, "jobs on the cluster")]:
        owners.write_text(json.dumps({lock: owner | change for lock, owner in locks.items()}))
        output = workspace.run(METRICS, expect_failure=True)
        assert message in output
        assert "--unlock" in output
        assert len(output.splitlines()) == 2


def test_results_stay_outdated_after_job_is_killed(finished_workspace):
    model = finished_workspace.package_directory / "models/naive_bayes.py"
    model.write_text(model.read_text() + "\nimport os\nos.kill(os.getpid(), 9)\n")
    finished_workspace.configure_study("genes", permutations=None)
    output = finished_workspace.run("results/genes/metrics.tsv", "--retries", "1", expect_failure=True)
    snakemake_log = max((finished_workspace / ".snakemake/log").iterdir()).read_text()
    first_memory_mb, retry_memory_mb = map(int, re.findall(r"\bmem_mb=(\d+)", snakemake_log))
    assert retry_memory_mb == 2 * first_memory_mb
    assert "may have been killed" in output
    assert "Some results of genes are from an earlier run" in output
    assert (finished_workspace / "results/genes/metrics.tsv").stat().st_mtime > 1e9
    assert {"genes train naive_bayes", "genes score"} <= set(
        finished_workspace.list_planned_jobs("results/genes/metrics.tsv")
    )
