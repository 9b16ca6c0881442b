"""The EHO-WOA hybrid against its parents, random search and mealpy, at equal evaluations.

Needs `pip install mealpy`. Prints the median best value over the seeds; every minimum is 0.
"""

import numpy as np
import pandas as pd
from mealpy import EHO, WOA, FloatVar

from foldwise.steps.swarm import minimise

DIMENSIONS = 10
POPULATION = 30
BUDGET = 3000
SEED_COUNT = 9


def compute_sphere(x):
    return (x**2).sum(axis=-1)


def compute_rastrigin(x):
    return (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(axis=-1)


def compute_ackley(x):
    root_mean_square = np.sqrt((x**2).mean(axis=-1))
    mean_cosine = np.cos(2 * np.pi * x).mean(axis=-1)
    return 20 - 20 * np.exp(-0.2 * root_mean_square) + np.e - np.exp(mean_cosine)


def compute_rosenbrock(x):
    return (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(axis=-1)


def minimise_with_mealpy(optimiser, objective, bound, seed):
    """mealpy checks its budget only between rounds, so count the evaluations here."""
    values = []

    def record_objective(position):
        values.append(objective(position))
        return values[-1]

    problem = {
        "obj_func": record_objective,
        "bounds": FloatVar(-bound, bound),
        "minmax": "min",
        "log_to": None,
    }
    optimiser(epoch=BUDGET // POPULATION, pop_size=POPULATION).solve(problem, seed=seed)
    return min(values[:BUDGET])


def run_trial(function, half_width, shifted, seed):
    bound = np.full(DIMENSIONS, half_width)
    shift = np.random.default_rng([seed, 1]).uniform(-0.8, 0.8, DIMENSIONS) * bound if shifted else 0

    def evaluate_objective(positions):
        return function(positions - shift)

    best_values = {
        method: minimise(
            evaluate_objective, -bound, bound, budget=BUDGET, population=POPULATION, method=method, seed=seed
        ).value
        for method in ["hybrid", "eho", "woa", "random"]
    }
    for name, optimiser in [("mealpy EHO", EHO.OriginalEHO), ("mealpy WOA", WOA.OriginalWOA)]:
        best_values[name] = minimise_with_mealpy(optimiser, evaluate_objective, bound, seed)
    return best_values


if __name__ == "__main__":
    problems = {
        "sphere": (compute_sphere, 100.0),
        "rastrigin": (compute_rastrigin, 5.12),
        "ackley": (compute_ackley, 32.0),
        "rosenbrock": (compute_rosenbrock, 30.0),
    }
    medians = {}
    for shifted in (False, True):
        for name, (function, half_width) in problems.items():
            trials = [run_trial(function, half_width, shifted, seed) for seed in range(SEED_COUNT)]
            medians[f"shifted {name}" if shifted else name] = pd.DataFrame(trials).median()
    print(pd.DataFrame(medians).T.to_string(float_format="{:.3g}".format))
