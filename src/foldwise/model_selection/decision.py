"""From probabilities to classes, by a rule that is tuned for the study's metric."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Probabilities, divide_or_default
from foldwise.core.errors import FoldwiseError
from foldwise.core.settings import TuningConfig
from foldwise.data.targets import Labels, compute_class_priors, compute_subclass_membership
from foldwise.metrics.classification import compute_confusion_matrix
from foldwise.metrics.registry import get_decision_metric, get_metric
from foldwise.model_selection.splits import Split
from foldwise.outcomes.classification import DecisionRule

POWER_OFFSETS = (-0.25, 0.25, -0.5, 0.5)  # tried around the metric's `decision_power`
MIN_ROWS_TO_REFINE = 1000  # below this, a gain for each cell of the confusion matrix is fitted to noise
REFINEMENT_ITERATIONS = 12
REFINEMENT_STEP_SIZE = 0.3
MIN_NESTED_FRACTION = 0.9  # of the rows; the remainder may be labelling errors
EPSILON = 1e-12


@dataclass(frozen=True)
class InnerScorer:
    """Scores inner-fold probabilities, and tunes the decision rule on them. Higher is better.

    Attributes:
        tuning: The metric and the kind of decision rule.
        targets: Class codes of the inner folds' held-out rows, shape (rows, labels).
        class_priors: For each label, the class frequencies of the training rows before resampling.
        subclass_membership: Shape (subclasses, classes). None with one label.
        repeats: How often each training row occurs in `targets`.
    """

    tuning: TuningConfig
    targets: Ints
    class_priors: list[Floats]
    subclass_membership: Floats | None
    repeats: float

    def score(self, probabilities: Probabilities, rule: DecisionRule) -> float:
        if get_metric(self.tuning.metric).confusion_function:
            return self._score_rule(probabilities, rule)
        return self.score_probabilities(probabilities, self.tuning.metric)

    def score_probabilities(self, probabilities: Probabilities, metric: str) -> float:
        definition = get_metric(metric)
        scores = []
        for truth, values in zip(self.targets.T, probabilities, strict=True):
            is_labelled = truth != MISSING_CLASS
            scores.append(
                definition.sign
                * definition.compute_from_probabilities(truth[is_labelled], values[is_labelled])
            )
        return float(np.mean(scores))

    def fit_decision_rule(
        self, probabilities: Probabilities | None, fitted_priors: list[Floats], refine: bool = False
    ) -> DecisionRule:
        """Fit the gains that turn probabilities into classes.

        Args:
            probabilities: For the rows of `targets`. If None, the metric's theoretical rule is returned.
            fitted_priors: For each label, the class priors that the probabilities assume.
            refine: Whether to also try a full gain matrix, given enough rows and a nonlinear metric.
        """
        allowed = None
        if self.subclass_membership is not None and self.tuning.agree:
            allowed = (self.subclass_membership == self.subclass_membership.max(axis=1, keepdims=True)).T
            allowed |= ~allowed.any(axis=1, keepdims=True) & (self.subclass_membership.T > 0)
        if self.tuning.decision == "likeliest":
            return DecisionRule([np.eye(len(priors)) for priors in self.class_priors], allowed)
        metric = get_metric(self.tuning.metric)

        def replace_gains(rule: DecisionRule, level: int, power_offset: float) -> DecisionRule:
            power = metric.decision_power + power_offset
            priors = self.class_priors[level]
            target_priors = np.where(priors > 0, np.maximum(priors, EPSILON) ** (1 - power), 0)
            target_priors /= target_priors.sum()
            gains = list(rule.gains)
            gains[level] = np.diag(divide_or_default(target_priors, fitted_priors[level], 0))
            return replace(rule, gains=gains)

        levels = range(len(self.class_priors))
        best_rule = DecisionRule([np.empty(0) for _ in levels], allowed)
        for level in levels:
            best_rule = replace_gains(best_rule, level, 0)
        if probabilities is None:
            return best_rule
        for level in levels:
            alternatives = [replace_gains(best_rule, level, offset) for offset in POWER_OFFSETS]
            alternative = self._select_best_rule(probabilities, alternatives)
            current_score = self._score_rule(probabilities, best_rule)
            # An improvement within one standard error is noise, and would make the threshold unstable.
            min_score = current_score + self.estimate_standard_error(current_score)
            if self._score_rule(probabilities, alternative) > min_score:
                best_rule = alternative
        # For a linear metric the gradient is the theoretical rule, whatever the confusion matrix.
        if refine and metric.has_nonlinear_gains and len(self.targets) >= MIN_ROWS_TO_REFINE * self.repeats:
            refined_rule = self._refine_rule(probabilities, best_rule, fitted_priors)
            best_rule = self._select_best_rule(probabilities, [best_rule, refined_rule])
        return best_rule

    def estimate_standard_error(self, score: float) -> float:
        """Approximate it by the binomial standard error at the effective number of training rows."""
        truth = self.targets[:, -1]
        class_counts = np.unique(truth[truth != MISSING_CLASS], return_counts=True)[1] / self.repeats
        is_unbalanced = get_decision_metric(self.tuning.metric).patient_basis == "all"
        effective_size = (
            class_counts.sum() if is_unbalanced else len(class_counts) ** 2 / (1 / class_counts).sum()
        )
        proportion = (min(abs(score), 1) * effective_size + 1) / (effective_size + 2)
        return float(np.sqrt(proportion * (1 - proportion) / effective_size))

    def _refine_rule(
        self, probabilities: Probabilities, rule: DecisionRule, fitted_priors: list[Floats]
    ) -> DecisionRule:
        """Iterate to the rule whose gains are the metric's gradient at that rule's confusion matrix."""
        matrices = self._compute_confusion_matrices(probabilities, rule)
        for _ in range(REFINEMENT_ITERATIONS):
            gains = []
            for matrix, priors, assumed_priors in zip(
                matrices, self.class_priors, fitted_priors, strict=True
            ):
                # Finite differences: add 1 to each cell in turn, except in the rows of absent classes.
                increments = (
                    np.eye(matrix.size).reshape(-1, *matrix.shape) * (matrix.sum(axis=1) > 0)[:, None]
                )
                differences = self._score_confusion(matrix + increments) - self._score_confusion(matrix)
                gradient = differences.reshape(matrix.shape) * matrix.sum()
                gains.append(gradient * divide_or_default(priors, assumed_priors, 0)[:, None])
            rule = replace(rule, gains=gains)
            updated = self._compute_confusion_matrices(probabilities, rule)
            matrices = [
                old + REFINEMENT_STEP_SIZE * (new - old) for old, new in zip(matrices, updated, strict=True)
            ]
        return rule

    def _select_best_rule(self, probabilities: Probabilities, rules: list[DecisionRule]) -> DecisionRule:
        """Ties are broken in favour of the first rule."""
        return max(rules, key=lambda rule: round(self._score_rule(probabilities, rule), 12))

    def _compute_confusion_matrices(self, probabilities: Probabilities, rule: DecisionRule) -> list[Floats]:
        return [
            compute_confusion_matrix(
                truth[truth != MISSING_CLASS], predicted[truth != MISSING_CLASS], len(priors)
            )
            for truth, predicted, priors in zip(
                self.targets.T, rule.predict(probabilities).T, self.class_priors, strict=True
            )
        ]

    def _score_confusion(self, matrix: Floats) -> Floats:
        """Uses balanced accuracy if the tuning metric scores probabilities."""
        return get_decision_metric(self.tuning.metric).compute_from_confusion(matrix)

    def _score_rule(self, probabilities: Probabilities, rule: DecisionRule) -> float:
        return float(
            np.mean(
                [
                    self._score_confusion(matrix)
                    for matrix in self._compute_confusion_matrices(probabilities, rule)
                ]
            )
        )


def build_inner_scorer(split: Split, labels: Labels, tuning: TuningConfig) -> InnerScorer:
    train_targets = labels.targets[split.train_indices]
    priors = compute_class_priors(train_targets, labels.class_counts)
    membership = compute_subclass_membership(train_targets, labels.class_counts)
    requires_nesting = tuning.agree or tuning.two_level == "hierarchical"
    if (
        requires_nesting
        and membership is not None
        and priors[1] @ membership.max(axis=1) < MIN_NESTED_FRACTION
    ):
        raise FoldwiseError(
            "The second label's classes do not each lie inside one class of the first.\n"
            "Put the broader label first, or for unrelated labels set `two_level: separate` and no `agree`."
        )
    inner_targets = labels.targets[split.inner_test_indices]
    return InnerScorer(tuning, inner_targets, priors, membership, len(inner_targets) / len(train_targets))
