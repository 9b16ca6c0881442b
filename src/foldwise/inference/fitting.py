"""Assembles a split's final model, and fits what it will require of new samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.finding import format_warning_lines
from foldwise.core.moments import select_even_indices
from foldwise.core.privacy import MIN_PATIENTS, count_patients
from foldwise.data.dataset import Dataset
from foldwise.inference.final_model import FinalModel
from foldwise.inference.gene_profiles import fit_gene_profiles
from foldwise.inference.input_schema import InputSchema, get_normalization_indices
from foldwise.inference.novelty import fit_novelty_detector
from foldwise.inference.provenance import summarize_origin
from foldwise.inference.ranges import fit_ranges
from foldwise.inference.selected_model import SelectedModel
from foldwise.inspection.ablation import compute_feature_importance
from foldwise.model_selection.candidate import SplitContext
from foldwise.model_selection.ensemble import Ensemble
from foldwise.model_selection.selection import Selection, assemble_ensemble
from foldwise.models.formula import Formula
from foldwise.models.predictors.bayes import NaiveBayesPredictor
from foldwise.sources.measurement import detect_linear_samples

MAX_IMPORTANCE_CELLS = 16_000
MAX_IMPORTANCE_ROWS = 200
MAX_SCALE_ROWS = 50


def fit_final_model(
    context: SplitContext, selection: Selection, formulas: dict[str, Formula], metadata: dict[str, Any]
) -> FinalModel:
    """Everything is learnt from the training rows of `context.split`. For the saved model, those are all."""
    data = context.data
    steps = context.steps
    ensemble = assemble_ensemble(context, selection)
    gene_models = [
        selection.router.portable,
        *(formula for formula in formulas.values() if not formula.clinical),
    ]
    schema = fit_input_schema(context, ensemble, [model.columns for model in gene_models if model])
    members = [
        {
            "model": model_name,
            "resampling": resampling,
            "features": list(steps.views)[trial.view_index],
            "setting": trial.hyperparameters,
        }
        for (model_name, resampling), trial in selection.selected_trials.items()
    ]
    novelty_detector = fit_novelty_detector(steps.encoded, ensemble.columns, data.groups[steps.rows])
    return FinalModel(
        schema,
        SelectedModel(ensemble, selection.router, novelty_detector),
        formulas,
        dict(zip(data.label_names, data.classes, strict=True)),
        context.scorer.class_priors,
        {
            "members": members,
            "data": summarize_origin(data.cohort.origin),
            "cautions": format_warning_lines(data.findings),
            **metadata,
            "holds_patient_data": _has_too_few_patients(data, ensemble, schema.used_indices),
        },
    )


def fit_input_schema(
    context: SplitContext,
    ensemble: Ensemble,
    other_columns: Sequence[Ints] = (),
    is_saved: bool = True,
) -> InputSchema:
    """Fit on the training rows of `context.split`.

    Args:
        context: The split.
        ensemble: Its ensemble.
        other_columns: The features that the other saved models read, whose aliases are kept too.
        is_saved: If false, the ensemble's features count alike and no gene profile is fitted, which is
            much faster. A profile is too wide to refuse its own cohort's samples.
    """
    data = context.data
    cohort = data.cohort
    rows = context.steps.rows
    used_indices = np.unique(ensemble.pipeline.get_source_columns(ensemble.columns))
    if is_saved:
        importance = compute_feature_importance(ensemble, _select_balanced_rows(context), used_indices)
    else:
        importance = np.full(len(used_indices), 1 / len(used_indices))
    values = cohort.values[np.ix_(rows, used_indices)]
    has_common_scale = cohort.kind != "counts" and not data.is_cross_platform
    has_range = [has_common_scale and cohort.features[index] not in cohort.levels for index in used_indices]
    normalization_indices = get_normalization_indices(ensemble.pipeline, used_indices)
    read_features = (
        cohort.features[index]
        for index in np.concatenate([used_indices, normalization_indices, *other_columns])
    )
    exceeds_log_range = data.scale == "linear" and bool(
        detect_linear_samples(np.exp2(cohort.values[rows[:MAX_SCALE_ROWS]])).mean() > 0.5
    )
    return InputSchema(
        kind=cohort.kind,
        features=cohort.features,
        symbols=cohort.symbols,
        aliases={name: cohort.aliases[name] for name in read_features if name in cohort.aliases},
        reader=data.reader,
        id_column=data.ids.name,
        missing_tokens=list(data.cleaning.missing),
        confounders=data.confounder_encoders,
        scale="as_is" if data.is_cross_platform else data.scale,
        exceeds_log_range=exceeds_log_range,
        zeros_are_missing=data.zeros_are_missing,
        normalization_indices=normalization_indices,
        used_indices=used_indices,
        feature_importance=importance,
        ranges=fit_ranges(np.where(has_range, values, np.nan), data.targets[rows, -1], data.groups[rows]),
        reference_coverage=round(float(np.quantile(~np.isnan(values) @ importance, 0.01)), 2),
        reader_options=data.reader_options,
        gene_profiles=fit_gene_profiles(data, rows) if is_saved else [],
    )


def _select_balanced_rows(context: SplitContext) -> Floats:
    """Encoded training rows, as many of each class, so that the markers of a rare class count."""
    encoded = context.steps.encoded
    classes = context.data.targets[context.steps.rows, -1]
    codes = np.unique(classes)
    rows_per_class = max(1, min(MAX_IMPORTANCE_ROWS, MAX_IMPORTANCE_CELLS // encoded.shape[1]) // len(codes))
    selected = []
    for code in codes:
        class_rows = np.flatnonzero(classes == code)
        selected.append(
            np.resize(class_rows[select_even_indices(len(class_rows), rows_per_class)], rows_per_class)
        )
    return encoded[np.concatenate(selected)]


def _has_too_few_patients(data: Dataset, ensemble: Ensemble, used_indices: Ints) -> bool:
    """Whether stored moments rest on few patients: all of them, or one class's in naive Bayes."""
    predictors = [aligned.predictor for member in ensemble.members for aligned in member.models.predictors]
    if not any(isinstance(predictor, NaiveBayesPredictor) for predictor in predictors):
        return len(np.unique(data.groups)) < MIN_PATIENTS
    observed_mask = ~np.isnan(data.cohort.values[:, used_indices])
    class_masks = [
        codes == code
        for codes, class_count in zip(data.targets.T, data.class_counts, strict=True)
        for code in range(class_count)
    ]
    counts = np.array([count_patients(observed_mask[mask], data.groups[mask]) for mask in class_masks])
    return bool(((counts > 0) & (counts < MIN_PATIENTS)).any())
