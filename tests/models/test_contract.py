"""The contract that every registered model satisfies."""

from functools import cache

import numpy as np
import pytest
from reloading import reload_component
from sklearn.base import clone
from small_models import SMALL_MODEL_PARAMS

from foldwise.models.base import TrainingSet
from foldwise.models.predictors.base import Predictor
from foldwise.models.registry import MODELS, create

CLASS_NAMES = np.array(["b cell", "healthy", "tumour"])

parametrize_models = pytest.mark.parametrize("name", MODELS)
parametrize_fast_models = pytest.mark.parametrize(
    "name", [name for name in MODELS if name not in SMALL_MODEL_PARAMS]
)


def build_model(name):
    return create(name, random_state=1, **SMALL_MODEL_PARAMS.get(name, {}))


def make_dataset(n_rows, seed, n_classes=3, shift=3.0):
    classes = np.arange(n_rows) % n_classes
    values = np.random.default_rng(seed).normal(size=(n_rows, 6)) + shift * (
        np.arange(6) % 3 == classes[:, None]
    )
    return (values - shift / 3) / np.sqrt(1 + shift**2 * 2 / 9), classes


TRAIN_VALUES, TRAIN_CLASSES = make_dataset(90, seed=0)
TEST_VALUES, TEST_CLASSES = make_dataset(30, seed=1)


@cache
def get_fitted_model(name):
    return build_model(name).fit(TRAIN_VALUES, CLASS_NAMES[TRAIN_CLASSES])


def assert_probabilities(probabilities, n_rows, n_classes):
    assert probabilities.shape == (n_rows, n_classes)
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)


@parametrize_models
def test_learns_an_easy_signal_with_string_labels(name):
    assert list(get_fitted_model(name).classes_) == list(CLASS_NAMES)
    assert (get_fitted_model(name).predict(TEST_VALUES) == CLASS_NAMES[TEST_CLASSES]).mean() >= 0.85


@parametrize_models
def test_predict_proba_returns_valid_probabilities(name):
    assert_probabilities(get_fitted_model(name).predict_proba(TEST_VALUES), len(TEST_VALUES), 3)


@parametrize_models
def test_probabilities_are_the_inverse_link_of_the_scores(name):
    predictor = get_fitted_model(name).predictor_
    assert type(predictor).compute_probabilities is Predictor.compute_probabilities
    np.testing.assert_array_equal(
        predictor.link.inverse(predictor.compute_scores(TEST_VALUES)),
        get_fitted_model(name).predict_proba(TEST_VALUES),
    )


@parametrize_models
def test_clone_is_unfitted_and_has_the_same_parameters(name):
    cloned = clone(get_fitted_model(name))
    assert cloned.get_params() == build_model(name).get_params()
    assert not hasattr(cloned, "classes_")


@cache
def refit_clone(name):
    """Return a refitted clone, and the array that it was fitted on."""
    values = TRAIN_VALUES.copy()
    return clone(get_fitted_model(name)).fit(values, CLASS_NAMES[TRAIN_CLASSES]), values


@parametrize_models
def test_fit_does_not_modify_its_input(name):
    _, values = refit_clone(name)
    np.testing.assert_array_equal(values, TRAIN_VALUES)


@parametrize_models
def test_refit_with_the_same_seed_is_identical(name):
    cloned, _ = refit_clone(name)
    np.testing.assert_array_equal(
        cloned.predict_proba(TEST_VALUES), get_fitted_model(name).predict_proba(TEST_VALUES)
    )


@parametrize_models
def test_prediction_is_independent_of_other_rows(name):
    batch_probabilities = get_fitted_model(name).predict_proba(TEST_VALUES)
    np.testing.assert_allclose(
        get_fitted_model(name).predict_proba(TEST_VALUES[:1]), batch_probabilities[:1], atol=1e-5
    )
    with_outliers = get_fitted_model(name).predict_proba(np.vstack([TEST_VALUES[:5], 50 + TEST_VALUES[5:]]))
    np.testing.assert_allclose(with_outliers[:5], batch_probabilities[:5], atol=1e-5)
    assert_probabilities(with_outliers, len(TEST_VALUES), 3)


@parametrize_models
def test_serialization_preserves_probabilities(name):
    loaded = reload_component(get_fitted_model(name).predictor_)
    assert loaded.validate(TRAIN_VALUES.shape[1]) == 3
    np.testing.assert_array_equal(
        loaded.compute_probabilities(TEST_VALUES), get_fitted_model(name).predict_proba(TEST_VALUES)
    )


