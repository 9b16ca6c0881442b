"""Penalised logistic regression: for each class in turn, a Newton step by coordinate descent, as in glmnet.

The classes are coupled, so these cycles converge slowly. Anderson extrapolation is applied every few cycles,
and its result is kept if it lowers the objective.
"""

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.jit import compile_jit
from foldwise.steps.inputs import build_class_indicators

EXTRAPOLATION_INTERVAL = 5  # cycles between extrapolations
SWEEPS_PER_STEP = 2  # sweeps over the active features in one Newton step
MAX_SCORE_DRIFT = 10  # running softmax totals lose precision once the scores have moved this far


def fit_intercepts(classes: Ints, weights: Floats, n_terms: int) -> tuple[Floats, Floats]:
    """Return the targets (n_scores, n_rows) and intercept-only coefficients (n_scores, n_terms).

    Two classes have one score.
    """
    targets = build_class_indicators(classes)
    if classes.max() == 1:
        targets = targets[1:]
    class_priors = targets @ weights
    coef = np.zeros((len(targets), n_terms))
    coef[:, -1] = np.log(class_priors if len(targets) > 1 else class_priors / (1 - class_priors))
    return targets, coef


def run_coordinate_descent(
    design: Floats,
    targets: Floats,
    weights: Floats,
    l1_penalty: float,
    l2_penalty: float,
    tol: float,
    max_iter: int,
    coef: Floats,
) -> Floats:
    """Minimise the penalised log loss, starting from `coef` (n_scores, n_features + 1).

    `design` has shape (n_features + 1, n_rows). Its last row is all ones, and is not penalised.
    """

    def compute_objective(candidate: Floats, scores: Floats) -> float:
        slopes = candidate[:, :-1]
        # A single score is relative to 0 for the first class.
        reference_score = 0.0 if len(scores) == 1 else -np.inf
        max_score = scores.max(axis=0, initial=reference_score)
        losses = (
            np.log(np.exp(scores - max_score).sum(axis=0) + np.exp(reference_score - max_score))
            + max_score
            - (targets * scores).sum(axis=0)
        )
        return weights @ losses + l1_penalty * np.abs(slopes).sum() + l2_penalty * (slopes**2).sum() / 2

    scores = coef @ design
    iterates = np.empty((EXTRAPOLATION_INTERVAL + 1, *coef.shape))
    for _ in range(0, max_iter, EXTRAPOLATION_INTERVAL):
        iterates[0] = coef
        for index in range(1, EXTRAPOLATION_INTERVAL + 1):
            max_change = _run_cycle(design, targets, weights, l1_penalty, l2_penalty, coef, scores)
            if max_change < tol:
                return coef
            iterates[index] = coef
        steps = np.diff(iterates, axis=0).reshape(EXTRAPOLATION_INTERVAL, -1)
        gram = steps @ steps.T
        mixing_weights = np.linalg.solve(
            gram + np.eye(EXTRAPOLATION_INTERVAL) * (gram.trace() * 1e-12 + 1e-200),
            np.ones(EXTRAPOLATION_INTERVAL),
        )
        extrapolated = (
            mixing_weights / mixing_weights.sum() @ iterates[1:].reshape(EXTRAPOLATION_INTERVAL, -1)
        ).reshape(coef.shape)
        extrapolated[np.sign(extrapolated) != np.sign(coef)] = 0
        extrapolated_scores = extrapolated @ design
        if compute_objective(extrapolated, extrapolated_scores) < compute_objective(coef, scores):
            coef = extrapolated
            scores = extrapolated_scores
    return coef


