"""Migrates the state of model format 2 to format 3."""

from typing import Any

import numpy as np


def migrate_format_2(model: dict[str, Any], arrays: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Update the parsed JSON tree `model` in place, and return it with the arrays that it refers to."""
    arrays = dict(arrays)
    _migrate_batch(model, arrays)

    # The model was trained on summed transcript counts, and on AnnData's values without their log base.
    model["contract"]["reader_options"] = {
        "tag": "ReaderOptions",
        "transcript_counts": "sum",
        "use_declared_scale": False,
    }
    model["contract"]["gene_profiles"] = []
    # It may hold rare categories, sample ids and paths, so a copy that is saved again must say so.
    model["about"]["holds_patient_data"] = True

    ensemble = model.pop("ensemble")
    blend = ensemble.pop("blend")
    ensemble["output"] = {
        "tag": "ClassificationOutput",
        "calibrations": blend["calibrations"],
        "subclass_membership": blend["sums"],
        "rule": blend["rule"],
    }
    portable = model.pop("portable")
    router = {
        "tag": "DomainRouter",
        "in_domain": portable.pop("home") if portable else 1.0,
        "portable": portable,
        "portable_rule": blend["plain_rule"],
    }
    model["selected"] = {
        "tag": "SelectedModel",
        "ensemble": ensemble,
        "router": router,
        "novelty": model.pop("novelty"),
    }
    return model, arrays


def _migrate_batch(model: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Turn the batch into a confounder. Its offsets were centred, so the terms' means are zero."""
    spec = model["contract"].pop("batch")
    model["contract"]["confounders"] = []
    home = (model["portable"] or {}).get("home")
    steps = [*model["ensemble"]["pipeline"]["steps"], home.get("offsets") if isinstance(home, dict) else None]
    for step in steps:
        if step is None or step["tag"] != "batch_offsets":
            continue
        levels = step.pop("names")
        arrays["batch_means"] = np.zeros(len(levels))
        arrays["batch_limits"] = np.full(len(levels), 2.0)
        step |= {
            "tag": "confounder_adjustment",
            "means": "batch_means",
            "limits": "batch_limits",
            "coefficients": step.pop("offsets"),
        }
        model["contract"]["confounders"] = [
            {
                "tag": "ConfounderEncoder",
                "spec": spec,
                "value_type": "category",
                "levels": levels,
                "is_required": True,
                "is_batch": True,
            }
        ]
