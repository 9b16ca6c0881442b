"""Predictors that store training rows and compare new rows with them."""

from collections.abc import Sequence
from math import comb, isqrt

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.moments import iter_block_slices
from foldwise.core.storage import require, require_indices, require_shape
from foldwise.models.predictors.base import Predictor
from foldwise.models.predictors.linear import LinearPredictor
from foldwise.models.predictors.links import LOGIT_LINK, SOFTMAX_LINK, VOTE_LINK, Link


def compute_squared_distances(rows: Floats, reference_rows: Floats) -> Floats:
    centre = reference_rows.mean(axis=0)  # centring avoids cancellation far from the origin
    rows = rows - centre
    reference_rows = reference_rows - centre
    distances = rows @ (-2 * reference_rows.T)
    distances += np.einsum("np,np->n", rows, rows)[:, None]
    distances += np.einsum("np,np->n", reference_rows, reference_rows)
    return np.maximum(distances, 0, out=distances)


def compute_rbf_kernel(values: Floats, rows: Floats, gamma: float) -> Floats:
    kernel = compute_squared_distances(values, rows)
    kernel *= -gamma
    return np.exp(kernel, out=kernel)


class KernelPredictor(Predictor, tag="kernel", rename={"is_pairwise": "pairwise"}):
    """A linear model of exp(-gamma x the squared distance to each of `rows`)."""

    rows: Floats
    gamma: float
    linear: LinearPredictor
    is_pairwise: bool  # if true, `linear` returns the log-odds of each pair's first class, not class scores

    @property
    def link(self) -> Link:
        return SOFTMAX_LINK if self.is_pairwise else LOGIT_LINK

    def compute_scores(self, values: Floats) -> Floats:
        """Return the margins or, if `is_pairwise`, the log probabilities from pairwise coupling."""
        scores = np.empty((len(values), len(self.linear.coef)))
        for block in iter_block_slices(len(values), len(self.rows)):
            scores[block] = self.linear.compute_scores(
                compute_rbf_kernel(values[block], self.rows, self.gamma)
            )
        if not self.is_pairwise:
            return scores
        # Pairwise coupling (Price et al. 1995): 1 / p = 1 + the sum of the other classes' odds against the
        # class.
        log_odds_against = np.zeros((len(scores), self._pairwise_class_count, self._pairwise_class_count))
        first_class, second_class = np.triu_indices(self._pairwise_class_count, 1)
        log_odds_against[:, first_class, second_class] = -scores
        log_odds_against[:, second_class, first_class] = scores
        return -np.logaddexp.reduce(log_odds_against, axis=2)

    @property
    def _pairwise_class_count(self) -> int:
        return isqrt(2 * len(self.linear.coef)) + 1

    def validate(self, n_features: int) -> int:
        require_shape((len(self.rows), n_features), self.rows)
        n_classes = self.linear.validate(len(self.rows))
        require(self.gamma > 0, f"gamma must be positive, got {self.gamma}")
        require(len(self.rows), "Expected at least 1 kernel row, got 0")
        if self.is_pairwise:
            pair_count = comb(self._pairwise_class_count, 2)
            require(
                pair_count == len(self.linear.coef),
                f"Expected scores for {pair_count} class pairs, got {len(self.linear.coef)}",
            )
        return self._pairwise_class_count if self.is_pairwise else n_classes

    @property
    def has_training_rows(self) -> bool:
        return True


class NeighborsPredictor(
    Predictor, tag="neighbours", rename={"n_neighbors": "count", "is_distance_weighted": "by_distance"}
):
    """The scores are the weighted votes of the `n_neighbors` nearest training rows."""

    rows: Floats
    classes: Ints
    weights: Floats
    n_neighbors: int
    is_distance_weighted: bool

    @property
    def link(self) -> Link:
        return VOTE_LINK

    def compute_scores(self, values: Floats) -> Floats:
        return self.compute_path_scores(values, [self])[0]

    def compute_path_scores(self, values: Floats, predictors: Sequence[NeighborsPredictor]) -> list[Floats]:
        """Return the class votes of each of `predictors`, which share these rows, from one search."""
        from sklearn.neighbors import NearestNeighbors  # lazy, since this import is slow

        # Ties between equidistant rows would be broken differently for each neighbour count. An extra
        # coordinate, negligible otherwise, breaks them in a fixed random order.
        random_ranks = np.random.default_rng(0).permutation(len(self.rows)) / len(self.rows)
        tie_breakers = np.sqrt(1e-7 * self.rows.var(axis=0).sum() * random_ranks + 1e-30 * random_ranks)
        centre = self.rows.mean(axis=0)
        n_classes = self.classes.max() + 1
        search = NearestNeighbors(algorithm="brute").fit(np.column_stack([self.rows - centre, tie_breakers]))
        max_neighbors = min(max(predictor.n_neighbors for predictor in predictors), len(tie_breakers))
        distances, neighbor_indices = search.kneighbors(
            np.column_stack([values - centre, np.zeros(len(values))]), max_neighbors
        )
        flat_indices = np.arange(len(values))[:, None] * n_classes + self.classes[neighbor_indices]
        path_scores: list[Floats] = []
        for predictor in predictors:
            votes = self.weights[neighbor_indices] / (
                distances + 1e-12 if predictor.is_distance_weighted else 1
            )
            neighbor_slice = np.s_[:, : predictor.n_neighbors]
            vote_totals = np.bincount(
                flat_indices[neighbor_slice].ravel(), votes[neighbor_slice].ravel(), len(values) * n_classes
            )
            path_scores.append(vote_totals.reshape(len(values), -1))
        return path_scores

    def validate(self, n_features: int) -> int:
        require_shape((require_indices(self.classes, len(self.rows)), n_features), self.rows)
        require_shape(self.classes.shape, self.weights)
        require(self.n_neighbors > 0, f"n_neighbors must be positive, got {self.n_neighbors}")
        require(
            (self.weights > 0).all(),
            f"Neighbour weights must be positive, got {self.weights.min(initial=np.inf)}",
        )
        return int(self.classes.max()) + 1

    @property
    def has_training_rows(self) -> bool:
        return True
