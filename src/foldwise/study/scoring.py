"""The `score` stage: the result tables, the record of what ran, and the headline."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from foldwise.core.settings import BiomarkerConfig, Experiment, ScoringConfig
from foldwise.data.dataset import Dataset
from foldwise.inspection.subgroups import build_subgroup_table, build_table_one, find_hard_cases
from foldwise.metrics.held_out import CohortSummary, ValidationResult, build_predictions_table
from foldwise.metrics.metrics_table import Scorer, build_permutation_table, compute_headline_score
from foldwise.model_selection.candidate import SELECTED
from foldwise.model_selection.failures import format_failures
from foldwise.model_selection.fold_logs import LOG_COLUMNS
from foldwise.model_selection.splits import Split, SplitPlans
from foldwise.models.formula import Formula, get_term_names
from foldwise.study.final_model import describe_cut_off
from foldwise.study.headline import describe_biomarker_results, describe_variant_scores, format_headline
from foldwise.study.selection import CrossValidationResult
from foldwise.study.versions import get_package_versions

FINAL_SPLIT_NAME = "0.0"
FORMULA_COLUMNS = ["class", "term", "symbol", "weight"]


@dataclass(frozen=True)
class StudyScores:
    """The results of the `score` stage.

    Attributes:
        tables: By the name of their file, without `.tsv`.
        record: The content of `run.json`.
        headline: The lines that the terminal shows.
    """

    tables: dict[str, pd.DataFrame]
    record: dict[str, Any]
    headline: str


def score_study(
    data: Dataset,
    plans: SplitPlans,
    result: CrossValidationResult,
    validations: Sequence[ValidationResult],
    permutation_scores: dict[int, float],
    scoring: ScoringConfig,
    biomarker: BiomarkerConfig,
    config: dict[str, Any],
    r_versions: dict[str, str],
) -> StudyScores:
    main = result.experiments[0]
    positive = data.get_positive_codes(scoring.positive)[0]
    selected = next(held_out for held_out in result.held_out if held_out.key[3:] == SELECTED)
    tables = build_result_tables(data, result, scoring, validations, permutation_scores) | {
        "formula": _build_formula_table(
            data, result.models.formulas[FINAL_SPLIT_NAME].get("panel"), positive
        ),
        "signatures": result.signatures,
        "subgroups": build_subgroup_table(data, selected, scoring),
        "hard_cases": find_hard_cases(data, selected),
        "table_1": build_table_one(data, [*biomarker.clinical, *scoring.subgroups]),
    }
    cut_off = describe_cut_off(data.classes[0], positive, result.models.selections[FINAL_SPLIT_NAME])
    test_lines = [cut_off] if cut_off else []
    variant_lines = list(describe_variant_scores(data, main, tables["metrics"]))
    test_lines += describe_biomarker_results(tables, biomarker, main.variant)
    record = _build_run_record(
        data, config, result.experiments, plans[main.recipe.design], scoring, validations
    )
    record |= {
        "versions": get_package_versions() | r_versions,
        "variant_scores": variant_lines,
        "test": test_lines,
        "failed_models": result.failures,
    }
    headline = format_headline(
        data, main, tables, [*variant_lines, *test_lines, *format_failures(result.failures)]
    )
    return StudyScores(tables, record, headline)


def build_result_tables(
    data: Dataset,
    result: CrossValidationResult,
    scoring: ScoringConfig,
    validations: Sequence[ValidationResult] = (),
    permutation_scores: dict[int, float] | None = None,
) -> dict[str, pd.DataFrame]:
    """The predictions, their metrics and comparisons, and the folds' logs."""
    main = result.experiments[0]
    held_out = [*result.held_out, *(part for validation in validations for part in validation.held_out)]
    formula_names = {name for formulas in result.models.formulas.values() for name in formulas}
    scorer = Scorer(data, held_out, scoring)
    metrics = scorer.compute_metrics()
    headline_score = compute_headline_score(metrics, main)
    return {
        "predictions": build_predictions_table(held_out, data.label_names, data.classes),
        "metrics": metrics,
        "comparisons": scorer.compare_models(main.tuning.metric, formula_names),
        "cohorts": pd.DataFrame(
            [validation.summary for validation in validations], columns=CohortSummary._fields
        ),
        "permutations": build_permutation_table(headline_score, permutation_scores or {}, main.tuning.metric),
        **{
            name: pd.DataFrame(rows, columns=LOG_COLUMNS[name]).round(10)
            for name, rows in result.logs.items()
        },
    }


def _build_formula_table(data: Dataset, formula: Formula | None, positive: int | None) -> pd.DataFrame:
    if formula is None:
        return pd.DataFrame(columns=FORMULA_COLUMNS)
    terms = get_term_names(formula, data.cohort.features, data.cohort.levels)
    rows = []
    for code, class_name in enumerate(data.classes[0]):
        if positive in (None, code):
            entries = sorted(zip(terms, formula.weights[code], strict=True), key=lambda entry: -entry[1])
            entries += [("intercept", formula.intercepts[code]), ("cut_off", formula.cut_offs[code])]
            rows += [
                (class_name, term, data.cohort.symbols.get(term, ""), weight) for term, weight in entries
            ]
    return pd.DataFrame(rows, columns=FORMULA_COLUMNS)


def _build_run_record(
    data: Dataset,
    config: dict[str, Any],
    experiments: Sequence[Experiment],
    splits: list[Split],
    scoring: ScoringConfig,
    validations: Sequence[ValidationResult],
) -> dict[str, Any]:
    """What really ran, with the counts that the defaults came to."""
    outer_splits = [split for split in splits if not split.is_final]
    positives = data.get_positive_codes(scoring.positive)
    inner_repeats = experiments[0].recipe.design.inner_repeats
    return {
        "config": config,
        "kind": data.cohort.kind,
        "origin": data.cohort.origin,
        "outside_origins": {validation.summary.cohort: validation.origin for validation in validations},
        "samples": len(data.targets),
        "patients": int(data.groups.max()) + 1,
        "features": len(data.cohort.features),
        "labels": [
            {"name": name, "classes": classes, "positive": None if positive is None else classes[positive]}
            for name, classes, positive in zip(data.label_names, data.classes, positives, strict=True)
        ],
        "notes": data.cohort.notes,
        "repeats": max(split.repeat for split in outer_splits),
        "folds": max(split.fold for split in outer_splits),
        "inner_folds": sorted({len(split.inner) // inner_repeats for split in outer_splits}),
        "arms": [asdict(experiment.resolve_booster(data.cohort.kind)) for experiment in experiments],
    }
