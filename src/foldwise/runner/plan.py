"""The jobs of a study, each with a state: a digest of everything that its result depends on.

Snakemake reruns a job whose params have changed. After a failure, however, it treats the old outputs
downstream of the missing one as valid. A job's state therefore includes the states of its dependencies, so
that a stale output is detected.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from foldwise.config.preflight import list_gene_set_files, list_local_files
from foldwise.config.study import Study, get_training_role
from foldwise.core.digest import compute_digest
from foldwise.core.settings import (
    Experiment,
    ExternalCohortConfig,
    Unhashed,
    list_preprocessing_configs,
    list_resampling_configs,
    list_split_configs,
)
from foldwise.models.registry import MODELS, NETWORKS
from foldwise.runner.fingerprint import compute_fingerprint, get_r_package_versions
from foldwise.runner.job_records import compute_checksums, list_source_paths, load_job_record

PERMUTATIONS_PER_JOB = 10
DEFAULT_NETWORK_SHARD_COUNT = 2


@dataclass(eq=False)
class Job:
    """One execution of a workflow script.

    Attributes:
        study: The study's name, or "" for a job that covers all studies.
        stage: The script's name, without `.py`.
        settings: The part of the config that the script receives.
        dependencies: The jobs whose outputs this job reads.
        wildcards: The rule's wildcards, other than `study`.
        experiments: The experiments whose models this job fits.
        input_files: The user's files that this job reads.
        download_records: The JSON files that list the downloads that this job reads.
        r_packages: The R data packages that this job reads.
    """

    study: str
    stage: str
    settings: dict[str, Any] = field(default_factory=dict)
    dependencies: Sequence[Job] = ()
    wildcards: dict[str, Any] = field(default_factory=dict)
    experiments: Sequence[Experiment] = ()
    input_files: list[str] = field(default_factory=list)
    download_records: list[str] = field(default_factory=list)
    r_packages: list[str] = field(default_factory=list)

    @property
    def log_file(self) -> str:
        parts = [self.wildcards[key] for key in ("model", "name") if self.wildcards.get(key)]
        if "shard" in self.wildcards:
            parts.append(f"{self.wildcards['shard']}-of-{self.wildcards['shards']}")
        return f"{Path('results', self.study, 'logs', self.stage, *parts)}.log"

    @property
    def source_paths(self) -> list[Path]:
        return list_source_paths(self.input_files, self.download_records)

    @cached_property
    def source_revision(self) -> int:
        """A counter that increases when the source files differ from those that the job last read.

        Files are compared by checksum, because a copy can have any modification time.
        """
        record = load_job_record(self.log_file)
        if record.checksums is None or record.checksums == compute_checksums(self.source_paths):
            return record.source_revision
        return record.source_revision + 1

    @cached_property
    def state(self) -> str:
        """A digest of the job's settings, code, data and dependencies."""
        fingerprint = compute_fingerprint(self.stage, *_list_model_modules(self.experiments))
        r_versions = get_r_package_versions(*self.r_packages) if self.r_packages else ""
        dependency_states = [job.state for job in self.dependencies]
        return compute_digest(self.settings, fingerprint, self.source_revision, r_versions, dependency_states)

    @property
    def preload_modules(self) -> list[str]:
        """The modules of the job's models that are known to be safe to import before a fork."""
        fork_safe_modules = {path.rpartition(".")[0] for name, path in MODELS.items() if name not in NETWORKS}
        return [module for module in _list_model_modules(self.experiments) if module in fork_safe_modules]

    @property
    def has_run(self) -> bool:
        return load_job_record(self.log_file).is_finished

    @property
    def is_current(self) -> bool:
        record = load_job_record(self.log_file)
        return record.is_finished and record.state == self.state

    @property
    def has_failed(self) -> bool:
        record = load_job_record(self.log_file)
        return not record.is_finished and record.state == self.state

    @cached_property
    def lineage(self) -> set[Job]:
        """This job and its transitive dependencies."""
        return {self}.union(*(job.lineage for job in self.dependencies))


