"""Scores the final model on a labelled cohort that took no part in training."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.audit.association import measure_categorical_association
from foldwise.audit.confounder_remedies import weigh_external_cohort
from foldwise.core.arrays import MISSING_CLASS, Ints, Probabilities
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.finding import Finding
from foldwise.core.log import log
from foldwise.core.settings import ExternalCohortConfig
from foldwise.core.text import normalize_value
from foldwise.data.cleaning import encode_patients, get_annotation_values, select_labelled_samples
from foldwise.data.dataset import NO_SUBCLASS_SUFFIX, find_class
from foldwise.data.duplicates import find_shared_samples
from foldwise.inference.final_model import FinalModel
from foldwise.inference.new_confounders import read_confounders
from foldwise.inference.new_samples import (
    build_samples,
    format_prediction_warnings,
    log_prediction,
    read_external_cohort,
    require_any_prediction,
)
from foldwise.metrics.held_out import (
    CohortSummary,
    HeldOutPredictions,
    ValidationResult,
    format_cohort_variant,
)
from foldwise.model_selection.candidate import BASELINE, SELECTED
from foldwise.models.baseline import Baseline
from foldwise.models.portable import MIN_COHORT_SIZE
from foldwise.outcomes.base import Prediction
from foldwise.steps.pipeline import DetectionLimitImputer, Pipeline

MAX_REFUSAL_P_VALUE = 0.05


def validate_on_cohort(
    name: str, model: FinalModel, training: Cohort, config: ExternalCohortConfig
) -> ValidationResult:
    """Score `model` on the cohort of `config`, excluding samples that are also in `training`.

    A `FoldwiseError` is returned as a finding, so that the other cohorts are still scored.
    """
    try:
        return _score_cohort(name, model, training, config)
    except FoldwiseError as error:
        log.warning("%s could not be scored: %s", name, error)
        cause = " ".join(str(error).splitlines())
        source = ", ".join(map(str, config.source.data.values()))
        summary = CohortSummary(name, source, 0, 0, "", 0, 0, 0, 0, cause)
        return ValidationResult(
            [], summary, [Finding("not_scored", "medium", name, cause)], {"source": source, "checksums": {}}
        )


def _score_cohort(
    name: str, model: FinalModel, training: Cohort, config: ExternalCohortConfig
) -> ValidationResult:
    cohort, labels = select_labelled_samples(read_external_cohort(model, config), config.cleaning)
    cohort = model.match(cohort, config.min_coverage, config.cleaning.scale)
    truth = _encode_labels(model, labels)
    has_unknown_class = (truth == MISSING_CLASS).all(axis=1)
    imputer = Pipeline([DetectionLimitImputer(None)])
    shared_samples = find_shared_samples(
        replace(training, values=imputer.transform(training.values)),
        list(cohort.samples.index),
        imputer.transform(cohort.values),
    )
    patient_id_matches = _find_patient_id_matches(training, cohort, config)
    # Equal patient ids prove identity only within the same files.
    if set(cohort.origin["checksums"].values()) <= set(training.origin["checksums"].values()):
        shared_samples = patient_id_matches | shared_samples
        patient_id_matches = {}
    keep_mask = ~has_unknown_class & ~cohort.samples.index.isin(list(shared_samples))
    if not keep_mask.any():
        raise FoldwiseError(
            f"Every sample of {name!r} is in the training cohort too, so it validates nothing.\n"
            "Remove it from `validate`."
        )
    exclusions = list(_iter_exclusion_findings(name, labels.iloc[has_unknown_class, 0], shared_samples))
    cohort = cohort.take(keep_mask).add_notes(*(finding.detail for finding in exclusions))
    truth = truth[keep_mask]

    confounders = read_confounders(model.input_schema, cohort, config.batch_name, require_columns=False)
    samples = build_samples(model, cohort, confounders.terms, config.cleaning.scale)
    selected_prediction, _ = model.predict(samples, "selected", config.min_coverage, config.as_cohort)
    log_prediction(cohort, selected_prediction)
    require_any_prediction(model.build_table(cohort.samples.index, selected_prediction))
    baseline = Baseline.from_priors(model.class_priors).predict(samples)
    predictions = {("", *SELECTED): selected_prediction, ("", *BASELINE): baseline}
    if (
        model.input_schema.kind != "table"
        and np.count_nonzero(~selected_prediction.unclassified_mask) >= MIN_COHORT_SIZE
    ):
        key = (format_cohort_variant(), *SELECTED)
        predictions[key], _ = model.predict(samples, "selected", config.min_coverage, as_cohort=True)
    for formula_name, formula in model.formulas.items():
        try:
            as_cohort = config.as_cohort and formula.needs_selected
            prediction, _ = model.predict(samples, formula_name, config.min_coverage, as_cohort)
            require_any_prediction(model.build_table(cohort.samples.index, prediction))
            predictions["", formula_name, "none"] = prediction
        except FoldwiseError as error:
            exclusions.append(
                Finding("not_scored", "info", name, f"`{formula_name}` was not scored here. {error}")
            )
    groups = encode_patients(cohort, config.cleaning)
    label_name, class_names = next(iter(model.classes.items()))
    model_labels = pd.Series(np.array([*class_names, ""])[truth[:, 0]], name=label_name)
    weights, confounding = weigh_external_cohort(name, confounders.columns, model_labels, groups)
    ones = np.ones(len(truth), dtype=int)
    held_out = [
        HeldOutPredictions(
            (name, "leak_free", *key),
            ones,
            ones,
            cohort.samples.index,
            groups,
            truth,
            *_fill_refusals(prediction, baseline, truth[:, 0]),
            weights,
            0,
        )
        for key, prediction in predictions.items()
    ]
    summary = CohortSummary(
        cohort=name,
        source=cohort.origin["source"],
        samples=len(truth),
        shared=len(shared_samples),
        matched_by=cohort.origin["matched_by"],
        coverage=cohort.origin["coverage"],
        from_elsewhere=int(selected_prediction.portable_mask.sum()),
        unlike_training=int(selected_prediction.warning_mask.sum()),
        unanswered=int(selected_prediction.unclassified_mask.sum()),
        detail="",
    )
    warnings = list(
        _iter_shared_patient_findings(
            name, [sample for sample in patient_id_matches if sample not in shared_samples]
        )
    )
    warnings += [
        Finding(check, "medium", name, text)
        for check, text in format_prediction_warnings(cohort.samples.index, selected_prediction).items()
    ]
    return ValidationResult(held_out, summary, [*exclusions, *confounding, *warnings], cohort.origin)


def _fill_refusals(prediction: Prediction, baseline: Prediction, classes: Ints) -> tuple[Ints, Probabilities]:
    """Give refused samples the baseline's prediction: excluding them could inflate the score.

    Where refusals go with the class, so would that one prediction. Each refused sample then gets the
    prediction of a random classified sample, which says nothing about its class.
    """
    is_refused = prediction.unclassified_mask
    substitute = baseline
    class_codes = np.unique(classes, return_inverse=True)[1]
    if is_refused.any() and class_codes.any():
        _, p_value = measure_categorical_association(is_refused.astype(int), class_codes)
        if p_value <= MAX_REFUSAL_P_VALUE:
            substitute = prediction.take(
                np.random.default_rng(0).choice(np.flatnonzero(~is_refused), len(classes))
            )
    pairs = zip(substitute.probabilities, prediction.probabilities, strict=True)
    probabilities = [np.where(is_refused[:, None], *pair) for pair in pairs]
    return np.where(is_refused[:, None], substitute.predicted, prediction.predicted), probabilities


def _find_patient_id_matches(
    training: Cohort, cohort: Cohort, config: ExternalCohortConfig
) -> dict[str, str]:
    """Map each sample whose patient id also occurs in `training` to a reason for the audit."""
    if config.training_group is None or config.cleaning.group is None:
        return {}
    training_ids = set(
        map(normalize_value, get_annotation_values(training, config.training_group, config.cleaning))
    ) - {""}
    return {
        str(sample): f"its patient, {patient}, has samples in training"
        for sample, patient in get_annotation_values(cohort, config.cleaning.group, config.cleaning).items()
        if normalize_value(patient) in training_ids
    }


def _iter_exclusion_findings(
    name: str, unknown_labels: pd.Series, shared_samples: dict[str, str]
) -> Iterator[Finding]:
    if len(unknown_labels):
        detail = (
            f"{len(unknown_labels):,} samples were left out: "
            f"the model does not know {format_names(unknown_labels.unique())}."
        )
        yield Finding("unknown_class", "medium", name, detail)
    if shared_samples:
        sample, reason = next(iter(shared_samples.items()))
        detail = (
            f"{len(shared_samples):,} samples are in the training cohort too, and were left out: "
            f"{format_names(shared_samples)}. Of {sample!r}, {reason}."
        )
        yield Finding("shared_samples", "medium", name, detail)


def _iter_shared_patient_findings(name: str, patient_id_matches: list[str]) -> Iterator[Finding]:
    if patient_id_matches:
        detail = (
            f"{len(patient_id_matches):,} samples have the `group` of a training patient: "
            f"{format_names(patient_id_matches)}. "
            "If they are the same people, the score is too high: list them under this cohort's `exclude`."
        )
        yield Finding("shared_patients", "medium", name, detail)


def _encode_labels(model: FinalModel, labels: pd.DataFrame) -> Ints:
    """Return class codes of shape (n_samples, n_labels), with `MISSING_CLASS` for an unknown class."""
    columns: list[Ints] = []
    for (name, column), classes in zip(labels.items(), model.classes.values(), strict=True):
        if columns:
            # A sample without a subclass maps to its parent's placeholder subclass, if the model has one.
            parent_names = np.array([*next(iter(model.classes.values())), ""])[columns[0]]
            placeholders = pd.Series(parent_names, column.index) + NO_SUBCLASS_SUFFIX
            column = column.mask((column == "") & placeholders.isin(classes), placeholders)
        codes = {text: code for text in column.unique() if (code := find_class(text, classes)) is not None}
        if not codes:
            raise FoldwiseError(
                f"The model's classes are {format_names(classes)}, but {name!r} holds "
                f"{format_names(column.unique())}.\nMap them under this cohort's `classes`."
            )
        columns.append(column.map(codes).fillna(MISSING_CLASS).to_numpy(int))
    return np.column_stack(columns)
