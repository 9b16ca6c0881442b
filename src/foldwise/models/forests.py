"""A decision tree, a random forest and extremely randomised trees, with scikit-learn's parameters."""

from typing import ClassVar

import numpy as np

from foldwise.core.arrays import Floats, Ints
from foldwise.core.parameters import BOOLEAN, FRACTION, NONE, POSITIVE_INTEGER, define_estimator
from foldwise.models.base import GridStyle, Hyperparameters, TrainingSet
from foldwise.models.predictors.trees import NodeTable, TreePredictor
from foldwise.models.solvers.bins import MIN_IMPROVEMENT_FACTOR, bin_features
from foldwise.models.solvers.forest import grow_forest
from foldwise.models.trees import MAX_FEATURES_RULE, TreeModel, resolve_count, resolve_max_features

BATCH_ROWS = 2**19  # rows x trees per solver call, which bounds the memory allocated for nodes
MAX_BOOTSTRAP_SAMPLES = 50_000  # rows per tree in the default grid


class Forest(TreeModel):
    """The base class of classification trees and forests.

    Attributes:
        n_estimators: The number of trees.
        max_depth: The maximum tree depth, or None for no limit.
        min_samples_leaf: The minimum number of rows in a leaf.
        max_features: Features tried per split: a count, a fraction, "sqrt", "log2", or None for all.
        bootstrap: Whether each tree is grown on a bootstrap sample.
        max_samples: The bootstrap sample size: a count, a fraction, or None for the row count.
    """

    parameter_rules: ClassVar = {
        "n_estimators": POSITIVE_INTEGER,
        "max_depth": POSITIVE_INTEGER | NONE,
        "min_samples_leaf": POSITIVE_INTEGER,
        "max_features": MAX_FEATURES_RULE,
        "bootstrap": BOOLEAN,
        "max_samples": POSITIVE_INTEGER | FRACTION | NONE,
    }
    has_random_splits = False
    max_depth: int | None
    min_samples_leaf: int
    max_features: float | str | None
    bootstrap: bool
    max_samples: float | None
    random_state: int | None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            candidates = np.linspace(2, n_features, 3) if n_features < 500 else np.geomspace(2, n_features, 3)
            counts = np.unique(np.minimum(candidates + 1e-9, n_features).astype(int)).tolist()
            return [{"n_estimators": 500, "max_features": count} for count in counts]
        if n_rows < 500:
            return [
                {"max_features": "sqrt", "min_samples_leaf": 3},
                {"max_features": "sqrt"},
                {"max_features": 0.3},
            ]
        # Large leaves suit noisy labels, and small leaves suit a sharp decision boundary.
        sample_size = min(n_rows, MAX_BOOTSTRAP_SAMPLES)
        fixed = {"n_estimators": 100, "max_features": 0.3, "max_samples": MAX_BOOTSTRAP_SAMPLES}
        return [fixed | {"min_samples_leaf": max(1, sample_size // divisor)} for divisor in (200, 1000)]

    def grow_trees(self, n_estimators: int, training: TrainingSet) -> TreePredictor:
        n_rows, n_features = training.values.shape
        bins = bin_features(training.values, 256)
        classes = training.classes.astype(np.uint32)
        weights = training.weights / training.weights.mean()
        sampling_pool = _build_sampling_pool(weights)
        n_draws = resolve_count(self.max_samples, n_rows) if self.bootstrap else 0
        max_features = resolve_max_features(self.max_features, n_features)
        limits = (
            int(self.max_depth or n_rows),
            int(self.min_samples_leaf),
            max_features,
            self.has_random_splits,
        )

        def grow_batch(seeds: Ints) -> NodeTable:
            trees = NodeTable.allocate(len(seeds), 2 * n_rows)
            grow_forest(
                bins,
                classes,
                training.n_classes,
                weights,
                sampling_pool,
                n_draws,
                limits,
                seeds,
                trees.to_arrays(),
            )
            return trees

        seeds = np.random.default_rng(self.random_state).integers(2**31, size=n_estimators)
        batch_size = 1 + BATCH_ROWS // n_rows
        nodes = NodeTable.concatenate(
            grow_batch(seeds[start : start + batch_size]) for start in range(0, len(seeds), batch_size)
        )
        return TreePredictor(nodes, np.zeros(training.n_classes), is_voting=True)


def _build_sampling_pool(weights: Floats) -> Ints:
    """Return row indices to bootstrap from, each repeated roughly in proportion to its weight."""
    repeat_counts = np.ceil(32 * weights / MIN_IMPROVEMENT_FACTOR).astype(int) if np.ptp(weights) else 1
    return np.arange(len(weights), dtype=np.uint32).repeat(repeat_counts)


@define_estimator
class RandomForest(Forest):
    """A random forest that draws rows in proportion to their weights. See `Forest` for parameters."""

    n_estimators: int = 300
    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_features: float | str | None = "sqrt"
    bootstrap: bool = True
    max_samples: float | None = None
    random_state: int | None = None


@define_estimator
class ExtraTrees(RandomForest):
    """Each candidate feature gets one random threshold. By default every tree uses all rows."""

    has_random_splits = True

    bootstrap: bool = False


@define_estimator
class DecisionTree(Forest):
    """One CART tree on all the rows."""

    n_estimators = 1
    bootstrap = False
    max_samples = None

    max_depth: int | None = None
    min_samples_leaf: int = 1
    max_features: float | str | None = None
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        leaf_size = max(1, round(n_rows**0.5 / 3))
        return [{"max_depth": depth, "min_samples_leaf": leaf_size} for depth in (2, 4, 8, None)]
