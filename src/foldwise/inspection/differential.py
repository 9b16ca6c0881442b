"""limma's differential expression on all samples. It is descriptive: no leak-free model uses it."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from foldwise.core import r
from foldwise.core.arrays import MISSING_CLASS
from foldwise.core.errors import FoldwiseError
from foldwise.core.log import log
from foldwise.core.r_values import get_r_field, to_r
from foldwise.data.dataset import Dataset
from foldwise.data.labels import score_control_name
from foldwise.steps.least_squares import average_replicates, build_design_matrix
from foldwise.steps.meta_analysis import estimate_cohort_effects, pool_effects
from foldwise.steps.normalization import normalize_cohort

COLUMNS = ["contrast", "feature", "symbol", "log_fc", "t", "p_value", "adj_p_value", "average"]
MAX_PAIRWISE_CLASSES = 4


def compute_differential_expression(
    data: Dataset, contrasts: Sequence[Sequence[str]] = (), positive: str | None = None
) -> pd.DataFrame:
    """Test each contrast of the first label, most significant feature first. A clinical table has none."""
    case = data.get_positive_codes(positive)[0]  # first, so that a wrong `positive` stops any study early
    if data.cohort.kind == "table":
        return pd.DataFrame(columns=COLUMNS)
    if data.is_cross_platform:
        return _run_meta_analysis(data, _build_contrast_weights(data, contrasts, case))
    limma = r.load_package("limma")
    cohort = normalize_cohort(data)
    rows = data.targets[:, 0] != MISSING_CLASS
    values = cohort.values[rows]
    classes = data.targets[rows, 0]
    groups = data.groups[rows]
    nuisance = data.nuisance[rows]
    if len(np.unique(groups)) < len(groups):
        values, classes, groups, nuisance = average_replicates(values, classes, groups, nuisance)
        log.info("Rows of one patient and class were averaged: limma sees %d rows.", len(values))
    design = build_design_matrix(classes, nuisance)
    if len(design) <= design.shape[1]:
        raise FoldwiseError(
            f"limma needs more rows ({len(design)}) than classes and covariate terms ({design.shape[1]}).\n"
            "Check `label` and `group`, or use fewer `covariates`."
        )
    matrix = to_r(values.T)
    block_arguments = {}
    if len(np.unique(groups)) < len(groups) - 1:  # limma estimates no correlation from a single pair
        log.info(
            "Some patients have rows in several classes: estimating their correlation, which takes a while."
        )
        block = to_r(groups.astype(float))
        correlation_fit = limma.duplicateCorrelation(matrix, to_r(design), block=block)
        if np.isfinite(correlation := float(get_r_field(correlation_fit, "consensus.correlation")[0])):
            block_arguments = {"block": block, "correlation": correlation}
    fit = limma.lmFit(matrix, to_r(design), **block_arguments)

    weights = _build_contrast_weights(data, contrasts, case)
    contrast_matrix = np.zeros((design.shape[1], len(weights)))
    contrast_matrix[: len(data.classes[0])] = np.column_stack(list(weights.values()))
    moderated_fit = limma.eBayes(
        limma["contrasts.fit"](fit, to_r(contrast_matrix)), trend=data.cohort.kind == "counts"
    )
    effects, t_values, p_values = (
        get_r_field(moderated_fit, name).reshape(len(weights), -1)
        for name in ("coefficients", "t", "p.value")
    )

    symbols = [cohort.symbols.get(feature, "") for feature in cohort.features]
    tables = []
    for index, name in enumerate(weights):
        adjusted = adjust_p_values(p_values[index])
        columns = [
            name,
            cohort.features,
            symbols,
            effects[index],
            t_values[index],
            p_values[index],
            adjusted,
            get_r_field(moderated_fit, "Amean"),
        ]
        tables.append(
            pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))).sort_values("p_value", kind="stable")
        )
        log.info("%s: %d features have an adjusted p below 0.05.", name, (adjusted < 0.05).sum())
    return pd.concat(tables, ignore_index=True)


def _run_meta_analysis(data: Dataset, contrasts: dict[str, np.ndarray]) -> pd.DataFrame:
    """`t` is the pooled effect's z, and `log_fc` the cohorts' mean under the same weights."""
    cohort = data.cohort
    codes = data.cohort_codes
    effects = [estimate_cohort_effects(data, np.flatnonzero(codes == code)) for code in np.unique(codes)]
    average = pd.DataFrame([effect.mean_expression for effect in effects]).mean().to_numpy()
    symbols = [cohort.symbols.get(feature, "") for feature in cohort.features]
    tables = []
    for name, weights in contrasts.items():
        pooled = pool_effects(effects, weights)
        p_values = pooled.p_values
        columns = [
            name,
            cohort.features,
            symbols,
            pooled.log_fc,
            pooled.z,
            p_values,
            adjust_p_values(p_values),
            average,
        ]
        table = pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
        table = table.assign(
            effect=pooled.effect, cohorts=pooled.cohort_counts, heterogeneity=pooled.heterogeneity
        )
        tables.append(table[pooled.cohort_counts > 0].sort_values("p_value", kind="stable"))
    return pd.concat(tables, ignore_index=True)


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply the Benjamini-Hochberg adjustment, ignoring NaN.

    `scipy.stats.false_discovery_control` rejects NaN, and `scipy.stats` is slow to import.
    """
    return np.array(r.load_package("stats")["p.adjust"](to_r(p_values), method="BH").memoryview())


def _build_contrast_weights(
    data: Dataset, contrasts: Sequence[Sequence[str]], positive: int | None
) -> dict[str, np.ndarray]:
    """Return each contrast's class weights, shape (n_classes,), by contrast name."""
    names = data.classes[0]
    basis = np.eye(len(names))
    if contrasts:
        pairs = [
            (data.get_class_code(case, "contrasts"), data.get_class_code(reference, "contrasts"))
            for case, reference in contrasts
        ]
    elif positive is not None:
        pairs = [(positive, 1 - positive)]
    elif len(names) <= MAX_PAIRWISE_CLASSES:
        pairs = []
        for first, second in combinations(range(len(names)), 2):
            first_score = score_control_name(names[first], names)
            is_first_control = first_score > max(score_control_name(names[second], names), 0)
            pairs.append((second, first) if is_first_control else (first, second))
    else:
        return {
            f"{name} vs rest": row - (1 - row) / (len(names) - 1)
            for name, row in zip(names, basis, strict=True)
        }
    return {
        f"{names[case]} vs {names[reference]}": basis[case] - basis[reference] for case, reference in pairs
    }
