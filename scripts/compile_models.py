"""Fits each model with compiled loops once, to populate numba's cache before the first study."""

import numpy as np

from foldwise.models.registry import create

COMPILED_MODELS = ("logistic", "elastic_net", "decision_tree", "random_forest", "extra_trees", "gbm")

values = np.random.default_rng(0).normal(size=(60, 5))
for name in COMPILED_MODELS:
    for n_classes in (2, 3):
        model = create(name, random_state=0)
        classes = np.arange(len(values)) % n_classes
        model.fit(values, classes).predict_proba(values)
