"""All stages of a study in one process, in the order in which the workflow runs them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from foldwise.audit.table import build_audit_table
from foldwise.config.study import Study
from foldwise.core.cache import save_artifact
from foldwise.core.files import write_json
from foldwise.core.settings import list_preprocessing_configs, list_split_configs
from foldwise.data.dataset import Dataset
from foldwise.data.reading import read_cohorts
from foldwise.inference.final_model import FinalModel
from foldwise.inference.persistence import save_model
from foldwise.inference.validation import validate_on_cohort
from foldwise.model_selection.fold_building import collect_preparation_findings
from foldwise.model_selection.planning import build_folds_table
from foldwise.model_selection.splits import SplitPlans
from foldwise.report.summary import Summary
from foldwise.study.dataset import build_training_dataset
from foldwise.study.differential import build_differential_tables
from foldwise.study.final_model import build_final_model
from foldwise.study.inspection import inspect_folds
from foldwise.study.permutation import compute_permutation_scores, prepare_in_memory
from foldwise.study.scoring import StudyScores, score_study
from foldwise.study.selection import CrossValidationResult, select_models
from foldwise.study.splits import plan_study_splits
from foldwise.study.training import store_or_record_failure, train_candidates
from foldwise.study.versions import get_used_r_versions
from foldwise.tsv import write_tsv

DIFFERENTIAL_TABLES = ("differential_expression", "enrichment")
INSPECTION_TABLES = ("signature", "panel", "refusals")


@dataclass
class InMemoryStudy:
    """A study that has run. The tables that no score depends on are computed when they are first read."""

    study: Study
    data: Dataset
    plans: SplitPlans
    cache: dict[str, Any]
    result: CrossValidationResult
    model: FinalModel
    scores: StudyScores
    audit: pd.DataFrame

    @property
    def table_names(self) -> list[str]:
        return list(dict.fromkeys([*self._finished_tables, *DIFFERENTIAL_TABLES, *INSPECTION_TABLES]))

    def get_table(self, name: str) -> pd.DataFrame:
        if name in DIFFERENTIAL_TABLES:
            return self._differential_tables[name]
        return self._inspection_tables[name] if name in INSPECTION_TABLES else self._finished_tables[name]

    def write_results(self, directory: Path) -> Summary:
        """Write the tables, the model and the report, as the workflow does under results/STUDY."""
        from foldwise.report.study_page import write_report  # only this needs Matplotlib

        for name in self.table_names:
            write_tsv(self.get_table(name), directory / f"{name}.tsv")
        write_json(self.scores.record, directory / "run.json")
        save_model(self.model, directory / "model")
        save_artifact(self.data, directory / "work" / "data.pickle")
        return write_report(directory)

    @cached_property
    def _finished_tables(self) -> dict[str, pd.DataFrame]:
        splits = self.plans[self.study.main_experiment.recipe.design]
        return self.scores.tables | {
            "audit": self.audit,
            "samples": self.data.build_samples_table(),
            "folds": build_folds_table(self.data, splits),
        }

    @cached_property
    def _differential_tables(self) -> dict[str, pd.DataFrame]:
        study = self.study
        return build_differential_tables(self.data, study.contrasts, study.scoring.positive, study.gene_sets)

    @cached_property
    def _inspection_tables(self) -> dict[str, pd.DataFrame]:
        study = self.study
        return inspect_folds(
            self.data,
            study.main_experiment,
            self.plans,
            self.result.models,
            self.cache,
            study.scoring,
            study.seed,
        )


def plan_in_memory(study: Study, data: Dataset) -> SplitPlans:
    return plan_study_splits(
        data, list_split_configs(study.experiments), study.seed, study.biomarker, study.scoring
    )


def cross_validate_in_memory(
    study: Study, data: Dataset, plans: SplitPlans
) -> tuple[CrossValidationResult, dict[str, Any]]:
    """Run the stages from `features` to `blend` on `plans`. Also return their artifacts by cache key."""
    cache = prepare_in_memory(data, study.experiments, plans, study.seed)
    for name in study.model_names:
        artifacts = train_candidates(study.get_model_experiments(name), data.labels, plans, cache, study.seed)
        store_or_record_failure(name, artifacts, cache.update)
    return select_models(data, study.experiments, plans, cache, study.biomarker, study.seed), cache


def run_study_in_memory(study: Study, download_genes: bool) -> InMemoryStudy:
    """`download_genes` allows the download of HGNC's table of gene names."""
    seed = study.seed
    scoring = study.scoring
    biomarker = study.biomarker
    cohorts, _ = read_cohorts(study.training_sources, download_genes)
    data = build_training_dataset(cohorts, study.cleaning_by_cohort, study.cleaning)
    plans = plan_in_memory(study, data)
    result, cache = cross_validate_in_memory(study, data, plans)
    main = result.experiments[0]
    r_versions = get_used_r_versions(data)
    model = build_final_model(
        data, main, plans, result.models, cache, study.training_config, scoring.positive, r_versions
    )
    validations = [
        validate_on_cohort(name, model, data.cohort, config) for name, config in study.validate.items()
    ]
    permutation_scores = compute_permutation_scores(
        data, main, scoring, range(1, study.permutations + 1), seed, biomarker
    )
    scores = score_study(
        data, plans, result, validations, permutation_scores, scoring, biomarker, study.config, r_versions
    )
    findings = collect_preparation_findings(cache, plans, list_preprocessing_configs(study.experiments))
    findings += [finding for validation in validations for finding in validation.findings]
    run = InMemoryStudy(study, data, plans, cache, result, model, scores, build_audit_table(data, findings))
    if study.gene_sets or study.contrasts:  # so that an error in either key is raised now
        run.get_table("enrichment")
    return run
