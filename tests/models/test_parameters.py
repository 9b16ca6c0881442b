import numba.core.caching
import numpy as np
import pytest

from foldwise.core.errors import FoldwiseError
from foldwise.core.jit import compile_jit
from foldwise.models.base import TrainingSet
from foldwise.models.registry import create

VALUES = np.random.default_rng(0).normal(size=(20, 3))
CLASSES = np.arange(20) % 2
TRAINING = TrainingSet(VALUES, CLASSES, np.ones(20), np.arange(20))


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("logistic", "C", 0),
        ("logistic", "tol", "1e-4"),
        ("elastic_net", "l1_ratio", 1.5),
        ("svm", "gamma", "auto"),
        ("svm", "C", float("nan")),
        ("random_forest", "n_estimators", True),
        ("random_forest", "max_features", 2.5),
        ("gbm", "max_leaf_nodes", 1),
        ("mlp", "hidden_layer_sizes", [8, 0]),
    ],
)
def test_invalid_parameter_is_named_by_fit_and_grid(name, parameter, value):
    with pytest.raises(FoldwiseError, match=f"`{parameter}` is .*Set it to"):
        create(name, **{parameter: value}).fit(VALUES, CLASSES)
    with pytest.raises(FoldwiseError, match=f"`{parameter}` is"):
        create(name).compute_grid_probabilities([{parameter: value}], TRAINING, VALUES)


def test_misspelled_grid_parameter_gets_a_suggestion():
    with pytest.raises(FoldwiseError, match="Did you mean 'max_depth'"):
        create("gbm").compute_grid_probabilities([{"maxdepth": 2}], TRAINING, VALUES)


def test_zero_weight_rows_are_ignored():
    weighted = create("logistic").fit(VALUES, CLASSES, sample_weight=np.arange(20) >= 5)
    np.testing.assert_array_equal(weighted.coef_, create("logistic").fit(VALUES[5:], CLASSES[5:]).coef_)


@pytest.mark.parametrize("weights", [np.ones(19), np.full(20, -1.0), np.full(20, np.nan)])
def test_invalid_sample_weight_raises(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        create("gbm").fit(VALUES, CLASSES, sample_weight=weights)


def test_jit_compiles_without_a_writable_cache(monkeypatch):
    def raise_permission_error(_):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", raise_permission_error)
    assert compile_jit(lambda number: number + 1)(1) == 2
