"""The model registry. Entries are import paths, so that a job imports only the library that it needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from foldwise.models.base import Model

MODELS = {
    "logistic": "foldwise.models.linear.Logistic",
    "elastic_net": "foldwise.models.elastic_net.ElasticNet",
    "svm": "foldwise.models.svm.RadialSVM",
    "linear_svm": "foldwise.models.linear_svm.LinearSVM",
    "naive_bayes": "foldwise.models.naive_bayes.NaiveBayes",
    "knn": "foldwise.models.knn.NearestNeighbours",
    "decision_tree": "foldwise.models.forests.DecisionTree",
    "random_forest": "foldwise.models.forests.RandomForest",
    "extra_trees": "foldwise.models.forests.ExtraTrees",
    "gbm": "foldwise.models.gbm.GradientBoosting",
    "xgboost": "foldwise.models.xgb.XGBoost",
    "mlp": "foldwise.models.mlp.MLP",
    "nearest_centroid": "foldwise.models.nearest_centroid.NearestCentroid",
    "svm_centroid": "foldwise.models.svm_centroid.CentroidSVM",
    "qfpi_vnc": "foldwise.models.qfpi_vnc.QfpiVnc",
    "resnet_bilstm": "foldwise.models.networks.ResNetBiLSTM",
    "cnn": "foldwise.models.networks.ConvolutionalNetwork",
    "alexnet": "foldwise.models.networks.AlexNet",
}
NETWORKS = ("resnet_bilstm", "cnn", "alexnet")


def import_class(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def create(name: str, **parameters: Any) -> Model:
    """Build an unfitted scikit-learn classifier.

    Args:
        name: A key of `MODELS`.
        **parameters: Keyword arguments for the model's constructor.

    Raises:
        FoldwiseError: If the model is a network, and JAX or optax is not installed.
    """
    if name in NETWORKS:
        from foldwise.models.predictors.network import require_jax

        require_jax()
    return import_class(MODELS[name])(**parameters)
