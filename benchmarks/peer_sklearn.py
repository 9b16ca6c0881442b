"""The nested pipeline that a competent user would write, for peers.py. limma runs once per training split."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from imblearn.pipeline import Pipeline
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectFpr
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

problem = json.loads(Path("problem.json").read_text())
classes = np.array(problem["classes"])
values = np.fromfile("values.bin").reshape(len(classes), -1)


@cache
def rank_with_limma(rows):
    from rpy2 import robjects
    from rpy2.robjects import numpy2ri

    rank = robjects.r("""function(x, y) {
        fit <- limma::eBayes(limma::lmFit(x, model.matrix(~ factor(y)))[, -1])
        order(fit$F, decreasing = TRUE) - 1L
    }""")
    return np.array(rank(numpy2ri.py2rpy(values[list(rows)].T), numpy2ri.py2rpy(classes[list(rows)])))


class LimmaSelector(TransformerMixin, BaseEstimator):
    """Takes row indices as input, so that the grid search neither copies nor hashes the full matrix."""

    def __init__(self, top=200):
        self.top = top

    def fit(self, rows, y):
        self.columns_ = rank_with_limma(tuple(rows[:, 0]))[: self.top]
        return self

    def transform(self, rows):
        return values[np.ix_(rows[:, 0], self.columns_)]


def build_expression_search(n_rows):
    balanced = {"class_weight": "balanced"}
    # glmnet's lambda-max is near 0.35 / alpha on standardised features; scikit-learn's C is 1 / (n lambda).
    elastic_net_grids = [
        {
            "model__l1_ratio": [ratio],
            "model__C": [ratio / (0.35 * n_rows * fraction) for fraction in (0.3, 0.1, 0.03, 0.01)],
        }
        for ratio in (0.7, 0.2)
    ]
    grids = [
        {"model": [LogisticRegression(max_iter=1000, **balanced)], "model__C": [0.01, 0.1, 1, 10]},
        *(
            {
                "model": [
                    LogisticRegression(solver="saga", tol=1e-3, max_iter=300, random_state=0, **balanced)
                ],
                **elastic_net_grid,
            }
            for elastic_net_grid in elastic_net_grids
        ),
        {"model": [SVC(**balanced)], "model__C": [0.25, 1, 4, 16]},
        {
            "model": [
                RandomForestClassifier(
                    300, max_features=fraction, min_samples_leaf=leaf, random_state=0, **balanced
                )
                for fraction, leaf in (("sqrt", 3), ("sqrt", 1), (0.3, 1))
            ]
        },
        {
            "model": [
                GradientBoostingClassifier(
                    subsample=0.5, max_features=0.3, min_samples_leaf=3, random_state=0
                )
            ],
            "model__n_estimators": [50, 100, 200],
            "model__max_depth": [1, 3],
        },
    ]
    steps = [("limma", LimmaSelector()), ("scale", StandardScaler()), ("model", "passthrough")]
    return Pipeline(steps), [grid | {"limma__top": [50, 200]} for grid in grids]


def build_table_search(n_rows):
    categorical = np.array(problem["categorical"])
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categorical),
        (SimpleImputer(), ~categorical),
    )
    grids = [
        {"model": [LogisticRegression(max_iter=1000)], "model__C": [0.01, 0.1, 1]},
        {
            "model": [RandomForestClassifier(max_features=0.3, random_state=0)],
            "model__min_samples_leaf": [n_rows // 200, n_rows // 1000],
        },
        {
            "model": [
                HistGradientBoostingClassifier(
                    learning_rate=rate, max_depth=depth, early_stopping=False, random_state=0
                )
                for depth, rate in ((1, 0.4), (4, 0.15))
            ],
            "model__max_iter": [25, 50, 100],
        },
    ]
    steps = [
        ("encode", encode),
        ("screen", SelectFpr()),
        ("scale", StandardScaler()),
        ("model", "passthrough"),
    ]
    return Pipeline(steps, memory="cache"), [grid | {"screen__alpha": [0.001, 1]} for grid in grids]


inputs = values if problem["table"] else np.arange(len(classes))[:, None]
predicted = np.empty_like(classes)
for split in problem["splits"]:
    train = split["train"]
    inner = [[np.searchsorted(train, rows) for rows in fold] for fold in split["inner"]]
    build_search = build_table_search if problem["table"] else build_expression_search
    pipeline, grids = build_search(len(train))
    search = GridSearchCV(pipeline, grids, scoring=problem["metric"], cv=inner, error_score="raise")
    search.fit(inputs[train], classes[train])
    if split["test"]:
        predicted[split["test"]] = search.predict(inputs[split["test"]])
score = accuracy_score if problem["metric"] == "accuracy" else balanced_accuracy_score
Path("score.txt").write_text(str(score(classes, predicted)))
