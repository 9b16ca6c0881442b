"""The networks as estimators. All fits share one width, so each network compiles once."""

import sys
from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reloading import reload_component
from sklearn.linear_model import LinearRegression, LogisticRegression

from foldwise.core.errors import FoldwiseError
from foldwise.models import networks
from foldwise.models.base import TrainingSet
from foldwise.models.held_out import NO_FOLD, assign_validation_folds
from foldwise.models.networks import build_input_layout
from foldwise.models.predictors.architectures.forward import ARCHITECTURES, build_tree, compute_member_outputs
from foldwise.models.registry import create
from foldwise.models.solvers.adam import train_network

parametrize_networks = pytest.mark.parametrize("name", ["resnet_bilstm", "cnn", "alexnet"])


def build_model(name, **parameters):
    stack_parameters = {"stack": 1} if name == "resnet_bilstm" else {}
    return create(name, **{"width": 4, "max_epochs": 40, "random_state": 0} | stack_parameters | parameters)


def make_xor_dataset(n_rows, seed):
    values = np.random.default_rng(seed).normal(size=(n_rows, 8))
    return values, (values[:, 0] * values[:, 1] > 0).astype(int)


TRAIN_SET = make_xor_dataset(300, seed=0)
TEST_SET = make_xor_dataset(500, seed=1)


@cache
def get_fitted_model(name):
    return build_model(name).fit(*TRAIN_SET)


@pytest.fixture
def recorded_fits(monkeypatch):
    """Records each network's training batch, validation batch and trained member."""
    records = []

    def record_fit(config, rows, validation, *args):
        member, history = train_network(config, rows, validation, *args)
        records.append((rows, validation, member))
        return member, history

    monkeypatch.setattr(networks, "train_network", record_fit)
    return records


@parametrize_networks
def test_learns_a_signal_that_a_linear_model_cannot(name):
    assert LogisticRegression().fit(*TRAIN_SET).score(*TEST_SET) < 0.6
    assert get_fitted_model(name).score(*TEST_SET) > 0.85


@parametrize_networks
def test_scores_at_chance_on_noise(name):
    rng = np.random.default_rng(2)
    values = rng.normal(size=(1080, 50))
    classes = np.arange(1080) % 2
    model = build_model(name).fit(values[:80], classes[:80])
    assert abs(model.score(values[80:], classes[80:]) - 0.5) < 0.05
    assert min(model.curves_["validation loss"]) > 0.7 * (0.25 if name == "resnet_bilstm" else np.log(2))


@parametrize_networks
def test_result_is_determined_by_the_seed(name):
    first, repeated, reseeded = (
        build_model(name, max_epochs=2, random_state=seed).fit(*TRAIN_SET).predict_proba(TEST_SET[0])
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, reseeded)


@parametrize_networks
def test_reloaded_predictions_are_unaffected_by_extreme_rows(name):
    probabilities = reload_component(get_fitted_model(name).predictor_, 8).compute_probabilities(
        np.vstack([np.full((37, 8), 1e300), TEST_SET[0][:3]])
    )
    assert np.isfinite(probabilities).all()
    np.testing.assert_allclose(
        probabilities[37:], get_fitted_model(name).predict_proba(TEST_SET[0][:3]), atol=1e-6
    )


def init_architecture(name, width):
    """Return the filter count of each convolution, and the initial weights."""
    weights = ARCHITECTURES[name].initialize(np.random.default_rng(0), width, 4, 2)[0]
    if name == "resnet_bilstm":
        units = [weights["stem"], *(unit for run in weights["runs"] for unit in run)]
        filters = [row.size for unit in units for row in np.atleast_2d(unit["affine"][..., 0, :])]
    else:
        filters = [len(layer["bias"]) for layer in weights["convolutions"]]
    return filters, weights


@pytest.mark.parametrize("width", [3, 64])
def test_resnet_has_the_37_published_layers(width):
    filters, weights = init_architecture("resnet_bilstm", width)
    assert filters == np.repeat(width * np.array([1, 2, 4, 8]), [7, 8, 12, 6]).tolist()
    assert (len(filters), len(weights["bilstm"]), len(weights["dense"])) == (33, 2, 2)
    assert len(weights["bilstm"][0]["kernel"]) == 64


def test_training_updates_all_33_convolutions():
    weights = build_tree(get_fitted_model("resnet_bilstm").predictor_.members[0].arrays)["weights"]
    units = [weights["stem"], *(unit for run in weights["runs"] for unit in run)]
    # A batch-norm shift starts equal in all channels, and only a gradient through its layer can make them
    # differ.
    assert sum(np.count_nonzero(np.ptp(unit["affine"][..., 1, :], axis=-1)) for unit in units) == 33


def test_alexnet_has_five_convolutions_and_three_dense_layers():
    filters, weights = init_architecture("alexnet", 16)
    assert filters == [16, 48, 96, 64, 64]
    assert [len(layer["bias"]) for layer in weights["dense"]] == [256, 256, 2]