class Plan:
    """The dependency graph of a study's jobs.

    Attributes:
        study: The study's settings.
        jobs: All jobs, in topological order.
        model_job: The job that saves the final model.
        score_job: The job that writes the metrics.
        report_job: The job that writes the study's report.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.jobs: list[Job] = []
        main_experiment = study.main_experiment
        experiments = study.experiments
        seed = study.seed

        training_roles = [get_training_role(cohort) for cohort in study.training_sources]
        read = self._add_reading_job("read", training_roles, {"sources": study.training_sources})
        read.download_records.append(f"results/{study.name}/work/genes.json")
        clean = self._add_job("clean", [read], cleanings=study.cleaning_by_cohort, study=study.cleaning)
        limma = self._add_job(
            "limma",
            [clean],
            contrasts=study.contrasts,
            gene_sets=study.gene_sets,
            positive=study.scoring.positive,
        )
        limma.input_files = list_gene_set_files(study)
        folds = self._add_job(
            "folds",
            [clean],
            designs=list_split_configs(experiments),
            seed=seed,
            checked=Unhashed((study.biomarker, study.scoring)),  # `blend` validates them again
        )
        features = self._add_job(
            "features", [folds], recipes=list_preprocessing_configs(experiments), seed=seed
        )
        resample = self._add_job(
            "resample", [features], pairs=list_resampling_configs(experiments), seed=seed
        )
        training_jobs = self._add_training_jobs(resample)
        blend = self._add_job(
            "blend",
            training_jobs,
            experiments=experiments,
            biomarker=study.biomarker,
            scoring=study.scoring,
            seed=seed,
        )
        self.model_job = self._add_job(
            "final_model",
            [blend],
            experiment=main_experiment,
            config=study.training_config,
            positive=study.scoring.positive,
        )
        signature = self._add_job(
            "signature", [blend], experiment=main_experiment, scoring=study.scoring, seed=seed
        )
        validation_jobs = self._add_external_cohort_jobs("validate", study.validate)
        self._add_external_cohort_jobs("predict", study.predict)
        permutation_jobs = self._add_permutation_jobs(training_jobs)
        self.score_job = self._add_job(
            "score",
            [blend, *validation_jobs, *permutation_jobs],
            scoring=study.scoring,
            config=study.config,
            biomarker=study.biomarker,
            predict=list(study.predict),
        )
        audit = self._add_job("audit", [features, *validation_jobs])
        self.report_job = self._add_job("report", [self.score_job, signature, audit, limma, self.model_job])

    def list_jobs(self, stage: str) -> list[Job]:
        return [job for job in self.jobs if job.stage == stage]

    def get_job(self, stage: str, **wildcards: str) -> Job:
        return next(job for job in self.list_jobs(stage) if job.wildcards == wildcards)

    def _add_job(self, stage: str, dependencies: list[Job], /, **settings: Any) -> Job:
        job = Job(self.study.name, stage, settings, dependencies)
        self.jobs.append(job)
        return job

    def _add_reading_job(
        self, stage: str, roles: list[str], settings: dict[str, Any], *dependencies: Job
    ) -> Job:
        """Add a job that reads the sources of `roles`, and a fetch job for each source to download."""
        sources = {role: self.study.sources[role] for role in roles}
        fetch_jobs = [
            self._add_fetch_job(role, source.data)
            for role, source in sources.items()
            if "geo" in source.data or "kaggle" in source.data
        ]
        job = self._add_job(stage, [*dependencies, *fetch_jobs], **settings)
        job.input_files = [file for source in sources.values() for file in list_local_files(source)]
        job.download_records = [record for fetch in fetch_jobs for record in fetch.download_records]
        job.r_packages = [
            source.data["bioconductor"].partition("/")[0]
            for source in sources.values()
            if "bioconductor" in source.data
        ]
        return job

    def _add_fetch_job(self, role: str, data: dict[str, Any]) -> Job:
        job = self._add_job("fetch", [], data=data)
        job.wildcards = {"name": role}
        job.download_records = [f"results/{self.study.name}/work/fetched/{role}.json"]
        return job

    def _add_training_jobs(self, resample: Job) -> list[Job]:
        for model_name in self.study.model_names:
            experiments = self.study.get_model_experiments(model_name)
            default_shard_count = DEFAULT_NETWORK_SHARD_COUNT if has_network(experiments) else 1
            for shard_wildcards in _list_shard_wildcards(self.study.shards or default_shard_count):
                job = self._add_job("train", [resample], experiments=experiments, seed=self.study.seed)
                job.wildcards = {"model": model_name} | shard_wildcards
                job.experiments = experiments
        return self.list_jobs("train")

    def _add_external_cohort_jobs(self, stage: str, cohorts: dict[str, ExternalCohortConfig]) -> list[Job]:
        for name, cohort in cohorts.items():
            job = self._add_reading_job(stage, [f"{stage}.{name}"], {"config": cohort}, self.model_job)
            job.wildcards = {"name": name}
        return self.list_jobs(stage)

    def _add_permutation_jobs(self, training_jobs: list[Job]) -> list[Job]:
        study = self.study
        main_model_names = {model.name for model in study.main_experiment.models}
        dependencies = [job for job in training_jobs if job.wildcards["model"] in main_model_names]
        shard_count = study.shards or math.ceil(study.permutations / PERMUTATIONS_PER_JOB)
        for shard_wildcards in _list_shard_wildcards(min(shard_count, study.permutations)):
            job = self._add_job(
                "permute",
                dependencies,
                experiment=study.main_experiment,
                scoring=study.scoring,
                biomarker=study.biomarker,
                count=study.permutations,
                seed=study.seed,
            )
            job.wildcards = shard_wildcards
            job.experiments = [study.main_experiment]
        return self.list_jobs("permute")


def has_network(experiments: Sequence[Experiment]) -> bool:
    return any(config.model in NETWORKS for experiment in experiments for config in experiment.models)


def _list_shard_wildcards(shard_count: int) -> list[dict[str, str]]:
    return [{"shard": str(shard), "shards": str(shard_count)} for shard in range(1, shard_count + 1)]


def _list_model_modules(experiments: Sequence[Experiment]) -> list[str]:
    """List the models' modules, which are imported by name and so are not among a script's imports."""
    model_names: set[str] = set()
    for experiment in experiments:
        for data_kind in ("table", "counts"):  # the default booster depends on data that are not read yet
            model_names.update(config.model for config in experiment.resolve_booster(data_kind).models)
    return sorted(MODELS.get(name, name).rpartition(".")[0] for name in model_names)
