"""Friedman's stochastic gradient boosting, the model of R's gbm."""

from typing import ClassVar

import numpy as np

from foldwise.core.moments import iter_block_slices
from foldwise.core.parameters import (
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE_INTEGER,
    define_estimator,
    make_integer_constraint,
)
from foldwise.models.base import GridStyle, Hyperparameters, TrainingSet
from foldwise.models.predictors.trees import NodeTable, TreePredictor
from foldwise.models.solvers.bins import bin_features
from foldwise.models.solvers.boosting import build_histogram_cells, grow_rounds
from foldwise.models.trees import MAX_FEATURES_RULE, TreeModel, resolve_count, resolve_max_features

MAX_SUBSAMPLE_ROWS = 20_000  # rows per round in the default grid


@define_estimator
class GradientBoosting(TreeModel):
    """Each round fits a least-squares tree to each class's residuals, with a Newton step per leaf.

    Args:
        n_estimators: The number of boosting rounds.
        learning_rate: The shrinkage applied to each tree.
        max_depth: The maximum tree depth, or None for no limit.
        max_leaf_nodes: The maximum leaves per tree. gbm's `interaction.depth` is this minus 1.
        min_samples_leaf: The minimum leaf weight, in units of the mean row weight. It is capped at a
            quarter of the rows drawn for a tree.
        subsample: The fraction of rows drawn for each round.
        max_features: Features tried per split: a count, a fraction, "sqrt", "log2", or None for all.
        l2_regularization: The ridge penalty on leaf values.
        max_bins: The maximum bins per feature. None chooses from 32 to 256 by the row count.
        random_state: The seed for row and feature sampling.
    """

    parameter_rules: ClassVar = {
        "n_estimators": POSITIVE_INTEGER,
        "learning_rate": FRACTION,
        "max_depth": POSITIVE_INTEGER | NONE,
        "max_leaf_nodes": make_integer_constraint(2, 1024),
        "min_samples_leaf": POSITIVE_INTEGER,
        "subsample": FRACTION,
        "max_features": MAX_FEATURES_RULE,
        "l2_regularization": NON_NEGATIVE,
        "max_bins": make_integer_constraint(2, 256) | NONE,
    }

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | None = 3
    max_leaf_nodes: int = 32
    min_samples_leaf: int = 5
    subsample: float = 0.5
    max_features: float | str | None = None
    l2_regularization: float = 1.0
    max_bins: int | None = None
    random_state: int | None = None

    def get_param_grid(self, style: GridStyle, n_rows: int, n_features: int) -> list[Hyperparameters]:
        if style == "caret":
            fixed: Hyperparameters = {"min_samples_leaf": 10, "l2_regularization": 0.0}
            return [
                fixed | {"n_estimators": rounds, "max_leaf_nodes": splits + 1}
                for rounds in (50, 100, 150)
                for splits in (1, 2, 3)
            ]
        if n_rows < 1000:
            # With many correlated features, subsampling them at each split makes the model use more of them.
            fixed = {"max_features": 0.3, "min_samples_leaf": 3}
            return [
                fixed | {"n_estimators": rounds, "max_depth": depth}
                for rounds in (50, 100, 200)
                for depth in (1, 3)
            ]
        # Stumps model additive effects, and tolerate a higher learning rate than trees that model
        # interactions.
        tree_settings = {"max_depth": 1, "learning_rate": 0.4}, {"max_depth": 4, "learning_rate": 0.15}
        fixed = {
            "min_samples_leaf": 20,
            "l2_regularization": 5.0,
            "subsample": min(0.5, MAX_SUBSAMPLE_ROWS / n_rows),
        }
        return [
            fixed | tree_setting | {"n_estimators": rounds}
            for tree_setting in tree_settings
            for rounds in (25, 50, 100)
        ]

    def grow_trees(self, n_estimators: int, training: TrainingSet) -> TreePredictor:
        n_rows, n_features = training.values.shape
        bins = bin_features(training.values, self.max_bins or min(256, max(32, n_rows // 16)))
        cells = build_histogram_cells(bins[0])
        weights = training.weights / training.weights.mean()
        classes = training.classes.astype(np.int64)
        class_priors = training.class_priors
        n_scores = len(class_priors) if len(class_priors) > 2 else 1
        initial_scores = np.log(class_priors if n_scores > 1 else class_priors[1:] / class_priors[0])
        scores = initial_scores[:, None].repeat(n_rows, axis=1)

        n_drawn = n_rows if n_rows < 10 else max(2, resolve_count(float(self.subsample), n_rows))
        max_depth = int(min(self.max_depth or self.max_leaf_nodes, self.max_leaf_nodes))
        max_leaves = min(int(self.max_leaf_nodes), 2**max_depth, n_drawn)
        min_leaf_weight = max(min(self.min_samples_leaf, n_drawn // 4), weights.min(), 1e-6) * (1 - 1e-6)
        max_features = resolve_max_features(self.max_features, n_features)
        limits = (
            max_depth,
            min_leaf_weight,
            max_features,
            float(self.learning_rate),
            float(self.l2_regularization),
        )
        histograms = np.empty((max_leaves, cells[2][-1]), complex)
        trees = NodeTable.allocate(n_estimators * n_scores, 2 * max_leaves)
        node_arrays = trees.to_arrays()

        rng = np.random.default_rng(self.random_state)
        for block in iter_block_slices(n_estimators, n_rows):
            random_keys = rng.uniform(size=(len(range(n_estimators)[block]), n_rows))
            bags = np.sort(np.argpartition(random_keys, n_drawn - 1)[:, :n_drawn])
            seeds = (random_keys[:, 0] * 2**31).astype(np.int64)
            n_grown = block.start * n_scores
            grow_rounds(
                bins, cells, bags, weights, classes, limits, seeds, histograms, scores, node_arrays, n_grown
            )
        return TreePredictor(trees, initial_scores, is_voting=False)
