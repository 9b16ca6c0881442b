"""Finds a study's features by their genes' names."""

import numpy as np

from foldwise.core.arrays import Ints
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.text import normalize_feature_name
from foldwise.data.dataset import Dataset


def index_features_by_gene(data: Dataset) -> dict[str, list[int]]:
    """Map each gene name or alias, normalized by `normalize_feature_name`, to its feature indices."""
    cohort = data.cohort
    indices_by_gene: dict[str, list[int]] = {}
    for index, feature in enumerate(cohort.features):
        names = [feature, *cohort.symbols.get(feature, "").split("///"), *cohort.aliases.get(feature, ())]
        for key in set(map(normalize_feature_name, names)) - {""}:
            indices_by_gene.setdefault(key, []).append(index)
    return indices_by_gene


def find_reference_columns(data: Dataset) -> Ints:
    """Return the sorted feature indices of `reference_features`, which are empty without that key."""
    names = data.cleaning.reference_features
    if not names:
        return np.empty(0, dtype=np.intp)
    if data.cohort.kind == "table":
        raise FoldwiseError(
            "`reference_features` is for expression or counts, and this is a table. Remove it, or set `kind`."
        )
    indices_by_gene = index_features_by_gene(data)
    if unknown := [name for name in names if normalize_feature_name(name) not in indices_by_gene]:
        raise FoldwiseError(
            f"`reference_features` names {format_names(unknown)}, but the features have names such as "
            f"{format_names(data.cohort.features, 3)}."
        )
    columns = np.unique(np.concatenate([indices_by_gene[normalize_feature_name(name)] for name in names]))
    if len(columns) == len(data.cohort.features):
        raise FoldwiseError("`reference_features` names every feature. Use `normalise: true` for that.")
    return columns
