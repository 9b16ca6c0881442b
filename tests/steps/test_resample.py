import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression

from foldwise.core.settings import RESAMPLING_METHODS
from foldwise.data.targets import compute_balanced_weights
from foldwise.steps.resample import Resampler


def make_classification_data(class_counts, seed=0):
    classes = np.repeat(np.arange(len(class_counts)), class_counts)
    return np.random.default_rng(seed).normal(size=(len(classes), 3)) + classes[:, None], classes


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("none", [43, 48, 19]),
        ("class_weight", [43, 48, 19]),
        ("up", [48, 48, 48]),
        ("down", [19, 19, 19]),
        ("smote", [48, 48, 48]),
        ("smote_family", [43, 48, 19 + 19 * (91 // 19 - 1)]),
    ],
)
def test_class_counts_on_copd_training_set(method, expected):
    _, classes = Resampler(method, random_state=0).fit_resample(*make_classification_data([43, 48, 19]))
    assert list(np.bincount(classes)) == expected


def test_dmwr_triples_minority_class_and_samples_three_others_per_synthetic_row():
    _, classes = Resampler("smote_dmwr", random_state=0).fit_resample(*make_classification_data([43, 48, 19]))
    assert ((classes == 2).sum(), (classes != 2).sum()) == (57, 114)


@pytest.mark.parametrize("method", ["smote", "smote_family", "smote_dmwr"])
def test_synthetic_row_interpolates_base_and_same_class_neighbor(method):
    values, classes = make_classification_data([40, 12])
    values[:, 0] *= 50
    result = Resampler(method, neighbours=3, random_state=0).resample_indices(values, classes)
    minority_values = values[40:]
    scale = np.ptp(minority_values, axis=0) if method == "smote_dmwr" else 1
    assert len(result.base_indices) >= 24
    for base, row in zip(values[result.base_indices], result.synthetic_values, strict=True):
        neighbors = minority_values[np.argsort(np.linalg.norm((minority_values - base) / scale, axis=1))[1:4]]
        fractions = (row - base) / (neighbors - base)
        assert any(np.allclose(fraction, fraction[0]) and 0 <= fraction[0] <= 1 for fraction in fractions)


@pytest.mark.parametrize("blocks", [[0, 0, 0, 1, -1], [0, 0, 0, 1, 2]])
def test_synthetic_categories_are_valid_indicators(blocks):
    rng = np.random.default_rng(0)
    values = np.column_stack([np.eye(3)[rng.integers(3, size=60)], rng.integers(2, size=(60, 2))])
    result = Resampler("smote", blocks=np.array(blocks), random_state=0).resample_indices(
        values, np.repeat([0, 1], [45, 15])
    )
    assert set(np.unique(result.synthetic_values[:, np.array(blocks) >= 0])) == {0, 1}
    assert (result.synthetic_values[:, :3].sum(axis=1) == 1).all()


@given(
    st.sampled_from(RESAMPLING_METHODS),
    st.lists(st.integers(1, 9), min_size=1, max_size=4),
    st.integers(0, 99),
)
def test_tiny_classes_resample_within_their_class_range(method, class_counts, seed):
    values, classes = make_classification_data(class_counts, seed)
    new_values, new_classes = Resampler(method, random_state=seed).fit_resample(values, classes)
    assert np.argmin(class_counts) in new_classes
    for code in np.unique(new_classes):
        class_values, resampled_values = values[classes == code], new_values[new_classes == code]
        assert (resampled_values >= class_values.min(axis=0) - 1e-12).all()
        assert (resampled_values <= class_values.max(axis=0) + 1e-12).all()


def test_balanced_weights_equalize_class_totals():
    np.testing.assert_allclose(compute_balanced_weights(np.array([0, 0, 0, 1])), [2 / 3, 2 / 3, 2 / 3, 2])


def test_works_in_imbalanced_learn_pipeline():
    values, classes = make_classification_data([90, 10])
    baseline = LogisticRegression().fit(values, classes).predict(values)
    resampled = (
        make_pipeline(Resampler(random_state=0), LogisticRegression()).fit(values, classes).predict(values)
    )
    assert resampled.sum() > baseline.sum()


def test_all_categorical_synthetic_rows_take_neighbor_categories():
    values = np.repeat([[0.0, 0, 1], [1, 1, 0], [0, 1, 1]], [10, 10, 60], axis=0)
    classes = (np.arange(80) >= 20).astype(int)
    result = Resampler("smote", 3, blocks=np.arange(3), random_state=0).resample_indices(values, classes)
    np.testing.assert_array_equal(result.synthetic_values, values[result.base_indices])
    assert len(np.unique(result.synthetic_values, axis=0)) == 2
