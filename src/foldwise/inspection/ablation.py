"""Feature ablation: an ensemble's predictions when a feature's values are replaced."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from foldwise.core.arrays import Floats, Ints, Probabilities, divide_or_default
from foldwise.core.moments import iter_block_slices
from foldwise.model_selection.ensemble import Ensemble
from foldwise.steps.encoding import Encoding

MAX_ABLATIONS = 500  # more features than this are ablated in groups


def iter_ablated_probabilities(
    ensemble: Ensemble, encoded: Floats, features: Sequence[Any], get_replacement: Callable[[Ints], Floats]
) -> Iterator[Probabilities]:
    """Yield the probabilities with each feature, or group of features, ablated in turn.

    `get_replacement` maps the feature's encoded column indices to their replacement values.
    """
    source_columns = ensemble.pipeline.get_source_columns(np.arange(encoded.shape[1]))
    for block in iter_block_slices(len(features), encoded.size):
        copies = np.tile(encoded, (len(features[block]), 1, 1))
        for copy, feature in zip(copies, features[block], strict=True):
            columns = np.flatnonzero(np.isin(source_columns, feature))
            copy[:, columns] = get_replacement(columns)
        probabilities = ensemble.compute_probabilities(copies.reshape(-1, encoded.shape[1]))
        yield from map(
            list,
            zip(
                *(np.split(label_probabilities, len(copies)) for label_probabilities in probabilities),
                strict=True,
            ),
        )


def compute_feature_importance(ensemble: Ensemble, encoded: Floats, features: Ints) -> Floats:
    """Return the mean absolute change in probability when each feature is missing, normalized to sum to 1."""
    encoding = ensemble.pipeline.find_step(Encoding)
    encoded_missing = encoding.transform(np.full((1, encoding.source_columns.max() + 1), np.nan))
    groups = np.array_split(features, min(len(features), MAX_ABLATIONS))
    reference = np.hstack(ensemble.compute_probabilities(encoded))
    ablations = iter_ablated_probabilities(
        ensemble, encoded, groups, lambda columns: encoded_missing[:, columns]
    )
    group_sizes = [len(group) for group in groups]
    mean_changes = [np.abs(np.hstack(probabilities) - reference).mean() for probabilities in ablations]
    changes = np.repeat(mean_changes / np.array(group_sizes), group_sizes)
    return divide_or_default(changes.round(12), changes.round(12).sum(), 1 / len(changes))