def test_new_shapes_and_settings_do_not_recompile():
    get_fitted_model("resnet_bilstm").predict(TEST_SET[0])
    events = []

    def record_event(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        for n_rows, n_features, n_classes in [(7, 1, 2), (61, 90, 5), (130, 256, 3)]:
            values = np.random.default_rng(0).normal(size=(n_rows, n_features))
            model = build_model(
                "resnet_bilstm", max_epochs=1, learning_rate=1 / n_rows, dropout=1 / n_classes
            )
            model.fit(values, np.arange(n_rows) % n_classes).predict(values)
        assert not events
        jax.jit(lambda value: value + 1)(1)
        assert events
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)


def test_early_stopping_restores_the_best_epoch(recorded_fits):
    model = build_model("cnn", max_epochs=300, patience=4).fit(TRAIN_SET[0][:60], TRAIN_SET[1][:60])
    losses = model.curves_["validation loss"]
    validation = recorded_fits[0][1]
    assert len(losses) == np.argmin(losses) + 1 + 4
    assert {len(curve) for curve in model.curves_.values()} == {len(losses)}
    loss = -np.log(model.predict_proba(validation.values)[validation.targets == 1]).mean()
    assert loss == pytest.approx(min(losses))


def test_stacking_regresses_on_out_of_fold_outputs(recorded_fits):
    values, classes = TRAIN_SET
    groups = np.arange(300) // 3
    model = build_model("resnet_bilstm", stack=5, max_epochs=12).fit(values, classes, groups=groups)
    group_by_value = dict(zip(values[:, 0], groups, strict=True))
    for rows, validation, _ in recorded_fits:
        assert {group_by_value[key] for key in rows.values[:, 0]}.isdisjoint(
            map(group_by_value.get, validation.values[:, 0])
        )
    assert len(recorded_fits) == 5
    assert sorted(key for _, validation, _ in recorded_fits for key in validation.values[:, 0]) == sorted(
        group_by_value
    )

    outputs = np.vstack(
        [
            compute_member_outputs(model.architecture, member, validation.values)[:, :2]
            for _, validation, member in recorded_fits
        ]
    )
    regression = LinearRegression().fit(
        outputs, np.vstack([validation.targets for _, validation, _ in recorded_fits])
    )
    averaged = np.mean(
        [
            compute_member_outputs(model.architecture, member, TEST_SET[0])[:, :2]
            for *_, member in recorded_fits
        ],
        axis=0,
    )
    expected = regression.predict(averaged).clip(0, 1)
    np.testing.assert_allclose(model.predict_proba(TEST_SET[0]), expected, atol=0.03)


@parametrize_networks
def test_weights_set_class_priors_for_uninformative_features(name):
    values = np.random.default_rng(0).normal(size=(500, 1))
    classes = np.arange(500) % 2
    model = build_model(name, max_epochs=12).fit(values, classes, sample_weight=1 + 3 * classes)
    assert model.predict_proba(values)[:, 1].mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("classes", "groups"),
    [
        ([0, 1], [0, 1]),
        ([0, 0, 1, 1], [0, 0, 1, 1]),
        ([0, 1, 0, 1], [0, 0, 0, 0]),
        ([0, 0, 0, 1], [0, 1, 2, 3]),
    ],
)
def test_stacking_fits_with_too_few_groups_for_folds(classes, groups):
    values = 2.0 * np.array(classes)[:, None] - 1
    model = build_model("resnet_bilstm", stack=5, noise=0).fit(values, classes, groups=groups)
    assert model.predict(values).tolist() == classes


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2, max_size=25), st.integers(2, 5))
def test_validation_folds_keep_groups_intact_and_train_on_every_class(rows, n_folds):
    labels, groups = np.array(rows).T
    classes = np.unique(labels, return_inverse=True)[1]
    training = TrainingSet(np.zeros((len(rows), 1)), classes, np.ones(len(rows)), groups)
    folds = assign_validation_folds(training, n_folds, np.random.default_rng(0))
    for fold in set(folds) - {NO_FOLD}:
        assert set(classes[folds != fold]) == set(classes)
        assert set(groups[folds != fold]).isdisjoint(groups[folds == fold])


@given(st.integers(1, 3000))
def test_layout_repeats_features_about_equally(n_features):
    layout = build_input_layout(n_features, np.random.default_rng(0))
    counts = np.bincount(layout.ravel())
    assert len(counts) == n_features
    assert counts.min() >= max(1, counts.max() - 1)
    assert layout.size == 256 or 256 < n_features <= layout.size < 2 * n_features


@pytest.mark.parametrize(
    "setting", [{"width": 0}, {"stack": 0}, {"dropout": 1}, {"learning_rate": "1e-3"}, {"max_epochs": 2.5}]
)
def test_invalid_parameter_raises(setting):
    with pytest.raises(FoldwiseError, match=next(iter(setting))):
        build_model("resnet_bilstm", **setting).fit(*TRAIN_SET)


def test_divergence_error_names_the_learning_rate():
    with pytest.raises(FoldwiseError, match="learning_rate"):
        build_model("cnn", learning_rate=1e30).fit(*TRAIN_SET)


def test_missing_jax_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(FoldwiseError, match=r"\.\[networks\]"):
        create("cnn")
