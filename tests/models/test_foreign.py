import numpy as np
import pytest
from reloading import reload_component
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import RandomForestClassifier

from foldwise.core.errors import FoldwiseError
from foldwise.models.base import TrainingSet
from foldwise.models.foreign import Foreign

VALUES, CLASSES = make_blobs(90, centers=3, random_state=1)
FOREST_PATH = "sklearn.ensemble.RandomForestClassifier"


def test_grid_matches_the_wrapped_classifier_with_the_same_seed():
    training = TrainingSet(VALUES, CLASSES, np.ones(90), np.arange(90))
    settings = [{"parameters": {"n_estimators": 3, "max_depth": depth}} for depth in (1, 2)]
    grid_probabilities = Foreign(FOREST_PATH, random_state=4).compute_grid_probabilities(
        settings, training, VALUES
    )
    for setting, probabilities in zip(settings, grid_probabilities, strict=True):
        reference = RandomForestClassifier(random_state=4, **setting["parameters"]).fit(VALUES, CLASSES)
        np.testing.assert_allclose(probabilities, reference.predict_proba(VALUES))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("path", "parameters"),
    [("sklearn.linear_model.RidgeClassifier", None), ("sklearn.svm.SVC", {"decision_function_shape": "ovo"})],
)
def test_classifier_without_predict_proba_keeps_its_predictions(path, parameters, n_classes):
    model = Foreign(path, parameters).fit(VALUES, CLASSES % n_classes)
    np.testing.assert_allclose(model.predict_proba(VALUES).sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(VALUES), model.estimator_.predict(VALUES))


@pytest.mark.parametrize(
    ("path", "priors_attribute"),
    [
        ("sklearn.naive_bayes.GaussianNB", "class_prior_"),
        ("sklearn.discriminant_analysis.LinearDiscriminantAnalysis", "priors_"),
    ],
)
def test_weights_apply_with_or_without_sample_weight_support(path, priors_attribute):
    model = Foreign(path).fit(VALUES, CLASSES, sample_weight=np.array([1, 1.5, 2.5])[CLASSES])
    np.testing.assert_allclose(getattr(model.estimator_, priors_attribute), [0.2, 0.3, 0.5], atol=0.01)


@pytest.mark.parametrize(
    ("path", "parameters", "message"),
    [
        ("nowhere.Model", None, "cannot be imported"),
        ("sklearn.svm.SVM", None, "cannot be imported"),
        ("SVC", None, "cannot be imported"),
        ("sklearn.svm.SVR", None, "not a scikit-learn classifier"),
        ("builtins.print", None, "not a scikit-learn classifier"),
        (FOREST_PATH, {"trees": 3}, "trees"),
        (FOREST_PATH, {"n_estimators": -1}, "n_estimators"),
    ],
)
def test_invalid_path_or_parameter_raises(path, parameters, message):
    with pytest.raises(FoldwiseError, match=message):
        Foreign(path, parameters).fit(VALUES, CLASSES)


EXPORTABLE_MODELS = {
    "sklearn.linear_model.LogisticRegression": ({}, "linear"),
    "sklearn.svm.LinearSVC": ({}, "linear"),
    "sklearn.discriminant_analysis.LinearDiscriminantAnalysis": ({}, "linear"),
    "sklearn.tree.DecisionTreeClassifier": ({"max_depth": 4}, "trees"),
    FOREST_PATH: ({"n_estimators": 5, "min_samples_leaf": 3}, "trees"),
    "sklearn.ensemble.ExtraTreesClassifier": ({"n_estimators": 5}, "trees"),
    "sklearn.ensemble.GradientBoostingClassifier": ({"n_estimators": 5}, "trees"),
    "xgboost.XGBClassifier": ({"n_estimators": 5, "n_jobs": 1}, "trees"),
    "sklearn.neural_network.MLPClassifier": ({"hidden_layer_sizes": [5, 4], "max_iter": 20}, "perceptron"),
    "sklearn.naive_bayes.GaussianNB": ({}, "bayes"),
    "sklearn.neighbors.KNeighborsClassifier": ({}, "neighbours"),
}


@pytest.mark.parametrize("path", EXPORTABLE_MODELS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_exported_predictor_matches_the_estimator(path, n_classes):
    values, classes = make_classification(150, 6, n_informative=4, n_classes=n_classes, random_state=0)
    parameters, tag = EXPORTABLE_MODELS[path]
    model = Foreign(path, parameters, random_state=0).fit(values[:100], classes[:100])
    predictor = reload_component(model.predictor_, 6)
    assert predictor.__struct_config__.tag == tag
    # Exported XGBoost thresholds move between training values, so only those rows match.
    rows = values[:100] if "xgboost" in path else values[100:]
    np.testing.assert_allclose(
        predictor.compute_probabilities(rows), model._compute_estimator_probabilities(rows), atol=1e-5
    )


@pytest.mark.parametrize(
    ("path", "parameters"),
    [
        ("sklearn.neural_network.MLPClassifier", {"activation": "tanh", "max_iter": 5}),
        ("sklearn.neighbors.KNeighborsClassifier", {"metric": "cosine"}),
        ("sklearn.svm.SVC", {"kernel": "linear"}),
        ("sklearn.ensemble.AdaBoostClassifier", {}),
    ],
)
def test_model_without_an_equivalent_predictor_is_not_exported(path, parameters):
    values, classes = make_classification(100, 6, n_informative=4, n_classes=4, random_state=0)
    model = Foreign(path, parameters).fit(values, classes)
    assert model.predictor_ is model
