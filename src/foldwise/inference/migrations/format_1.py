"""Migrates the state of model format 1, which stored trainers under their class names, to format 2.

The `_convert_*` functions take decoded format 1 objects and return format 2 nodes. Arrays stay inline in
those nodes until `_extract_arrays` replaces them by keys.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from foldwise.inference.migrations.format_1_predictors import Node, convert_predictor


def migrate_format_1(
    tree: Any, arrays: dict[str, Any], manifest: dict[str, Any]
) -> tuple[Node, dict[str, Any]]:
    """Convert format 1's parsed `state.json`, arrays and manifest to format 2's JSON tree and arrays.

    Format 1 stored no batch names, so its batch offsets are dropped. It stored no feature importance or
    ranges either: `reliance` and `ranges` are zero-filled placeholders (see `simulated_importance`).
    """
    model = _decode_node(tree, arrays)
    ensemble = _convert_ensemble(model.kind, model.ensemble)
    migrated = {
        "tag": "FinalModel",
        "contract": _convert_input_schema(model),
        "ensemble": ensemble,
        "portable": None,
        "formulas": {},
        "novelty": _convert_novelty_detector(model.novelty, model.ensemble),
        "classes": dict(zip(model.label_names, model.classes, strict=True)),
        "shares": model.shares,
        "about": manifest,
    }
    migrated_arrays: dict[str, Any] = {}
    return _extract_arrays(migrated, migrated_arrays), migrated_arrays


def _decode_node(node: Any, arrays: dict[str, Any]) -> Any:
    """Decode format 1's JSON. An object becomes a namespace of its fields; its class is never imported."""
    if isinstance(node, list):
        return [_decode_node(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "tuple" in node:
        return _decode_node(node["tuple"], arrays)
    if "keys" in node:
        keys = _decode_node(node["keys"], arrays)
        return dict(zip(keys, _decode_node(node["values"], arrays), strict=True))
    if not node["class"].startswith("foldwise."):
        raise ValueError(f"The class {node['class']!r} is no part of a foldwise model")
    fields = _decode_node(node["state"], arrays)
    return SimpleNamespace(class_name=node["class"].rpartition(".")[2], fields=fields, **fields)


def _extract_arrays(node: Any, arrays: dict[str, Any]) -> Any:
    """Return a copy of `node` with each array replaced by the key under which it is added to `arrays`."""
    if isinstance(node, dict):
        return {name: _extract_arrays(child, arrays) for name, child in node.items()}
    if isinstance(node, list):
        return [_extract_arrays(child, arrays) for child in node]
    if isinstance(node, np.ndarray):
        key = f"a{len(arrays)}"
        arrays[key] = node
        return key
    return node


def _convert_input_schema(model: Any) -> Node:
    normalizer = model.ensemble.preparation.normaliser
    placeholder = np.zeros(len(model.used))
    return {
        "tag": "Contract",
        "kind": model.kind,
        "features": model.features,
        "symbols": model.symbols,
        "aliases": {},
        "reader": _convert_table_reader(model.schema) if model.schema else None,
        "id_column": model.id_column,
        "missing": model.missing,
        "batch": None,
        "scale": "log2" if model.kind == "expression" else "as_is",
        "high": False,
        "unquantified": False,
        "normalising": np.setdiff1d(normalizer.kept_, model.used) if normalizer else model.used[:0],
        "used": model.used,
        "reliance": placeholder,
        "ranges": {"tag": "Ranges"} | dict.fromkeys(("low", "lower", "upper", "high"), placeholder),
        "usual_coverage": 0.0,
    }


def _convert_table_reader(schema: Any) -> Node:
    return {
        "tag": "TableReader",
        "columns": [{"tag": "Column", **column.fields, "detail": ""} for column in schema.readers_],
        "headings": [entry["column"] for entry in schema.columns_],
        "missing": schema.missing_,
    }


def _convert_novelty_detector(detector: Any, ensemble: Any) -> Node:
    preparation = ensemble.preparation
    member_columns = np.concatenate(
        [preparation.views[member.view].columns for member in ensemble.blend.members]
    )
    return {
        "tag": "Novelty",
        "columns": preparation.order[np.isin(preparation.order, member_columns)],
        "scale": detector.scale_,
        "centre": detector.centre_,
        "axes": detector.axes_,
        "limits": detector.limits_,
    }


def _convert_ensemble(kind: str, ensemble: Any) -> Node:
    """Keep only the views that a member reads, and renumber them."""
    view_indices = sorted({member.view for member in ensemble.blend.members})
    members = [
        {"tag": "Member", "view": view_indices.index(member.view), "models": _convert_label_models(fitted)}
        for member, fitted in zip(ensemble.blend.members, ensemble.fitted, strict=True)
    ]
    return {
        "tag": "Ensemble",
        "pipeline": _convert_pipeline(kind, ensemble.preparation),
        "views": [_convert_view(ensemble.preparation.views[index]) for index in view_indices],
        "members": members,
        "blend": _convert_blend(ensemble.blend),
    }


def _convert_label_models(fitted: Any) -> Node:
    return {
        "tag": "LabelModels",
        "links": [_convert_class_aligned(link.model, link.present, link.size) for link in fitted.links],
        "chained": fitted.chained,
        "sums": fitted.members,
    }


def _convert_class_aligned(trainer: Any, class_indices: Any, class_count: int) -> Node:
    return {
        "tag": "Spread",
        "function": None if trainer is None else convert_predictor(trainer),
        "present": class_indices,
        "size": class_count,
    }


def _convert_blend(blend: Any) -> Node:
    rule = {"tag": "DecisionRule", "gains": blend.decision.gains, "allowed": blend.decision.allowed}
    calibrations = [
        {"tag": "Calibration", "slope": calibration.slope, "biases": calibration.biases}
        for calibration in blend.calibrations
    ]
    return {
        "tag": "Blend",
        "calibrations": calibrations,
        "sums": blend.sums,
        "rule": rule,
        "plain_rule": rule,
    }


def _convert_pipeline(kind: str, preparation: Any) -> Node:
    steps: list[Node] = []
    if kind == "expression":
        steps.append({"tag": "floor", "level": None, "clip": False})
    if normalizer := preparation.normaliser:
        steps.append({"tag": "select", "columns": normalizer.kept_})
        steps.append(
            {
                "tag": "log_cpm",
                "reference": normalizer.reference_,
                "mean_factor": normalizer.mean_factor_,
                "mean_size": normalizer.mean_size_,
            }
        )
    steps.append({"tag": "select", "columns": preparation.inputs})
    steps.append(_convert_encoder(preparation.encoder))
    return {"tag": "Pipeline", "steps": steps}


def _convert_encoder(encoder: Any) -> Node:
    # A column with two categories is encoded as one indicator, and its first category is the reference.
    observed_codes = [encoder.seen_.get(source, []) for source in encoder.sources_.tolist()]
    return {
        "tag": "encoding",
        "sources": encoder.sources_,
        "codes": encoder.codes_,
        "others": np.array([codes[0] if len(codes) == 2 else -1 for codes in observed_codes]),
        "fill": encoder.fill_,
        "mean": encoder.mean_,
        "spread": encoder.spread_,
        "scale": encoder.scale,
    }


def _convert_view(view: Any) -> Node:
    steps: list[Node] = [{"tag": "select", "columns": view.columns}]
    if etrf := view.etrf:
        output_count = 2 * sum(map(len, etrf.classes_))
        forests = [
            _convert_class_aligned(member.forest, member.columns, output_count) for member in etrf.members_
        ]
        steps.append({"tag": "forest_features", "forests": forests, "n_folds": etrf.n_folds_})
    steps.append({"tag": "single_precision"})
    return {"tag": "Pipeline", "steps": steps}
