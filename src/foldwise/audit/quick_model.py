"""A ridge classifier that scores a question of the audit in milliseconds. No reported score comes from it."""

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.core.moments import select_even_indices
from foldwise.data.similarity import standardise_features
from foldwise.metrics.classification import compute_auc

FOLD_COUNT = 5
REPEAT_COUNT = 2
MAX_ROWS = 600
MAX_COLUMNS = 2000
RIDGE_PENALTY = 0.1  # as a fraction of a row's mean squared norm


def compute_quick_auc(
    values: Floats, classes: Ints, groups: Ints, terms: Floats | None = None, weights: Floats | None = None
) -> float:
    """The cross-validated AUC of a ridge regression on the class indicators.

    Args:
        values: Features with shape (rows, columns); NaN is missing.
        classes: Each row's class code. Rows with `MISSING_CLASS` are left out.
        groups: Rows with the same code stay in one fold.
        terms: Confounders with shape (rows, terms), whose effect within the classes is regressed out.
        weights: Each held-out row's weight in the AUC.
    """
    rows = np.flatnonzero(classes != MISSING_CLASS)
    rows = rows[select_even_indices(len(rows), MAX_ROWS)]
    return cross_validate_kernel(
        compute_kernel(values[np.ix_(rows, select_even_indices(values.shape[1], MAX_COLUMNS))]),
        classes[rows],
        groups[rows],
        None if terms is None else terms[rows],
        None if weights is None else weights[rows],
    )


def compute_kernel(values: Floats) -> Floats:
    """The linear kernel of the standardised `values`, with shape (rows, rows)."""
    features = standardise_features(values)
    return features @ features.T / features.shape[1]


def cross_validate_kernel(
    kernel: Floats, classes: Ints, groups: Ints, terms: Floats | None = None, weights: Floats | None = None
) -> float:
    """`compute_quick_auc` from a precomputed `kernel`. Every row must have a class."""
    classes = np.unique(classes, return_inverse=True)[1]
    indicators = np.eye(classes.max() + 1)[classes]
    terms = np.empty((len(classes), 0)) if terms is None else standardise_features(terms)
    rng = np.random.default_rng(0)
    aucs = []
    for _ in range(REPEAT_COUNT):
        folds = assign_stratified_group_folds(classes, groups, FOLD_COUNT, rng)
        scores = np.zeros(indicators.shape)
        for fold in np.unique(folds):
            is_test = folds == fold
            if not is_test.all():
                scores[is_test] = _predict_fold(kernel, indicators, terms, is_test)
        aucs.append(compute_auc(classes, scores, weights))
    return float(np.mean(aucs))


def _predict_fold(kernel: Floats, indicators: Floats, terms: Floats, is_test: Mask) -> Floats:
    """Adjusting and centring are linear in the rows, so both apply to the kernel as a low-rank update."""
    train = np.flatnonzero(~is_test)
    centred_terms = terms - terms[train].mean(axis=0)
    to_coefficients = np.linalg.pinv(np.hstack([centred_terms[train], indicators[train]]))[: terms.shape[1]]
    design = np.column_stack([centred_terms, np.ones(len(kernel))])
    projection = np.vstack([to_coefficients, np.full(len(train), 1 / len(train))])
    adjusted = kernel[:, train]
    adjusted = adjusted - design @ (projection @ adjusted[train])
    adjusted -= (adjusted @ projection.T) @ design[train].T
    targets = indicators[train] - indicators[train].mean(axis=0)
    dual = np.linalg.solve(adjusted[train] + RIDGE_PENALTY * np.eye(len(train)), targets)
    return adjusted[is_test] @ dual
