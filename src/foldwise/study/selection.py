"""The `blend` stage: fits the remaining candidates in each fold, and gathers all held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from foldwise.core.settings import BiomarkerConfig, Experiment
from foldwise.data.dataset import Dataset
from foldwise.inspection.random_signatures import SIGNATURE_COLUMNS, build_signatures_table
from foldwise.metrics.held_out import HeldOutPredictions
from foldwise.model_selection.candidate import SELECTED, build_contexts, get_result_key
from foldwise.model_selection.cross_validation import cross_validate
from foldwise.model_selection.failures import Failures, collect_failures, drop_failed_models
from foldwise.model_selection.fixed_candidates import BaselineCandidate, PortableCandidate
from foldwise.model_selection.fold_logs import LOG_COLUMNS, iter_log_rows
from foldwise.model_selection.folds import Cache
from foldwise.model_selection.formula_candidates import list_formula_candidates
from foldwise.model_selection.operating_point import build_operating_point
from foldwise.model_selection.selection import FittedModels, SelectedCandidate
from foldwise.model_selection.splits import SplitPlans, get_experiment_splits
from foldwise.models.formula import Formula


@dataclass
class CrossValidationResult:
    """The outcome of the nested cross-validation.

    Attributes:
        experiments: Those that ran, without the models that failed.
        failures: The causes of those failures, by model.
        held_out: The predictions of every candidate in every experiment.
        logs: The rows of the tables in `LOG_COLUMNS`.
        models: The fits behind the main experiment's predictions.
        signatures: The table that compares published signatures with random lists.
    """

    experiments: list[Experiment]
    failures: Failures
    held_out: list[HeldOutPredictions] = field(default_factory=list)
    logs: dict[str, list[tuple[Any, ...]]] = field(default_factory=lambda: {name: [] for name in LOG_COLUMNS})
    models: FittedModels = field(default_factory=FittedModels)
    signatures: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=SIGNATURE_COLUMNS))


def select_models(
    data: Dataset,
    experiments: Sequence[Experiment],
    plans: SplitPlans,
    cache: Cache,
    biomarker: BiomarkerConfig,
    seed: int,
) -> CrossValidationResult:
    """`cache` holds the artifacts of the `features` and `train` stages."""
    failures = collect_failures(experiments, cache)
    result = CrossValidationResult(drop_failed_models(experiments, failures), failures)
    operating_point = build_operating_point(data, biomarker, {})  # `check_study_keys` has checked the folds
    for configured in result.experiments:
        experiment = configured.resolve_booster(data.cohort.kind)
        tuned_keys = [
            (config.name, resampling.method)
            for config in experiment.models
            for resampling in experiment.resamplings
        ]
        contexts = build_contexts(data, experiment, get_experiment_splits(experiment, plans), cache, seed)
        for context in contexts:
            context.operating_point = operating_point
            context.results = {
                key: cache[get_result_key(experiment, key, context.split)] for key in tuned_keys
            }

        formulas = list_formula_candidates(data, biomarker) if experiment.main else []
        result.held_out += cross_validate(
            [PortableCandidate(), SelectedCandidate(), BaselineCandidate(), *formulas], contexts
        )
        for context in contexts:
            for table_name, row in iter_log_rows(context):
                result.logs[table_name].append(row)
        if experiment.main:
            result.signatures = build_signatures_table(data, contexts, biomarker)
            for context in contexts:
                fits = {key: fitted.model for key, fitted in context.results.items()}
                result.models.selections[context.split.name] = fits[SELECTED]
                result.models.formulas[context.split.name] = {
                    name: model for (name, _), model in fits.items() if isinstance(model, Formula)
                }
    return result
