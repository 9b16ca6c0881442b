"""Reads and classifies samples that took no part in training."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats
from foldwise.core.cohort import Cohort, Scale
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.log import log
from foldwise.core.settings import ExternalCohortConfig, get_column_name
from foldwise.data.labels import clear_missing_values
from foldwise.data.sample_filter import apply_sample_filters
from foldwise.inference.contributions import explain_formula, explain_selected
from foldwise.inference.final_model import FinalModel
from foldwise.inference.new_confounders import NewConfounders, read_confounders
from foldwise.inference.selected_model import SelectedModel
from foldwise.models.formula import Formula
from foldwise.models.samples import Samples
from foldwise.outcomes.base import Prediction
from foldwise.sources.measurement import detect_linear_samples
from foldwise.sources.read import read_source
from foldwise.steps.base import ConfounderTerms

NO_CUT_OFF_REASON = "qPCR has offsets of its own, so it needs a cut-off for this assay: `--cut-off`"


def read_external_cohort(model: FinalModel, config: ExternalCohortConfig) -> Cohort:
    """Read and filter the samples of `config`, with the reader options used in training."""
    source = config.source
    schema = model.input_schema
    annotations = list(source.annotations)
    for formula in model.formulas.values():
        if formula.clinical:
            annotations += formula.clinical.features
    annotations += [get_column_name(encoder.spec) for encoder in schema.confounders]
    # GEO's metadata says whether a series contains counts, which an expression model also accepts.
    infer_kind = schema.kind == "expression" and "geo" in source.data and not config.cleaning.scale
    cohort = read_source(
        source.data,
        kind=None if infer_kind else schema.kind,
        id=source.id or schema.id_column,
        annotations=annotations,
        missing=(*schema.missing_tokens, *source.missing),
        features={*schema.features, *schema.symbols.values(), *chain(*schema.aliases.values())},
        options=schema.reader_options,
    )
    if schema.reader is not None and source.missing:
        cohort = replace(cohort, samples=cohort.samples.apply(clear_missing_values, tokens=source.missing))
    return apply_sample_filters(cohort, config.cleaning)


def build_samples(model: FinalModel, cohort: Cohort, terms: ConfounderTerms, scale: Scale | None) -> Samples:
    """Wrap all rows of a matched `cohort`. `scale` is None unless it was specified or declared."""
    values = cohort.values
    counts_mask = np.zeros(len(values), dtype=bool)
    if model.input_schema.kind == "counts":  # a gene formula also accepts log-transformed counts
        counts_mask = detect_linear_samples(values) | ~(values % 1 > 0).any(axis=1) | (scale is not None)
    return Samples(cohort, np.arange(len(values)), terms, counts_mask)


def classify_samples(model: FinalModel, config: ExternalCohortConfig) -> pd.DataFrame:
    """Read the samples of `config`, and return the table of `foldwise predict`."""
    if config.min_coverage is not None and not 0 < config.min_coverage <= 1:
        raise FoldwiseError(
            f"The minimum coverage is a fraction above 0 and up to 1, not {config.min_coverage}."
        )
    requested_model = model.get_model(config.model)
    is_binary = len(model.classes) == 1 and len(model.class_priors[0]) == 2
    has_score = isinstance(requested_model, Formula) and is_binary
    if config.cut_off is not None and not (has_score and np.isfinite(config.cut_off)):
        raise FoldwiseError(
            "A cut-off is a number, for the score of a formula of two classes, such as `--model panel`."
        )

    cohort = read_external_cohort(model, config)
    scale = model.input_schema.resolve_scale(cohort, config.cleaning.scale)
    confounders = NewConfounders(None, np.full(len(cohort.samples), ""))
    if isinstance(requested_model, SelectedModel) or requested_model.needs_selected:
        cohort = model.match(cohort, config.min_coverage, scale)
        confounders = read_confounders(model.input_schema, cohort, config.batch_name)
    elif not requested_model.clinical:  # a formula's coverage is checked per sample, on its terms only
        cohort = replace(model.input_schema.match(cohort, config.min_coverage, scale)[0], notes=cohort.notes)
    prediction, samples = model.predict(
        build_samples(model, cohort, confounders.terms, scale),
        config.model,
        config.min_coverage,
        config.as_cohort,
    )
    log_prediction(cohort, prediction)
    prediction = confounders.add_reasons(prediction)

    extra_columns = pd.DataFrame(index=range(len(samples)))
    if isinstance(requested_model, SelectedModel):
        log.info("%s", model.metadata.get("cut_off", ""))
        if config.explain:
            extra_columns = explain_selected(model, samples, prediction)
    else:
        if config.explain:
            extra_columns = explain_formula(model, requested_model, samples, prediction)
        scores = requested_model.compute_scores(samples)[:, requested_model.scored_class]
        if has_score:
            extra_columns.insert(0, "score", np.where(prediction.unclassified_mask, np.nan, scores.round(6)))
        is_new_qpcr = (
            scale == "ct" and model.input_schema.scale != "ct" and requested_model.zero_value is not None
        )
        if config.cut_off is not None or is_new_qpcr:
            prediction = _apply_assay_cut_off(
                prediction, scores, requested_model.scored_class, config.cut_off
            )
        elif has_score:
            (class_names,) = model.classes.values()
            positive_code = requested_model.scored_class
            log.info(
                "A score above %g means %s.",
                requested_model.cut_offs[positive_code],
                class_names[positive_code],
            )
    return model.build_table(cohort.samples.index, prediction).join(extra_columns)


def _apply_assay_cut_off(
    prediction: Prediction, scores: Floats, positive_code: int, cut_off: float | None
) -> Prediction:
    """Classify by `cut_off`, and drop the probabilities: a different assay shifts the scores."""
    prediction = replace(prediction, probabilities=[np.full_like(prediction.probabilities[0], np.nan)])
    errors = np.where(prediction.unclassified_mask, prediction.reasons, "")
    if cut_off is None:
        errors[errors == ""] = NO_CUT_OFF_REASON
    else:
        prediction = replace(
            prediction, predicted=np.where(scores > cut_off, positive_code, 1 - positive_code)[:, None]
        )
    return prediction.apply_checks(errors, prediction.reasons)


def log_prediction(cohort: Cohort, prediction: Prediction) -> None:
    for note in cohort.notes:
        log.info("%s", note)
    for message in format_prediction_warnings(cohort.samples.index, prediction).values():
        log.warning("%s", message)


def format_prediction_warnings(ids: pd.Index, prediction: Prediction) -> dict[str, str]:
    """Return messages, by check name, on the refused samples and on the samples with a warning."""
    messages = {}
    for check, mask, description in (
        ("unanswered", prediction.unclassified_mask, "get no class"),
        (
            "unlike_training",
            prediction.warning_mask,
            "are unlike the training data, so trust their classes less",
        ),
    ):
        if mask.any():
            messages[check] = (
                f"{mask.sum():,} of {len(ids):,} samples {description}: {format_names(ids[mask])}. "
                f"The reason for {ids[mask][0]!r}: {prediction.reasons[mask][0]}."
            )
    return messages


def require_any_prediction(table: pd.DataFrame) -> None:
    """Raise `FoldwiseError` unless at least one sample has a class or a score."""
    if (table["predicted"] == "").all() and not ("score" in table and table["score"].count()):
        raise FoldwiseError(
            f"No sample could be classified. The reason for the first: {table['reason'].iloc[0]}."
        )
