"""The seven resampling methods for imbalanced training data."""

from typing import Any

import numpy as np
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.parameters import define_estimator
from foldwise.core.settings import RESAMPLING_METHODS
from foldwise.steps.resampled_indices import ResampledIndices
from foldwise.steps.smote import generate_r_smote_samples, generate_smote_samples


@define_estimator
class Resampler(BaseEstimator):
    """An imbalanced-learn sampler.

    Args:
        method: One of "none", "smote", "smote_dmwr", "smote_family", "up", "down" and "class_weight".
            "class_weight" changes no rows: pass `compute_balanced_weights(y)` to the model.
        neighbours: Number of nearest neighbours for the SMOTE methods.
        over: DMwR's oversampling percentage, for "smote_dmwr".
        under: DMwR's undersampling percentage, for "smote_dmwr".
        blocks: Source feature id of each column, shape (n_features,). Indicators of one categorical feature
            share an id, and numeric columns have -1. None means that all are numeric.
        random_state: Random seed.
    """

    method: str = "smote"
    neighbours: int = 5
    over: int = 200
    under: int = 300
    blocks: Ints | None = None
    random_state: int | None = None

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, NDArray[Any]]:
        """Resample `X` (n_samples, n_features) and `y` (n_samples,); synthetic rows come last."""
        values, labels = np.asarray(X, dtype=float), np.asarray(y)
        resampled = self.resample_indices(values, np.unique(labels, return_inverse=True)[1])
        return resampled.build_values(values), labels[resampled.source_indices]

    def resample_indices(self, values: Floats, classes: Ints) -> ResampledIndices:
        """Resample `values` by class code. Rows with `MISSING_CLASS` are retained exactly once."""
        if self.method not in RESAMPLING_METHODS:
            raise ValueError(f"method must be one of {RESAMPLING_METHODS}, not {self.method!r}")
        rng = np.random.default_rng(self.random_state)
        retained = np.flatnonzero(classes != MISSING_CLASS)
        rows_by_class = [np.flatnonzero(classes == code) for code in np.unique(classes[retained])]
        blocks = np.full(values.shape[1], -1) if self.blocks is None else np.asarray(self.blocks)
        base_indices = [retained[:0]]
        synthetic = [values[:0]]
        match self.method if len(rows_by_class) > 1 else "none":
            case "up" | "down":
                sampler_type = RandomOverSampler if self.method == "up" else RandomUnderSampler
                sampler = sampler_type(random_state=self.random_state)
                retained = sampler.fit_resample(retained[:, None], classes[retained])[0][:, 0]
            case "smote":
                majority_count = max(map(len, rows_by_class))
                for rows in rows_by_class:
                    class_bases, samples = generate_smote_samples(
                        values[rows], majority_count - len(rows), blocks, self.neighbours, rng
                    )
                    base_indices.append(rows[class_bases])
                    synthetic.append(samples)
            case "smote_dmwr" | "smote_family":
                is_dmwr = self.method == "smote_dmwr"
                minority_rows = min(rows_by_class, key=len)
                other_rows = np.setdiff1d(retained, minority_rows)
                samples_per_row = self.over // 100 if is_dmwr else len(other_rows) // len(minority_rows) - 1
                class_bases = np.arange(len(minority_rows)).repeat(samples_per_row)
                if is_dmwr:
                    other_count = max(len(class_bases) * self.under // 100, 1)
                    retained = np.append(minority_rows, rng.choice(other_rows, other_count))
                samples = generate_r_smote_samples(
                    values[minority_rows], class_bases, blocks, self.neighbours, is_dmwr, rng
                )
                base_indices = [minority_rows[class_bases]]
                synthetic = [samples]
        copied_indices = np.sort(np.append(retained, np.flatnonzero(classes == MISSING_CLASS)))
        return ResampledIndices(
            copied_indices,
            np.concatenate(base_indices),
            np.concatenate(synthetic),
            self.method == "class_weight",
        )
