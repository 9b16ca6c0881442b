"""The exact jobs that each kind of change reruns."""

import os
import shutil

import pytest
from geo_mirror import make_platform_table

from foldwise.tsv import read_tsv

POSTPROCESSING_JOBS = {"blend", "final_model", "signature", "score", "study_report"}
JOBS_AFTER_TRAINING = {
    "genes": POSTPROCESSING_JOBS,
    "clinic": POSTPROCESSING_JOBS | {"validate", "predict", "audit"},
}
TRAINING_JOBS = {"genes": {"train logistic", "train naive_bayes", "permute"}, "clinic": {"train logistic"}}
AGGREGATE_JOBS = {"index", "check_models"}
PREPARATION_JOBS = {"read", "clean", "limma", "folds", "features", "resample", "audit"}


def get_job_names(study, *rules):
    return AGGREGATE_JOBS | {f"{study} {rule}" for rule in rules}


def get_jobs_after_training(study, *rules):
    return get_job_names(study, *rules, *JOBS_AFTER_TRAINING[study])


def get_all_jobs(study):
    return get_jobs_after_training(study, *PREPARATION_JOBS, *TRAINING_JOBS[study])


def append_text(file, text="\nEDITED = True\n"):
    file.write_text(file.read_text() + text)


def make_config_change(study, **changes):
    return lambda workspace: workspace.configure_study(study, **changes)


def make_code_edit(path):
    return lambda workspace: append_text(workspace.package_directory / path)


def make_content_only_edit(name):
    """Return a change to the file's content that preserves its size and mtime."""

    def apply_change(workspace):
        file = workspace / name
        initial_stat = file.stat()
        file.write_text(file.read_text().replace("6.", "7.", 1))
        os.utime(file, ns=(initial_stat.st_atime_ns, initial_stat.st_mtime_ns))

    return apply_change


def make_package_upgrade(package):
    def apply_change(workspace):
        dist_info = workspace.package_directory.parent / f"{package}-999.dist-info"
        dist_info.mkdir()
        (dist_info / "METADATA").write_text(f"Name: {package}\nVersion: 999\n")

    return apply_change


def upgrade_limma(workspace):
    directory = workspace / "R/limma"
    directory.mkdir(parents=True)
    (directory / "DESCRIPTION").write_text("Package: limma\nVersion: 999.0\n")
    workspace.environment["R_LIBS"] = str(directory.parent)


def apply_irrelevant_changes(workspace):
    (workspace / "resources/GPL10.txt").write_text("Another study's.")
    (workspace / "code/README.md").write_text("New words.")
    append_text(workspace / "config/config.yaml", "# a comment\n")
    append_text(workspace.package_directory / "cli/init.py")
    append_text(workspace.package_directory / "models/gbm.py")
    for file in ("clinic.csv", "resources/GSE1_series_matrix.txt", "code/src/foldwise/core/cohort.py"):
        (workspace / file).touch()


def edit_comment_and_docstring(workspace):
    module = workspace.package_directory / "core/cohort.py"
    module.write_text("# A new comment.\n" + module.read_text().replace('"""', '"""Reworded. ', 1))


