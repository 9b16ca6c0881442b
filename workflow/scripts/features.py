import foldwise.runner.job_start
from foldwise.core.cache import ArtifactStore, load_artifact, save_artifact, save_artifacts
from foldwise.core.log import log
from foldwise.model_selection.fold_building import collect_preparation_findings
from foldwise.runner.jobs import run_job
from foldwise.study.features import prepare_features
from foldwise.study.versions import get_used_r_versions

with run_job(snakemake) as settings:
    data = load_artifact(snakemake.input.data)
    plans = load_artifact(snakemake.input.plans)
    save_artifacts(prepare_features(data, plans, **settings), snakemake.output.prepared)
    findings = collect_preparation_findings(
        ArtifactStore(snakemake.output.prepared), plans, settings["recipes"]
    )
    for finding in findings:
        log.warning("%s: %s", finding.subject, finding.detail)
    save_artifact(findings, snakemake.output.findings)
    save_artifact(get_used_r_versions(data), snakemake.output.versions)