@compile_jit
def _run_cycle(
    design: Floats,
    targets: Floats,
    weights: Floats,
    l1_penalty: float,
    l2_penalty: float,
    coef: Floats,
    scores: Floats,
) -> float:
    """Update `coef` and `scores` for each class. Return the largest curvature-weighted RMS score change."""
    n_scores, n_rows = scores.shape
    odds = np.empty((n_scores, n_rows))
    max_score = np.empty(n_rows)
    total = np.empty(n_rows)
    hessian_diagonal = np.empty(n_rows)
    residual = np.empty(n_rows)
    score_change = np.empty(n_rows)
    step = np.empty(len(design))
    max_change = 0.0
    drift = np.inf
    for k in range(n_scores):
        if drift > MAX_SCORE_DRIFT:
            drift = 0.0
            for i in range(n_rows):
                max_score[i] = 0.0 if n_scores == 1 else -np.inf
                for class_index in range(n_scores):
                    max_score[i] = max(max_score[i], scores[class_index, i])
                total[i] = np.exp(-max_score[i]) if n_scores == 1 else 0.0
                for class_index in range(n_scores):
                    odds[class_index, i] = np.exp(scores[class_index, i] - max_score[i])
                    total[i] += odds[class_index, i]
        for i in range(n_rows):
            probability = odds[k, i] / total[i]
            hessian_diagonal[i] = weights[i] * max(probability * (1 - probability), 1e-8)
            residual[i] = weights[i] * (targets[k, i] - probability)
        _compute_newton_step(
            design, hessian_diagonal, residual, l1_penalty, l2_penalty, coef[k], step, score_change
        )

        max_score_change = 0.0
        change = 0.0
        for i in range(n_rows):
            max_score_change = max(max_score_change, abs(score_change[i]))
            change += hessian_diagonal[i] * score_change[i] ** 2
        max_change = max(max_change, np.sqrt(change))
        # The curvature changes by a factor of at most exp(score change), so this step size guarantees
        # descent.
        step_size = 1.0 if max_score_change < 1.5 else np.log(1 + max_score_change) / max_score_change
        drift += 2 * step_size * max_score_change
        for j in range(len(design)):
            coef[k, j] += step_size * step[j]
        for i in range(n_rows):
            scores[k, i] += step_size * score_change[i]
        if k + 1 < n_scores:
            for i in range(n_rows):
                total[i] += np.exp(scores[k, i] - max_score[i]) - odds[k, i]
    return max_change


@compile_jit
def _compute_newton_step(
    design: Floats,
    hessian_diagonal: Floats,
    residual: Floats,
    l1_penalty: float,
    l2_penalty: float,
    coef: Floats,
    step: Floats,
    score_change: Floats,
) -> None:
    """Fill `step` with the change in one class's coefficients, and `score_change` with that in its scores.

    Each feature is centred under the weights `hessian_diagonal`, which decouples it from the intercept.
    """
    n_features = len(design) - 1
    n_rows = len(hessian_diagonal)
    feature_means = np.empty(n_features)
    curvature = np.empty(n_features)
    hessian_sum = 0.0
    gradient = 0.0
    for i in range(n_rows):
        hessian_sum += hessian_diagonal[i]
        gradient += residual[i]
    step[n_features] = gradient / hessian_sum
    for i in range(n_rows):
        score_change[i] = gradient / hessian_sum
        residual[i] -= hessian_diagonal[i] * score_change[i]
    for sweep in range(SWEEPS_PER_STEP):
        for j in range(n_features):
            if sweep == 0:
                step[j] = 0.0
            current_coef = coef[j] + step[j]
            if sweep > 0 and current_coef == 0:
                continue
            gradient = 0.0
            for i in range(n_rows):
                gradient += design[j, i] * residual[i]
            if current_coef == 0 and abs(gradient) <= l1_penalty:
                continue
            if sweep == 0:
                first_moment = 0.0
                second_moment = 0.0
                for i in range(n_rows):
                    first_moment += hessian_diagonal[i] * design[j, i]
                    second_moment += hessian_diagonal[i] * design[j, i] ** 2
                feature_means[j] = first_moment / hessian_sum
                curvature[j] = max(second_moment - first_moment * first_moment / hessian_sum, 1e-14)
            gradient += curvature[j] * current_coef
            updated_coef = np.copysign(max(abs(gradient) - l1_penalty, 0.0), gradient) / (
                curvature[j] + l2_penalty
            )
            step[j] = updated_coef - coef[j]
            change = updated_coef - current_coef
            feature_mean = feature_means[j]
            step[n_features] -= change * feature_mean
            for i in range(n_rows):
                row_change = change * (design[j, i] - feature_mean)
                score_change[i] += row_change
                residual[i] -= hessian_diagonal[i] * row_change
