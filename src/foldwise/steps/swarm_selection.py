"""Features chosen by the EHO-WOA hybrid, with the fitness of the ResNet-BiLSTM paper's equation 20."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.errors import FoldwiseError
from foldwise.core.folds import assign_stratified_group_folds
from foldwise.core.parameters import define_estimator
from foldwise.steps.swarm import SearchMethod, minimise

FOLD_COUNT = 10
MAX_ROWS = 1000  # the neighbour search is quadratic in rows, so a larger table is sampled


@define_estimator
class SwarmSelector(SelectorMixin, BaseEstimator):
    """Select the feature subset that minimises `(1 - charge) * error + charge * selected_fraction`.

    The error is that of a one-nearest-neighbour classifier on standardised values over ten folds.

    Args:
        budget: Number of subsets to evaluate.
        population: Population size of the search.
        charge: Weight of the penalty on the selected fraction of features, in [0, 1].
        method: Search method; see `minimise`.
        random_state: Random seed.

    Attributes:
        support_: Mask of selected features, shape (n_features,).
        curves_: The best fitness after each iteration, under the key "best fitness".
    """

    budget: int = 600
    population: int = 30
    charge: float = 0.01
    method: SearchMethod = "hybrid"
    random_state: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search on `X` (n_samples, n_features) and `y` (n_samples,). Folds do not split `groups`."""
        values, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(labels)
        check_consistent_length(values, groups)
        if not 0 <= self.charge <= 1:
            raise FoldwiseError(f"The feature search's charge must lie from 0 to 1, not {self.charge}.")
        rng = np.random.default_rng(self.random_state)
        classes = np.unique(labels, return_inverse=True)[1]
        group_codes = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
        folds = assign_stratified_group_folds(classes, group_codes, FOLD_COUNT, rng)
        if not folds.any():
            raise FoldwiseError("The feature search needs rows of two or more groups, but got one group.")
        rows = np.sort(rng.permutation(len(values))[:MAX_ROWS])
        values, classes, folds = values[rows], classes[rows], folds[rows]
        std = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        standardized = (values - values.mean(axis=0)) / std

        def compute_fitness(positions: Floats) -> Floats:
            subsets = _decode_subsets(positions)
            errors = compute_neighbor_errors(standardized, classes, folds, subsets)
            return (1 - self.charge) * errors + self.charge * subsets.mean(axis=1)

        bound = np.ones(self.n_features_in_)
        result = minimise(
            compute_fitness,
            -bound,
            bound,
            budget=self.budget,
            population=self.population,
            method=self.method,
            seed=int(rng.integers(2**31)),
        )
        self.support_ = _decode_subsets(result.position[None])[0]
        self.curves_ = {"best fitness": result.history}
        return self

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _decode_subsets(positions: Floats) -> Mask:
    """Select features with a positive coordinate, and always the largest, so that no subset is empty."""
    subsets = positions > 0
    subsets[np.arange(len(positions)), positions.argmax(axis=1)] = True
    return subsets


def compute_neighbor_errors(values: Floats, classes: Ints, folds: Ints, subsets: Mask) -> Floats:
    """Return the cross-validated 1-NN error rate for each row of `subsets` (n_subsets, n_features)."""
    errors = np.zeros(len(subsets))
    same_fold_penalty = np.where(folds[:, None] == folds, np.float32(np.inf), np.float32(0))
    columns = np.ascontiguousarray(values.T, dtype=np.float32)
    ones = np.ones(len(values), np.float32)
    distances = np.empty_like(same_fold_penalty)
    for member, subset in enumerate(subsets):
        selected = columns[subset]
        # Half the squared distance, omitting the query row's squared norm, which does not affect the argmin.
        half_squares = np.einsum("ij,ij->j", selected, selected) / 2
        np.matmul(np.vstack([-selected, ones]).T, np.vstack([selected, half_squares]), out=distances)
        distances += same_fold_penalty
        errors[member] = np.count_nonzero(classes[distances.argmin(axis=1)] != classes)
    return errors / len(values)
