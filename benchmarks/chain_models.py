"""The chain paper's eight models against scikit-learn's and XGBoost's. Needs FOLDWISE_TEST_DATA.

Each is fitted on 14,000 genomes rows x 31 columns for the nine subclasses, and predicts the other rows.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/chain_models.py
"""

import warnings
from time import process_time

import numpy as np
from model_timing import load_genomes, warm_up
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from foldwise.models.registry import create

TABLE_3 = {
    "logistic": (LogisticRegression, {"C": 1.0, "max_iter": 100}),
    "mlp": (MLPClassifier, {"hidden_layer_sizes": 100, "max_iter": 300}),
    "decision_tree": (DecisionTreeClassifier, {"max_depth": 300}),
    "random_forest": (RandomForestClassifier, {"n_estimators": 100, "max_depth": 300}),
    "knn": (KNeighborsClassifier, {"n_neighbors": 5}),
    "extra_trees": (ExtraTreesClassifier, {"n_estimators": 300, "max_depth": 300}),
    "xgboost": (XGBClassifier, {"max_depth": 300}),
    "linear_svm": (LinearSVC, {"C": 1.0, "max_iter": 1000}),
}
TRAINING_ROWS = 14_000


def time_model(model, values, classes):
    if "random_state" in model.get_params():
        model.set_params(random_state=1)
    start = process_time()
    predicted = model.fit(values[:TRAINING_ROWS], classes[:TRAINING_ROWS]).predict(values[TRAINING_ROWS:])
    return process_time() - start, (predicted == classes[TRAINING_ROWS:]).mean()


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)  # the paper caps the iterations
    values, classes = load_genomes(one_hot=False)
    values = np.ascontiguousarray(values[:, :31])
    warm_up(TABLE_3)
    print("model           peer s  foldwise s  ratio  accuracy (peer / foldwise)")
    totals = np.zeros(2)
    for name, (peer, parameters) in TABLE_3.items():
        peer_seconds, peer_accuracy = time_model(peer(**parameters), values, classes)
        seconds, accuracy = time_model(create(name, **parameters), values, classes)
        totals += peer_seconds, seconds
        print(
            f"{name:14} {peer_seconds:7.2f} {seconds:11.2f} {seconds / peer_seconds:6.2f}  "
            f"{peer_accuracy:.3f} / {accuracy:.3f}"
        )
    print(f"{'all':14} {totals[0]:7.2f} {totals[1]:11.2f} {totals[1] / totals[0]:6.2f}")


if __name__ == "__main__":
    main()
