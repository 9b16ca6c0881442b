"""Simulate cohorts for demonstrations, tests and benchmarks."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names, suggest_name
from foldwise.core.seeds import derive_seed
from foldwise.sources.simulated_genomes import simulate_genomes_table

DEFAULT_ROWS = {"genomes": 3_000, "expression": 135, "noise": 135}
DEFAULT_FEATURES = 54_675
MIN_ROWS = 6
MAX_TABLE_ROWS = 2_000_000
MAX_VALUES = 500_000_000
CLASS_PROPORTIONS = {"non-smoker": 53, "smoker": 59, "COPD": 23}
N_LATENT_FACTORS = 20
INFORMATIVE_PER_CLASS = 40


def simulate(name: str, seed: int = 0, rows: int | None = None, features: int | None = None) -> Cohort:
    """Simulate a cohort.

    Args:
        name: `genomes` (a clinical table), `expression` (with a planted signal) or `noise` (without one).
        seed: Every seed draws new patients from the same population, so one seed's cohort can validate a
            model trained on another's.
        rows: The number of samples, by default `DEFAULT_ROWS[name]`.
        features: The number of genes, by default `DEFAULT_FEATURES`. It must be None for `genomes`.

    Returns:
        A cohort whose `values` have shape (rows, features), or (rows, 0) for `genomes`.
    """
    if name not in DEFAULT_ROWS:
        raise FoldwiseError(
            f"There is no simulated data called {name!r}. {suggest_name(name, DEFAULT_ROWS)}\n"
            f"The choices are {format_names(DEFAULT_ROWS)}."
        )
    rows = DEFAULT_ROWS[name] if rows is None else rows
    if not MIN_ROWS <= rows <= MAX_TABLE_ROWS:
        raise FoldwiseError(f"Simulated data has {MIN_ROWS} to {MAX_TABLE_ROWS:,} rows, not {rows:,}.")
    rng = np.random.default_rng(derive_seed("simulated", name, seed))
    if name != "genomes":
        cohort = _simulate_expression(
            rng, rows, DEFAULT_FEATURES if features is None else features, name != "noise"
        )
    elif features is None:
        cohort = Cohort("table", np.empty((rows, 0)), [], simulate_genomes_table(rng, rows))
    else:
        raise FoldwiseError("The simulated genomes table has fixed columns, so `features` cannot be set.")
    return replace(
        cohort,
        notes=("These data are simulated: no row is a real patient.", *cohort.notes),
        origin={"source": f"simulated {name}", "simulated": True, "checksums": {}},
    )


def _simulate_expression(
    rng: np.random.Generator, row_count: int, feature_count: int, has_signal: bool
) -> Cohort:
    """Simulate each gene as its mean, plus one shared latent factor, a class effect and Gaussian noise."""
    if not 0 < row_count * feature_count <= MAX_VALUES:
        raise FoldwiseError(
            f"A simulated matrix has 1 to {MAX_VALUES:,} values, "
            f"not {row_count:,} rows x {feature_count:,} features."
        )
    gene_rng = np.random.default_rng(derive_seed("simulated genes"))
    means = 3 + gene_rng.gamma(3, 1.2, feature_count).clip(max=11)
    stds = gene_rng.lognormal(np.log(0.35), 0.35, feature_count)
    factor_indices = gene_rng.integers(N_LATENT_FACTORS, size=feature_count)
    loadings = gene_rng.uniform(-0.8, 0.8, feature_count)

    cumulative_priors = np.cumsum(list(CLASS_PROPORTIONS.values())) / sum(CLASS_PROPORTIONS.values())
    classes = rng.permutation(np.searchsorted(cumulative_priors, (np.arange(row_count) + 0.5) / row_count))
    effects = np.zeros((len(CLASS_PROPORTIONS), feature_count))
    if has_signal:
        informative_count = min(INFORMATIVE_PER_CLASS, max(1, feature_count // 10))
        informative_indices = np.resize(
            gene_rng.permutation(feature_count), (len(CLASS_PROPORTIONS), informative_count)
        )
        effect_sizes = gene_rng.uniform(0.5, 1.1, informative_indices.shape) * gene_rng.choice(
            [-1, 1], informative_indices.shape
        )
        np.put_along_axis(effects, informative_indices, effect_sizes, axis=1)

    values = rng.standard_normal((row_count, feature_count))
    values *= np.sqrt(1 - loadings**2)
    # The effect size varies by patient, so that the classes do not separate perfectly.
    severities = rng.normal(1, 0.4, row_count)
    for row, class_index, severity in zip(values, classes, severities, strict=True):
        row += (
            loadings * rng.standard_normal(N_LATENT_FACTORS)[factor_indices] + severity * effects[class_index]
        )
    values *= stds
    values += means

    names = [f"sim_{number:05d}" for number in range(1, feature_count + 1)]
    ids = pd.Index([f"S{number:04d}" for number in range(1, row_count + 1)], name="sample")
    samples = pd.DataFrame({"label": np.array(list(CLASS_PROPORTIONS))[classes]}, index=ids, dtype="str")
    # The symbol tells a reader of the signature whether a gene really carries signal.
    prefixes = np.where(effects.any(axis=0), "PLANTED", "NULL")
    symbols = {
        name: prefix + name.removeprefix("sim_")
        for name, prefix in zip(names, prefixes.tolist(), strict=True)
    }
    return Cohort("expression", values, names, samples, symbols)
