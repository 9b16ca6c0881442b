import numpy as np
import pytest
from reloading import reload_component

from foldwise.core.errors import FoldwiseError
from foldwise.models.etrf import ETRF

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(300, 5))
RANDOM_LABELS = RNG.integers(2, size=300)
LABELS = np.column_stack([VALUES[:, 0] > 0, np.digitize(VALUES[:, 1], [-0.5, 0.5])]).astype(int)


def compute_accuracy(columns, classes):
    return (columns.argmax(axis=1) == classes).mean()


@pytest.fixture(scope="module")
def fitted_etrf():
    """An ETRF fitted on the first 200 rows, and those rows' features."""
    step = ETRF(random_state=0)
    return step, step.fit_transform(VALUES[:200], LABELS[:200])


def test_feature_names_are_ordered_by_label_forest_and_class(fitted_etrf):
    step, _ = fitted_etrf
    assert list(step.get_feature_names_out()[[0, 2, 9]]) == [
        "et_label1_class0",
        "rf_label1_class0",
        "rf_label2_class2",
    ]


def test_features_are_class_probabilities_per_label_and_forest(fitted_etrf):
    step, features = fitted_etrf
    for transformed, labels in (features, LABELS[:200]), (step.transform(VALUES[200:]), LABELS[200:]):
        for block, label in zip(np.hsplit(transformed, [2, 4, 7]), [0, 0, 1, 1], strict=True):
            np.testing.assert_allclose(block.sum(axis=1), 1)
            assert compute_accuracy(block, labels[:, label]) > 0.85


def test_only_in_sample_features_leak_labels():
    assert (
        compute_accuracy(ETRF(random_state=0).fit_transform(VALUES, RANDOM_LABELS)[:, :2], RANDOM_LABELS)
        < 0.6
    )
    assert (
        compute_accuracy(
            ETRF(out_of_fold=False, random_state=0).fit_transform(VALUES, RANDOM_LABELS)[:, :2], RANDOM_LABELS
        )
        == 1
    )


def test_patient_features_are_independent_of_their_labels():
    groups = np.arange(300) // 3
    flipped_labels = np.where(groups == 7, 1 - RANDOM_LABELS, RANDOM_LABELS)
    before, after = (
        ETRF(random_state=0).fit_transform(VALUES, labels, groups)
        for labels in (RANDOM_LABELS, flipped_labels)
    )
    np.testing.assert_array_equal(before[groups == 7], after[groups == 7])
    assert (before != after).any()


def test_rows_with_a_missing_label_do_not_train_its_forests():
    labels = LABELS.copy()
    perturbed = VALUES.copy()
    labels[:50, 1] = -1
    perturbed[:50] = -VALUES[:50]
    before, after = (
        ETRF(random_state=0).fit(values, labels).transform(VALUES) for values in (VALUES, perturbed)
    )
    np.testing.assert_array_equal(before[:, 4:], after[:, 4:])
    assert (before[:, :4] != after[:, :4]).any()


def test_class_absent_from_a_training_fold_gets_zero_probability():
    features = ETRF(random_state=0).fit_transform(VALUES[:4], [0, 0, 0, 2])
    np.testing.assert_array_equal(features[3], [1, 0, 1, 0])


def test_serialization_preserves_features_with_a_single_class_fold():
    step = ETRF(random_state=0).fit(VALUES[:4], [0, 0, 0, 2])
    np.testing.assert_array_equal(reload_component(step.step_, 5).transform(VALUES), step.transform(VALUES))


def test_single_patient_raises():
    with pytest.raises(FoldwiseError, match="too few labelled patients"):
        ETRF().fit(VALUES, RANDOM_LABELS, groups=np.zeros(300))
