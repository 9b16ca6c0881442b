"""CPU seconds for one call of each default model's default grid, at several sizes. Needs FOLDWISE_TEST_DATA.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/default_models.py
"""

import resource

import numpy as np
from model_timing import load_genomes, time_grid, warm_up
from sklearn.feature_selection import f_classif

DEFAULT_MODELS = ["logistic", "elastic_net", "random_forest", "gbm", "xgboost"]


def simulate_expression(n_rows, n_features):
    """Simulate three overlapping classes of unequal size, with five latent factors behind the features."""
    rng = np.random.default_rng(1)
    classes = rng.choice(3, n_rows, p=[0.45, 0.4, 0.15])
    values = rng.normal(size=(n_rows, 5)) @ rng.normal(0, 0.4, (5, n_features))
    values += rng.normal(size=values.shape) + rng.normal(0, 2 / n_features**0.5, (3, n_features))[classes]
    return (values - values.mean(axis=0)) / values.std(axis=0), classes


def iter_cases():
    for n_rows, n_features, call_count in (106, 50, 10), (106, 200, 10), (1060, 200, 1):
        yield "simulated expression", *simulate_expression(n_rows, n_features), call_count
    values, classes = load_genomes(one_hot=True)
    yield (
        "genomes",
        np.ascontiguousarray(values[:, np.argsort(-f_classif(values, classes)[0])[:12]]),
        classes,
        1,
    )
    yield "genomes", values, classes, 1
    yield "genomes, 10 copies", np.tile(values, (10, 1)), np.tile(classes, 10), 1


def main():
    warm_up(DEFAULT_MODELS)
    print(f"{'':36}", *(f"{name:>13}" for name in [*DEFAULT_MODELS, "all", "peak MB"]))
    for title, values, classes, call_count in iter_cases():
        train_indices, test_indices = np.split(np.arange(len(values)), [len(values) * 4 // 5])
        seconds = [
            time_grid(name, "default", values, classes, [(train_indices, test_indices)] * call_count)[0]
            / call_count
            for name in DEFAULT_MODELS
        ]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        shape_text = f"{len(train_indices):,} x {values.shape[1]}"
        print(
            f"{title:21}{shape_text:>15}",
            *(f"{duration:13.3f}" for duration in [*seconds, sum(seconds)]),
            f"{peak:13}",
        )


if __name__ == "__main__":
    main()
