"""The part of format 1's migration that runs the model, and so follows deserialization."""

import numpy as np

from foldwise.core.storage import require
from foldwise.inference.final_model import FinalModel
from foldwise.inference.ranges import fit_ranges
from foldwise.inspection.ablation import compute_feature_importance
from foldwise.steps.encoding import Encoding

SIMULATED_ROW_COUNT = 40


def fill_placeholders(model: FinalModel) -> None:
    """Set the feature importance and expression ranges of a validated `model` from format 1, in place.

    Both are measured on rows simulated with the training means and standard deviations. Tables and counts
    keep empty ranges, so their units are not checked.
    """
    schema = model.input_schema
    pipeline = model.selected.ensemble.pipeline
    encoding = pipeline.find_step(Encoding)
    z_scores = np.random.default_rng(0).normal(size=(SIMULATED_ROW_COUNT, len(encoding.mean)))
    rows = encoding.mean + encoding.std * z_scores
    encoded = z_scores * (encoding.std > 0) if encoding.scale else rows
    schema.feature_importance = compute_feature_importance(
        model.selected.ensemble, encoded, schema.used_indices
    )
    require(np.isfinite(schema.feature_importance).all(), "feature_importance must be finite")
    if schema.kind == "expression":
        source_features = pipeline.get_source_columns(np.arange(rows.shape[1]))
        column_by_feature = {feature: column for column, feature in enumerate(source_features.tolist())}
        used_columns = [column_by_feature[feature] for feature in schema.used_indices.tolist()]
        classes = np.zeros(len(rows), dtype=int)
        schema.ranges = fit_ranges(rows[:, used_columns], classes, np.arange(len(rows)))