@parametrize_models
def test_fits_a_class_with_one_row(name):
    classes = np.minimum(TRAIN_CLASSES, 1)
    classes[2] = 2
    assert_probabilities(
        build_model(name).fit(TRAIN_VALUES, classes).predict_proba(TEST_VALUES), len(TEST_VALUES), 3
    )


@parametrize_models
@pytest.mark.parametrize("style", ["default", "caret"])
@pytest.mark.parametrize("shape", [(4, 1), (90, 6), (100, 5000), (200_000, 80)])
def test_grid_settings_are_distinct_and_valid(name, style, shape):
    settings = build_model(name).get_param_grid(style, *shape)
    assert len({repr(setting) for setting in settings}) == len(settings) > 0
    for setting in settings:
        build_model(name).set_params(**setting).check_parameters()


@parametrize_models
def test_grid_with_default_setting_matches_fit(name):
    training = TrainingSet(
        TRAIN_VALUES, TRAIN_CLASSES, np.ones(len(TRAIN_VALUES)), np.arange(len(TRAIN_VALUES))
    )
    (probabilities,) = build_model(name).compute_grid_probabilities([{}], training, TEST_VALUES)
    np.testing.assert_allclose(probabilities, get_fitted_model(name).predict_proba(TEST_VALUES), atol=1e-9)


@parametrize_fast_models
@pytest.mark.parametrize(("style", "n_classes"), [("default", 3), ("caret", 2)])
def test_grid_matches_separate_fits(name, style, n_classes):
    values, classes = make_dataset(60, seed=2, n_classes=n_classes, shift=1.0)
    training = TrainingSet(values, classes, 1.0 + classes, np.arange(60) // 2)
    model = build_model(name)
    settings = model.get_param_grid(style, *values.shape)[::-1]
    settings = settings[:: 1 + len(settings) // 10]
    grid_probabilities = model.compute_grid_probabilities(settings, training, TEST_VALUES)
    assert not hasattr(model, "classes_")
    for setting, probabilities in zip(settings, grid_probabilities, strict=True):
        expected = (
            clone(model).set_params(**setting).fit_validated(training).compute_probabilities(TEST_VALUES)
        )
        # Solvers stop within a tolerance of the optimum.
        np.testing.assert_allclose(probabilities, expected, atol=2e-3)


DEGENERATE_DATASETS = {
    "a row for each class": (TRAIN_VALUES[:2], TRAIN_CLASSES[:2]),
    "one feature": (TRAIN_VALUES[:, :1], TRAIN_CLASSES),
    "a constant column": (np.column_stack([TRAIN_VALUES, np.full(90, 0.1)]), TRAIN_CLASSES),
    "only constant columns": (np.zeros((12, 2)), TRAIN_CLASSES[:12]),
    "duplicate rows and columns": (np.tile(TRAIN_VALUES[:6], (4, 2)), np.tile(TRAIN_CLASSES[:6], 4)),
    "duplicates that disagree": (np.tile(TRAIN_VALUES[:4], (3, 1)), TRAIN_CLASSES[:12]),
    "far more features than rows": (np.random.default_rng(3).normal(size=(9, 600)), TRAIN_CLASSES[:9]),
}


@parametrize_fast_models
@pytest.mark.parametrize("case", DEGENERATE_DATASETS)
def test_fits_degenerate_datasets(name, case):
    values, classes = DEGENERATE_DATASETS[case]
    training = TrainingSet(values, classes, np.ones(len(values)), np.arange(len(values)))
    model = build_model(name)
    settings = [
        {},
        *model.get_param_grid("default", *values.shape),
        *model.get_param_grid("caret", *values.shape)[:9],
    ]
    for probabilities in model.compute_grid_probabilities(settings, training, values + 0.5):
        assert_probabilities(probabilities, len(values), training.n_classes)


@parametrize_fast_models
def test_upweighting_a_class_raises_its_probability(name):
    values, classes = make_dataset(200, seed=4, n_classes=2, shift=0.7)
    test_values = make_dataset(200, seed=5, n_classes=2, shift=0.7)[0]
    model = build_model(name).set_params(**build_model(name).get_param_grid("default", *values.shape)[0])
    mean_probabilities = {}
    for weight in (0.2, 5):
        weighted = clone(model).fit(values, classes, sample_weight=np.where(classes, weight, 1))
        mean_probabilities[weight] = weighted.predict_proba(test_values)[:, 1].mean()
    assert mean_probabilities[5] > mean_probabilities[0.2] + 0.05
