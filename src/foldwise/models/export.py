"""Converts other libraries' fitted models into predictors, so they can be saved and used in `selected`."""

import json
from itertools import combinations
from typing import Any

import numpy as np

from foldwise.core.arrays import Floats
from foldwise.models.base import TrainingSet
from foldwise.models.predictors.base import Predictor
from foldwise.models.predictors.bayes import Density, NaiveBayesPredictor
from foldwise.models.predictors.kernel import KernelPredictor, NeighborsPredictor
from foldwise.models.predictors.linear import LinearPredictor, MLPPredictor
from foldwise.models.predictors.trees import NodeTable, TreePredictor


def export_predictor(estimator: Any, training: TrainingSet) -> Predictor | None:
    """Convert `estimator`, or return None if it is unsupported. The caller checks that predictions match.

    Dispatch is on the class name, so that no library is imported.
    """
    match type(estimator).__name__:
        case "DecisionTreeClassifier" | "RandomForestClassifier" | "ExtraTreesClassifier":
            node_tables = (
                _convert_tree(tree.tree_, 0, 1) for tree in getattr(estimator, "estimators_", [estimator])
            )
            return TreePredictor(
                NodeTable.concatenate(node_tables), np.zeros(training.n_classes), is_voting=True
            )
        case "GradientBoostingClassifier":
            node_tables = (
                _convert_tree(tree.tree_, class_index, estimator.learning_rate)
                for (_, class_index), tree in np.ndenumerate(estimator.estimators_)
            )
            log_priors = np.log(training.class_priors)
            return TreePredictor(
                NodeTable.concatenate(node_tables),
                np.diff(log_priors) if len(log_priors) == 2 else log_priors,
                is_voting=False,
            )
        case "XGBClassifier" if estimator.booster in (None, "gbtree"):
            return center_thresholds(from_booster(estimator.get_booster()), training.values)
        case "MLPClassifier":
            return from_mlp(estimator)
        case "GaussianNB":
            gaussians = zip(estimator.theta_, estimator.var_, strict=True)
            densities = [Density(mean[None], np.ones(1), variance) for mean, variance in gaussians]
            return NaiveBayesPredictor(
                np.arange(estimator.n_features_in_), np.log(estimator.class_prior_), densities
            )
        case "KNeighborsClassifier":
            rows = training.values, training.classes, np.ones(len(training.values))
            return NeighborsPredictor(*rows, estimator.n_neighbors, estimator.weights == "distance")
        case "SVC" if estimator.kernel == "rbf" and training.n_classes == 2:
            return KernelPredictor(
                estimator.support_vectors_,
                estimator._gamma,
                LinearPredictor(estimator.dual_coef_, estimator.intercept_),
                is_pairwise=False,
            )
    if not (hasattr(estimator, "coef_") and hasattr(estimator, "intercept_")):
        return None
    coef = np.atleast_2d(estimator.coef_)
    return LinearPredictor(coef, np.zeros(len(coef)) + estimator.intercept_)


def from_mlp(estimator: Any) -> MLPPredictor:
    return MLPPredictor(
        [
            LinearPredictor(coef.T, bias)
            for coef, bias in zip(estimator.coefs_, estimator.intercepts_, strict=True)
        ]
    )


def get_pairwise_coefficients(estimator: Any) -> Floats:
    """Return an `SVC`'s coefficients (n_pairs, n_support_vectors). Positive favours a pair's first class."""
    support_classes = np.arange(len(estimator.classes_)).repeat(estimator.n_support_)
    dual = estimator.dual_coef_ if len(estimator.classes_) > 2 else -estimator.dual_coef_
    pairs = combinations(range(len(estimator.classes_)), 2)
    return np.array(
        [
            dual[second - 1] * (support_classes == first) + dual[first] * (support_classes == second)
            for first, second in pairs
        ]
    )


def _convert_tree(tree: Any, first_class: int, learning_rate: float) -> NodeTable:
    """Convert a scikit-learn tree. Sibling nodes are adjacent, and the leaves' extra entries come last."""
    splits = np.flatnonzero(tree.children_left >= 0)
    leaves = np.flatnonzero(tree.children_left < 0)
    entry_indices = np.zeros(tree.node_count, dtype=int)
    n_outputs = tree.value.shape[2]
    entry_indices[tree.children_left[splits]] = left_entries = 1 + 2 * np.arange(len(splits))
    entry_indices[tree.children_right[splits]] = left_entries + 1
    extra_entries = tree.node_count + np.arange(len(leaves) * (n_outputs - 1)).reshape(len(leaves), -1)
    leaf_entries = np.column_stack([entry_indices[leaves], extra_entries])
    split_entries = entry_indices[splits]
    nodes = NodeTable.allocate(1, tree.node_count + extra_entries.size)
    nodes.feature[split_entries] = tree.feature[splits]
    nodes.number[split_entries] = tree.threshold[splits]
    nodes.link[split_entries] = left_entries - split_entries
    nodes.feature[leaf_entries] = -1 - first_class - np.arange(n_outputs)
    nodes.number[leaf_entries] = learning_rate * tree.value[leaves, 0]
    nodes.link[leaf_entries] = np.diff(leaf_entries, append=leaf_entries[:, -1:])
    nodes.starts[1] = len(nodes.link)
    return nodes


def from_booster(booster: Any) -> TreePredictor:
    """Convert an XGBoost booster from its JSON, in which sibling nodes are already adjacent."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = learner["gradient_booster"]["model"]
    base_score = json.loads(learner["learner_model_param"]["base_score"])
    left, feature, node_values = (
        np.array([entry for tree in model["trees"] for entry in tree[field]])
        for field in ("left_children", "split_indices", "split_conditions")
    )
    node_counts = [len(tree["left_children"]) for tree in model["trees"]]
    starts = np.cumsum([0, *node_counts])
    is_split = left >= 0
    node_values = node_values.astype(np.float32).astype(float)
    nodes = NodeTable(
        np.where(is_split, feature, -1 - np.repeat(model["tree_info"], node_counts)).astype(np.int32),
        # XGBoost goes left if value < threshold, and NodeTable if value <= threshold.
        np.where(is_split, np.nextafter(node_values, -np.inf), node_values),
        np.where(is_split, left + starts[:-1].repeat(node_counts) - np.arange(len(left)), 0).astype(np.int32),
        starts,
    )
    n_scores = max(model["tree_info"]) + 1
    if n_scores == 1:  # the binary base score is a probability
        base_score = np.log(np.divide(base_score, np.subtract(1, base_score)))
    return TreePredictor(nodes, np.zeros(n_scores) + base_score, is_voting=False)


def center_thresholds(trees: TreePredictor, values: Floats) -> TreePredictor:
    """Move each threshold halfway to the next lower training value, in place.

    XGBoost's thresholds are training values, that is, individual patients' measurements.
    """
    feature, thresholds, _, _ = trees.nodes.to_arrays()
    for column in np.unique(feature[feature >= 0]):
        unique_values = np.unique(values[:, column].astype(np.float32)).astype(float)
        split_mask = feature == column
        upper_indices = np.searchsorted(unique_values, thresholds[split_mask])
        unique_values = np.concatenate([unique_values[:1] - 1, unique_values, unique_values[-1:] + 1])
        thresholds[split_mask] = (unique_values[upper_indices] + unique_values[upper_indices + 1]) / 2
    return trees
