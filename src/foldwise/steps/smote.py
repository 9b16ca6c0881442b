"""SMOTE (Chawla et al. 2002): imbalanced-learn's, and the forms of two R packages."""

from typing import Any

import numpy as np
from imblearn.over_sampling import SMOTE, SMOTENC
from sklearn.neighbors import NearestNeighbors

from foldwise.core.arrays import Floats, Ints


class _BaseIndexRecorder:
    """Records each synthetic row's base row, which identifies its patient. imbalanced-learn does not."""

    def _generate_samples(self, X: Any, nn_data: Any, nn_num: Any, rows: Ints, *args: Any) -> Any:
        self.base_indices_ = rows
        return super()._generate_samples(X, nn_data, nn_num, rows, *args)  # type: ignore[misc]


class _RecordingSMOTE(_BaseIndexRecorder, SMOTE): ...


class _RecordingSMOTENC(_BaseIndexRecorder, SMOTENC): ...


def generate_smote_samples(
    rows: Floats, count: int, blocks: Ints, neighbours: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return base indices and `count` synthetic rows for the `rows` of one class. A single row is copied."""
    if len(rows) == 1 or not count:
        return np.zeros(count, dtype=int), rows[:1].repeat(count, axis=0)
    numeric_mask = blocks < 0
    categories = _encode_categories(rows, blocks)
    numeric_values = rows[:, numeric_mask]
    if not (numeric_mask.any() and np.median(numeric_values.std(axis=0)) > 1e-6):
        # SMOTENC's category distance is the median numeric standard deviation. Pad to make that positive.
        numeric_values = np.hstack(
            [numeric_values, np.eye(len(rows), 1).repeat(numeric_mask.sum() + 1, axis=1)]
        )
    table = np.column_stack([numeric_values, *(codes for _, codes in categories.values())])
    options = {"k_neighbors": min(neighbours, len(rows) - 1), "random_state": int(rng.integers(2**31))}
    options |= {"sampling_strategy": {0: len(rows) + count}}  # type: ignore[dict-item]
    sampler = (
        _RecordingSMOTENC(list(range(numeric_values.shape[1], table.shape[1])), **options)
        if categories
        else _RecordingSMOTE(**options)
    )
    # The sampler requires two classes, so append a copy of the first row as a dummy class.
    dummy_classes = np.arange(len(rows) + 1) // len(rows)
    generated = sampler.fit_resample(np.vstack([table, table[:1]]), dummy_classes)[0][-count:]
    samples = np.empty((count, len(blocks)), dtype=rows.dtype)
    samples[:, numeric_mask] = generated[:, : numeric_mask.sum()]
    for (block, (patterns, _)), codes in zip(
        categories.items(), generated.T[numeric_values.shape[1] :], strict=False
    ):
        samples[:, blocks == block] = patterns[codes.astype(int)]
    return sampler.base_indices_, samples


def _encode_categories(rows: Floats, blocks: Ints) -> dict[int, tuple[Floats, Ints]]:
    """Map each categorical block to its distinct indicator patterns and each row's pattern index."""
    return {
        block: np.unique(rows[:, blocks == block], axis=0, return_inverse=True)
        for block in np.unique(blocks[blocks >= 0])
    }


def generate_r_smote_samples(
    rows: Floats,
    base_indices: Ints,
    blocks: Ints,
    neighbours: int,
    scale_by_range: bool,
    rng: np.random.Generator,
) -> Floats:
    """Generate one row per base index from the `rows` of one class, as DMwR and smotefamily do.

    Numeric columns are interpolated between the base row and a random neighbour. Categorical columns take the
    neighbours' mode (SMOTE-NC). `neighbours` is capped by the class size, and a single row is copied.
    """
    if len(rows) == 1 or not len(base_indices):
        return rows[base_indices]
    numeric_mask = blocks < 0
    categories = _encode_categories(rows, blocks)
    embedding = _embed_for_distance(
        rows[:, numeric_mask], [codes for _, codes in categories.values()], scale_by_range
    )
    search = NearestNeighbors(n_neighbors=min(neighbours, len(rows) - 1), algorithm="brute").fit(embedding)
    neighbor_indices = search.kneighbors(return_distance=False)[base_indices]
    partners = neighbor_indices[
        np.arange(len(base_indices)), rng.integers(neighbor_indices.shape[1], size=len(base_indices))
    ]
    samples = rows[base_indices] + rng.random((len(base_indices), 1)).astype(rows.dtype) * (
        rows[partners] - rows[base_indices]
    )
    for block, (patterns, codes) in categories.items():
        neighbor_codes = codes[neighbor_indices]
        votes = (neighbor_codes[:, :, None] == neighbor_codes[:, None, :]).sum(axis=2)
        votes = votes + rng.random(neighbor_codes.shape)  # break ties at random
        samples[:, blocks == block] = patterns[
            neighbor_codes[np.arange(len(neighbor_codes)), votes.argmax(axis=1)]
        ]
    return samples


def _embed_for_distance(numeric_values: Floats, categories: list[Ints], scale_by_range: bool) -> Floats:
    """Embed rows so that distinct categories differ by the numeric columns' median standard deviation."""
    if scale_by_range:
        value_range = np.ptp(numeric_values, axis=0)
        numeric_values = numeric_values / np.where(value_range > 0, value_range, 1)
    category_distance = (np.median(numeric_values.std(axis=0)) if numeric_values.size else 0) or 1
    indicators = [np.eye(codes.max() + 1)[codes] * category_distance / np.sqrt(2) for codes in categories]
    return np.column_stack([numeric_values, *indicators])
