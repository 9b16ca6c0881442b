"""Selection frequency and permutation importance of the features of `selected`."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Probabilities
from foldwise.core.log import log_progress
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import ScoringConfig
from foldwise.data.dataset import Dataset
from foldwise.data.scale import to_log2_cpm
from foldwise.data.targets import compute_balanced_weights
from foldwise.inspection.ablation import iter_ablated_probabilities
from foldwise.metrics.classification import compute_brier_losses
from foldwise.model_selection.candidate import SplitContext
from foldwise.model_selection.ensemble import Ensemble
from foldwise.model_selection.selection import Selection, assemble_ensemble
from foldwise.models.portable import PortableModel
from foldwise.steps.normalization import normalize_cohort
from foldwise.steps.pipeline import DetectionLimitImputer, Pipeline

# These bound the cost of the importances in each fold.
MAX_FEATURES = 200
MAX_ROWS = 1000
ROWS_PER_FEATURE = 40


def build_signature_table(
    data: Dataset, contexts: Sequence[SplitContext], selections: dict[str, Selection], scoring: ScoringConfig
) -> pd.DataFrame:
    """Each feature's selection frequency and mean held-out importance over the outer folds in `contexts`."""
    importances: dict[int, list[float]] = defaultdict(list)
    for context in log_progress(contexts, "folds"):
        split = context.split
        selection = selections[split.name]
        rng = np.random.default_rng(derive_seed(context.seed, "importance", split.name))
        truth = data.targets[split.test_indices]
        portable = selection.router.portable
        if portable and selection.router.is_portable_primary:
            fold_importances = _compute_portable_importances(
                portable, context.test_samples.values, truth, rng
            )
        else:
            ensemble = assemble_ensemble(context, selection)
            fold_importances = _compute_ensemble_importances(
                ensemble, context.steps.encoded, context.encoded_test_values, truth, rng
            )
        for feature, importance in fold_importances.items():
            importances[feature].append(importance)

    features = list(importances)
    cohort = data.cohort
    table = pd.DataFrame(
        {
            "feature": [cohort.features[index] for index in features],
            "symbol": [cohort.symbols.get(cohort.features[index], "") for index in features],
            "direction": _describe_directions(data, features, data.get_positive_codes(scoring.positive)[0]),
            "selection_frequency": [len(values) / len(contexts) for values in importances.values()],
            "importance": [np.nansum(values) / len(contexts) for values in importances.values()],
        }
    ).round(10)
    return table.sort_values(["selection_frequency", "importance"], ascending=False, kind="stable")


def _compute_ensemble_importances(
    ensemble: Ensemble, training_values: Floats, test_values: Floats, truth: Ints, rng: np.random.Generator
) -> dict[int, float]:
    """The rise in the held-out, class-balanced Brier score when a feature takes random values."""
    repeat_count = math.ceil(ROWS_PER_FEATURE / len(test_values))
    rows = np.resize(rng.permutation(len(test_values)), min(len(test_values) * repeat_count, MAX_ROWS))
    test_values = test_values[rows]
    truth = truth[rows]
    importances = dict.fromkeys(ensemble.pipeline.get_source_columns(ensemble.columns).tolist(), np.nan)
    features = list(importances)[:MAX_FEATURES]

    def draw_training_values(columns: Ints) -> Floats:
        return training_values[np.ix_(rng.integers(len(training_values), size=len(test_values)), columns)]

    reference_loss = _compute_balanced_brier(ensemble.compute_probabilities(test_values), truth)
    for feature, probabilities in zip(
        features,
        iter_ablated_probabilities(ensemble, test_values, features, draw_training_values),
        strict=True,
    ):
        importances[feature] = _compute_balanced_brier(probabilities, truth) - reference_loss
    return importances


def _compute_portable_importances(
    portable: PortableModel, test_values: Floats, truth: Ints, rng: np.random.Generator
) -> dict[int, float]:
    """The increase in the same loss when each top gene is permuted within the held-out cohort."""
    rows = np.resize(np.arange(len(test_values)), max(len(test_values), MAX_ROWS // 4))
    scores = portable.compute_scores(test_values)[rows]
    profiles = np.nan_to_num(portable.compute_profiles(test_values))[rows]
    changes = rng.permutation(profiles) - profiles
    reference_loss = _compute_balanced_brier([portable.convert_scores(scores)], truth[rows])
    importances = {}
    for index in np.argsort(-portable.feature_importance, kind="stable")[:MAX_FEATURES]:
        probabilities = portable.convert_scores(
            scores + np.outer(changes[:, index], portable.weights[:, index])
        )
        importances[int(portable.columns[index])] = (
            _compute_balanced_brier([probabilities], truth[rows]) - reference_loss
        )
    return importances


def _compute_balanced_brier(probabilities_by_label: Probabilities, truth: Ints) -> float:
    losses = [
        np.average(
            compute_brier_losses(column[is_labelled], probabilities[is_labelled]),
            weights=compute_balanced_weights(column[is_labelled]),
        )
        for column, probabilities in zip(truth.T, probabilities_by_label, strict=True)
        if (is_labelled := column != MISSING_CLASS).any()
    ]
    return float(np.mean(losses))


def _describe_directions(data: Dataset, features: list[int], positive: int | None) -> list[str]:
    """Describe each feature's direction, over all samples, in the `positive` or the most deviant class."""
    cohort = data.cohort
    names = data.classes[0]
    comparable = normalize_cohort(data) if data.is_cross_platform else cohort
    values = Pipeline([DetectionLimitImputer(None)]).transform(comparable.values)[:, features]
    if cohort.kind == "counts":
        values = to_log2_cpm(values, np.nansum(cohort.values, axis=1))
    directions = []
    for feature, column in zip(features, values.T, strict=True):
        levels = cohort.levels.get(cohort.features[feature])
        encoded = column[:, None]
        if levels is not None:  # one-hot encode, preserving NaN
            encoded = np.where(np.isnan(encoded), np.nan, encoded == np.arange(len(levels)))
        means = pd.DataFrame(encoded).groupby(data.targets[:, 0]).mean().reindex(range(len(names)))
        deviations = (means - means.mean()).fillna(0).to_numpy()
        code = int(np.abs(deviations).max(axis=1).argmax()) if positive is None else positive
        if levels is None:
            directions.append(f"{'up' if deviations[code, 0] > 0 else 'down'} in {names[code]}")
        else:
            directions.append(f"more often {levels[deviations[code].argmax()]} in {names[code]}")
    return directions