REPORT_JOBS = get_job_names("genes", "study_report") | get_job_names("clinic", "study_report")
CHANGES = {
    "irrelevant changes": (apply_irrelevant_changes, set()),
    "a comment and a docstring": (edit_comment_and_docstring, set()),
    "a model added": (
        make_config_change("clinic", models=["logistic", "knn"]),
        get_jobs_after_training("clinic", "train knn"),
    ),
    "a model's parameter": (
        make_config_change("genes", models=[{"model": "logistic", "params": {"C": 0.5}}, "naive_bayes"]),
        get_jobs_after_training("genes", "train logistic", "permute"),
    ),
    "the resampling": (
        make_config_change("genes", resampling="up"),
        get_jobs_after_training("genes", "resample", *TRAINING_JOBS["genes"]),
    ),
    "the number of features": (
        make_config_change("genes", features={"top": 6}),
        get_jobs_after_training("genes", "features", "audit", "resample", *TRAINING_JOBS["genes"]),
    ),
    "a study removed": (lambda workspace: workspace.remove_study("genes"), AGGREGATE_JOBS),
    "the training data": (make_content_only_edit("clinic.csv"), get_all_jobs("clinic")),
    "the samples to predict": (make_content_only_edit("new.csv"), {"clinic predict"}),
    "the external cohort": (
        make_content_only_edit("abroad.csv"),
        get_job_names("clinic", "validate", "audit", "score", "study_report"),
    ),
    "a file in resources": (
        make_content_only_edit("resources/GSE1_series_matrix.txt"),
        get_all_jobs("genes") | {"genes fetch"},
    ),
    "an annotation added": (
        lambda workspace: (workspace / "resources/GPL1.txt").write_bytes(
            make_platform_table({"0_at": "TP53"})
        ),
        get_all_jobs("genes") | {"genes fetch"},
    ),
    "one model's code": (
        make_code_edit("models/naive_bayes.py"),
        get_jobs_after_training("genes", "train naive_bayes", "permute"),
    ),
    "the code of the scores": (
        make_code_edit("study/scoring.py"),
        get_job_names("genes", "score", "study_report")
        | get_job_names("clinic", "score", "study_report")
        | AGGREGATE_JOBS,
    ),
    "the report's style": (make_code_edit("report/assets/page.css"), REPORT_JOBS),
    "matplotlib's version": (make_package_upgrade("matplotlib"), REPORT_JOBS),
    "Snakemake's metadata deleted": (
        lambda workspace: shutil.rmtree(workspace / ".snakemake"),
        get_all_jobs("genes") | get_all_jobs("clinic") | {"genes fetch"},
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_change_reruns_only_affected_jobs(finished_workspace, name):
    change, expected = CHANGES[name]
    change(finished_workspace)
    assert set(finished_workspace.list_planned_jobs()) == expected


def test_limma_upgrade_reruns_feature_ranking(finished_workspace):
    upgrade_limma(finished_workspace)
    assert {"genes limma", "genes features", "genes score"} <= set(finished_workspace.list_planned_jobs())


def test_up_to_date_run_only_repeats_headlines(finished_workspace):
    first_output = (finished_workspace / "output.txt").read_text()
    second_output = finished_workspace.run()
    assert "Nothing to be done" in second_output
    summary = first_output[first_output.index("\ngenes\n") :]
    assert "disease: balanced accuracy" in summary
    assert "Report: results/clinic/report.html" in summary
    assert second_output.endswith(summary)


def test_replaced_download_is_read_once(finished_workspace):
    finished_workspace.write_geo_series(seed=4)
    assert "genes: read" in finished_workspace.run("results/genes/samples.tsv")
    assert not finished_workspace.list_planned_jobs("results/genes/samples.tsv")


def test_removing_and_restoring_model_needs_no_training(finished_workspace):
    finished_workspace.configure_study("genes", models=["logistic"], permutations=None)
    assert "train" not in finished_workspace.run("results/genes/metrics.tsv")
    models = set(read_tsv(finished_workspace / "results/genes/metrics.tsv")["model"])
    assert models == {"logistic", "selected", "baseline", "panel"}
    finished_workspace.configure_study("genes", models=["logistic", "naive_bayes"])
    assert set(finished_workspace.list_planned_jobs()) == get_jobs_after_training("genes")


def test_removing_predict_entry_deletes_its_table(finished_workspace):
    (finished_workspace / "results/clinic/predict/mine.tsv").write_text("The user's own.")
    finished_workspace.configure_study("clinic", predict=None)
    finished_workspace.run("results/clinic/metrics.tsv")
    assert [file.name for file in (finished_workspace / "results/clinic/predict").iterdir()] == ["mine.tsv"]


def test_forcerun_reruns_target_and_its_dependents(finished_workspace):
    assert set(
        finished_workspace.list_planned_jobs("--forcerun", "results/genes/signature.tsv")
    ) == get_job_names("genes", "signature", "study_report")


def test_only_code_edit_reruns_user_classifier(finished_workspace):
    module = finished_workspace.package_directory.parent / "own.py"
    module.write_text("from sklearn.naive_bayes import GaussianNB as Own\n")
    finished_workspace.configure_study("clinic", models=["logistic", {"model": "own.Own", "name": "own"}])
    outcomes = "results/clinic/work/outcomes/own/1-of-1.zip"
    finished_workspace.run(outcomes)
    append_text(module, "# A comment.\n")
    assert not finished_workspace.list_planned_jobs(outcomes)
    append_text(module)
    assert set(finished_workspace.list_planned_jobs(outcomes)) == {"clinic train own"}


def test_dry_run_writes_no_foldwise_files(workspace):
    workspace.list_planned_jobs()
    assert not (workspace / "results").exists()
    assert not [
        file
        for file in (workspace / ".snakemake").rglob("*")
        if file.is_file() and "iocache" not in str(file)
    ]


def test_rerun_keeps_user_files_in_output_directories(finished_workspace):
    user_files = [
        finished_workspace / "results/clinic" / name for name in ("figures/mine.svg", "model/notes.txt")
    ]
    stale_figures = [
        finished_workspace / f"results/clinic/figures/old.{suffix}" for suffix in ("svg", "tsv", "rst")
    ]
    for file in user_files + stale_figures:
        file.write_text("kept")
    assert "clinic: study report" in finished_workspace.run(
        "results/clinic/report.html", "--forcerun", "final_model"
    )
    assert [file.read_text() for file in user_files] == ["kept"] * 2
    assert not any(file.exists() for file in stale_figures)


def test_file_replaced_during_run_is_read_again(finished_workspace):
    data = finished_workspace / "clinic.csv"
    target = "results/clinic/samples.tsv"
    initial_content = data.read_bytes()
    swapped_content = (finished_workspace / "abroad.csv").read_bytes()
    script = finished_workspace.package_directory / "runner/job_start.py"
    append_text(
        script, f"\nif os.environ.get('SWAP'):\n    open('clinic.csv', 'wb').write({swapped_content!r})\n"
    )
    finished_workspace.environment["SWAP"] = "1"
    finished_workspace.run(target)
    del finished_workspace.environment["SWAP"]
    data.write_bytes(initial_content)
    assert "clinic: read" in finished_workspace.run(target)
    assert not finished_workspace.list_planned_jobs(target)


def test_file_modified_while_read_fails_job(finished_workspace):
    append_text(
        finished_workspace.package_directory / "sources/read.py",
        "\ndef compute_checksum(path):\n    path.write_bytes(path.read_bytes())\n",
    )
    assert "clinic.csv changed while it was being read" in finished_workspace.run(
        "results/clinic/samples.tsv", expect_failure=True
    )


def test_new_file_matching_glob_reruns_read(workspace):
    (workspace / "counts").mkdir()
    for index in range(2):
        (workspace / f"counts/S{index}.txt").write_text("A\t1\nB\t2\n")
    workspace.configure_study("genes", data={"files": "counts/*.txt"})
    target = "results/genes/work/cohort.pickle"
    workspace.run(target)
    assert not workspace.list_planned_jobs(target)
    shutil.copy2(workspace / "counts/S1.txt", workspace / "counts/S2.txt")
    assert set(workspace.list_planned_jobs(target)) == {"genes read"}
