"""Converts format 1's fitted trainers to format 2's predictor nodes, with their arrays inline."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

type Node = dict[str, Any]

ARCHITECTURES = {"ResNetBiLSTM": "resnet_bilstm", "CNN": "cnn", "AlexNet": "alexnet"}


def convert_predictor(trainer: Any) -> Node:
    """Convert `trainer`, a namespace of a format 1 object's fields and its `class_name`."""
    match trainer.class_name:
        case "Logistic" | "ElasticNet" | "LinearSVM" | "NearestCentroid" | "CentroidSVM" | "QfpiVnc":
            return _build_linear_node(trainer.coef_, trainer.intercept_)
        case "DecisionTree" | "RandomForest" | "ExtraTrees" | "GradientBoosting":
            return {
                "tag": "trees",
                "nodes": {"tag": "Nodes", **trainer.trees_.fields},
                "start": trainer.start_,
                "votes": trainer.class_name != "GradientBoosting",
            }
        case "RadialSVM":
            return {
                "tag": "kernel",
                "rows": trainer.support_vectors_,
                "gamma": trainer.gamma_,
                "linear": _build_linear_node(trainer.coef_, trainer.intercept_),
                "pairwise": trainer.pairwise_,
            }
        case "NearestNeighbours":
            return {
                "tag": "neighbours",
                "rows": trainer.training_.values,
                "classes": trainer.training_.classes,
                "weights": trainer.training_.weights,
                "count": trainer.n_neighbors,
                "by_distance": trainer.weights == "distance",
            }
        case "NaiveBayes":
            densities = [
                {"tag": "Density", "centres": centers, "weights": weights, "variance": variance}
                for centers, weights, variance in trainer.mixtures_
            ]
            return {
                "tag": "bayes",
                "columns": trainer.varying_,
                "log_shares": trainer.log_shares_,
                "densities": densities,
            }
        case "Perceptron":
            layers = [_build_linear_node(layer[:, :-1], layer[:, -1]) for layer in trainer.layers_]
            return {"tag": "perceptron", "layers": layers}
        case "XGBoost":
            return _convert_booster(trainer.booster_.data, trainer.n_estimators)
        case class_name if class_name in ARCHITECTURES:
            return _convert_network(trainer)
    raise ValueError(f"Expected a model class of format 1, got {trainer.class_name!r}")


def _build_linear_node(coef: Any, intercept: Any) -> Node:
    return {"tag": "linear", "coef": coef, "intercept": intercept}


def _convert_booster(serialized_booster: Any, round_count: int) -> Node:
    """Convert the first `round_count` boosting rounds to a node table. XGBoost only parses its own format.

    This repeats `models.export.from_booster` on purpose: that follows the current format, and this format 2.
    """
    from xgboost import Booster

    booster = Booster(model_file=bytearray(serialized_booster))[:round_count]
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = learner["gradient_booster"]["model"]

    def concatenate_field(name: str) -> Any:
        return np.array([value for tree in model["trees"] for value in tree[name]])

    left_children = concatenate_field("left_children")  # each right child directly follows its sibling
    is_split = left_children >= 0
    node_counts = [len(tree["left_children"]) for tree in model["trees"]]
    tree_starts = np.cumsum([0, *node_counts])
    child_offsets = left_children + tree_starts[:-1].repeat(node_counts) - np.arange(len(left_children))
    leaf_codes = -1 - np.repeat(model["tree_info"], node_counts)
    # A split's threshold or a leaf's value. XGBoost goes left if x < threshold, and format 2 if x <= it.
    node_values = concatenate_field("split_conditions").astype(np.float32).astype(float)
    nodes = {
        "tag": "Nodes",
        "feature": np.where(is_split, concatenate_field("split_indices"), leaf_codes).astype(np.int32),
        "number": np.where(is_split, np.nextafter(node_values, -np.inf), node_values),
        "link": np.where(is_split, child_offsets, 0).astype(np.int32),
        "starts": tree_starts,
    }
    base_score = np.array(json.loads(learner["learner_model_param"]["base_score"]))
    score_count = max(model["tree_info"]) + 1
    if score_count == 1:  # for two classes, `base_score` is a probability
        base_score = np.log(base_score / (1 - base_score))
    return {"tag": "trees", "nodes": nodes, "start": np.zeros(score_count) + base_score, "votes": False}


def _convert_network(trainer: Any) -> Node:
    members = []
    for member in trainer.members_:
        arrays = dict(_iter_leaves({"weights": member.weights, "moments": member.moments}))
        members.append({"tag": "Trained", "layout": member.layout, "arrays": arrays})
    return {
        "tag": "network",
        "architecture": ARCHITECTURES[trainer.class_name],
        "members": members,
        "n_classes": len(trainer.classes_),
        "regression": trainer.fields.get("regression_"),
    }


def _iter_leaves(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Yield the arrays in nested dicts and lists, each with its path, such as `weights.dense.0.bias`."""
    if isinstance(tree, dict):
        for key in sorted(tree):
            yield from _iter_leaves(tree[key], (*path, str(key)))
    elif isinstance(tree, list):
        for index, child in enumerate(tree):
            yield from _iter_leaves(child, (*path, str(index)))
    elif tree is not None:
        yield ".".join(path), tree
