"""Fits formulas on training rows: a table's, a panel of genes, and a published list."""

import re

import numpy as np
import pandas as pd
from msgspec.structs import replace

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.moments import Moments, centre_rows, select_even_indices
from foldwise.data.dataset import Dataset
from foldwise.data.genes import find_reference_columns
from foldwise.data.targets import compute_balanced_weights
from foldwise.models.formula import Formula, encode_terms
from foldwise.models.samples import Samples, get_counts_mask
from foldwise.sources.names import PROBE_PATTERN
from foldwise.steps.class_structure import estimate_class_structure

UNNAMED_GENE_PATTERN = re.compile(r"///|^(LOC|FLJ|KIAA)\d|^(RP\d+-|A[CLP]\d{6})|\dorf\d")
PSEUDOCOUNT = 0.5
MAX_CANDIDATES = 200
MAX_REFERENCES = 30
REFERENCE_CANDIDATES_PER_COHORT = 300
MAX_REFERENCE_CANDIDATES = 2400
# The fractions of rows in which a gene must be above zero, and have MIN_READS. A gene with lower
# expression would reflect sequencing depth.
MIN_DETECTED_FRACTION = 0.95
MIN_COVERED_FRACTION = 0.8
MIN_READS = 5
ASSAY_NOISE = 0.25  # the variance, in log2 units, that measuring a gene another way adds
COVARIANCE_WEIGHT = 0.5  # the factor that shrinks the off-diagonal covariances
ABSENT_CLASS_INTERCEPT = -20.0


def get_log_expression(data: Dataset, rows: Ints, columns: Ints) -> Floats:
    """Log2 values as measured, with -inf for a zero."""
    return Samples.from_dataset(data, rows).get_log2_columns(columns)


def _choose_zero_value(logs: Floats) -> float:
    """Return half a read or, for small values such as proportions, a power of ten below their minimum."""
    measured = logs[np.isfinite(logs)]
    if not len(measured) or np.median(measured) > 3:
        return PSEUDOCOUNT
    return min(PSEUDOCOUNT, float(10 ** np.floor(measured.min() * np.log10(2))))


def _get_detected_mask(data: Dataset, rows: Ints, logs: Floats) -> Mask:
    """Mask of the genes detected in every cohort.

    Values tied at a sample's minimum count as zeros, as in log2(CPM + 1).
    """
    is_minimum = logs == np.fmin.reduce(logs, axis=1, initial=np.inf, keepdims=True)
    is_tied_minimum = is_minimum & (is_minimum.sum(axis=1, keepdims=True) > 1)
    has_min_reads = logs >= np.where(get_counts_mask(data)[rows], np.log2(MIN_READS), -np.inf)[:, None]
    codes = np.unique(data.cohort_codes[rows], return_inverse=True)[1]
    detected_fractions, covered_fractions = (
        Moments.from_groups(mask.astype(float), codes, int(codes.max()) + 1).means.min(axis=0)
        for mask in (~is_tied_minimum & np.isfinite(logs), has_min_reads)
    )
    return (detected_fractions >= MIN_DETECTED_FRACTION) & (covered_fractions >= MIN_COVERED_FRACTION)


def select_reference_genes(data: Dataset, rows: Ints, excluded: Ints) -> Ints:
    """Select highly expressed genes outside `excluded` that vary least between and within classes.

    Each sample is centred on its mean first. `reference_features` overrules the selection, and
    `normalise: false` needs no references.
    """
    if data.cleaning.reference_features or data.cleaning.normalise is False:
        return find_reference_columns(data)
    # With more cohorts, fewer genes are in all of them.
    candidate_count = min(
        REFERENCE_CANDIDATES_PER_COHORT * max(len(data.cohort_measurement_types), 1), MAX_REFERENCE_CANDIDATES
    )
    candidates = np.setdiff1d(select_even_indices(len(data.cohort.features), candidate_count), excluded)
    logs = get_log_expression(data, rows, candidates)
    is_named = _get_named_gene_mask(data, candidates)
    is_usable = _get_detected_mask(data, rows, logs) & is_named
    if is_usable.sum() < 4 and not data.is_cross_platform:  # every gene may have scattered missing values
        imputed = np.where(np.isnan(logs), Moments.from_values(logs).means, logs)
        is_usable = _get_detected_mask(data, rows, imputed) & is_named & (np.isnan(logs).mean(axis=0) < 0.5)
    if is_usable.sum() < 4:
        return candidates[is_usable]
    candidates = candidates[is_usable]
    logs = logs[:, is_usable]
    observed_mask = np.isfinite(logs)
    structure = estimate_class_structure(
        data, rows, np.where(observed_mask, centre_rows(logs, observed_mask), np.nan)
    )
    variation = np.nansum(np.vstack([structure.within_class, 3 * structure.effects]) ** 2, axis=0)
    order = np.lexsort((variation, structure.reference < np.median(structure.reference)))
    return candidates[order[: min(MAX_REFERENCES, len(candidates) // 2)]]


def _get_named_gene_mask(data: Dataset, columns: Ints) -> Mask:
    """Mask of the genes with a single standard symbol. All true unless over a quarter have one."""
    names = [
        data.cohort.symbols.get(data.cohort.features[column], data.cohort.features[column])
        for column in columns
    ]
    has_symbol = np.array(
        [not (PROBE_PATTERN.fullmatch(name) or UNNAMED_GENE_PATTERN.search(name)) for name in names],
        dtype=bool,
    )
    return has_symbol if has_symbol.sum() > len(has_symbol) / 4 else np.ones_like(has_symbol)


def fit_gene_panel(data: Dataset, rows: Ints, candidates: Ints, size: int, excluded: Ints) -> Formula | None:
    """Fit Fisher's discriminant on `size` genes from forward selection, none of them in `excluded`.

    The weights sum to zero, except under `normalise: false`.
    """
    sum_to_zero = data.cleaning.normalise is not False
    candidates = candidates[~np.isin(candidates, excluded)]
    if len(candidates) > MAX_CANDIDATES:  # they are unranked, or the study keeps many features
        candidate_logs = np.nan_to_num(get_log_expression(data, rows, candidates), neginf=np.nan)
        candidates = candidates[_rank_by_separation(candidate_logs, data.targets[rows, 0])]
    is_detected = _get_detected_mask(data, rows, get_log_expression(data, rows, candidates))
    is_usable = is_detected & _get_named_gene_mask(data, candidates)
    candidates = candidates[is_usable] if is_usable.sum() >= min(size, len(candidates)) else candidates
    columns = np.concatenate(
        [candidates, select_reference_genes(data, rows, np.union1d(candidates, excluded))]
    )
    genes = [data.cohort.symbols.get(data.cohort.features[column], column) for column in columns]
    columns = columns[~pd.Index(genes).duplicated()]
    if min(len(columns), size) < 2:
        return None
    logs = get_log_expression(data, rows, columns)
    zero_value = _choose_zero_value(logs)
    logs = encode_terms(logs, columns, zero_value)
    if sum_to_zero:
        observed_mask = ~np.isnan(logs)
        logs = np.where(observed_mask, centre_rows(logs, observed_mask), np.nan)
    structure = estimate_class_structure(data, rows, logs)
    noise = np.nan_to_num(np.vstack([structure.within_class, structure.between_cohort]))
    effects = np.nan_to_num(structure.effects)
    variance = (noise**2).sum(axis=0)
    ridge = ASSAY_NOISE if data.scale != "as_is" else np.median(variance) + 1e-12
    covariance = COVARIANCE_WEIGHT * noise.T @ noise + np.diag((1 - COVARIANCE_WEIGHT) * variance + ridge)
    selected = _select_forward(covariance, effects, size, sum_to_zero)
    solutions = np.linalg.solve(
        covariance[np.ix_(selected, selected)], np.vstack([np.ones(len(selected)), effects[:, selected]]).T
    ).T
    weights = solutions[1:]
    if sum_to_zero:
        weights = weights - np.outer(weights.sum(axis=1) / solutions[0].sum(), solutions[0])
    means = np.nan_to_num(structure.reference[selected])
    intercepts = -(weights * (means + effects[:, selected] / 2)).sum(axis=1)
    return Formula(
        columns[selected],
        np.full(len(selected), -1),
        weights,
        intercepts,
        0 * intercepts,
        means,
        zero_value,
        uses_absolute_level=not sum_to_zero,
    )


def _rank_by_separation(values: Floats, classes: Ints) -> Ints:
    moments = Moments.from_groups(values, classes, classes.max() + 1)
    separation = np.nan_to_num(divide_or_default(moments.pool_groups().variance, moments.variance))
    return np.argsort(-separation.round(9), kind="stable")[:MAX_CANDIDATES]


def _select_forward(covariance: Floats, effects: Floats, term_count: int, sum_to_zero: bool) -> Ints:
    """Greedily add the term that most increases the Mahalanobis distance between the classes.

    Each step is one Cholesky elimination. With `sum_to_zero`, the distance is that of zero-sum weights.
    """
    residual_covariance = covariance
    residuals = np.vstack([np.ones(len(covariance)), effects])
    selected: list[int] = []
    products = np.zeros((len(residuals), len(residuals)))
    for _ in range(min(term_count, len(covariance))):
        variances = np.maximum(residual_covariance.diagonal(), 1e-12)
        distances = (products.diagonal()[1:, None] + residuals[1:] ** 2 / variances).sum(axis=0)
        if sum_to_zero and selected:
            along_ones = products[0, 1:, None] + residuals[0] * residuals[1:] / variances
            distances -= (along_ones**2).sum(axis=0) / (products[0, 0] + residuals[0] ** 2 / variances)
        distances[selected] = -np.inf
        best = int(distances.round(9).argmax())
        selected.append(best)
        products += np.outer(residuals[:, best], residuals[:, best]) / variances[best]
        residuals = residuals - np.outer(residuals[:, best], residual_covariance[best]) / variances[best]
        residual_covariance = (
            residual_covariance
            - np.outer(residual_covariance[best], residual_covariance[best]) / variances[best]
        )
    return np.array(selected)


def fit_table_formula(
    values: Floats, level_counts: Ints, classes: Ints, class_count: int, max_terms: int | None = None
) -> Formula:
    """Fit a logistic model of numeric and categorical columns.

    Args:
        values: Shape (rows, columns), with categories as codes.
        level_counts: The number of categories of each column, or 0 for a numeric one.
        classes: Class codes, shape (rows,).
        class_count: The number of classes in the study.
        max_terms: If set, forward selection keeps at most this many terms.
    """
    layout: list[tuple[int, int]] = []
    for column, level_count in enumerate(level_counts):
        if level_count == 0:
            layout.append((column, -1))
        else:
            first_code = 1 if level_count == 2 else 0  # two categories need only one indicator
            layout.extend((column, code) for code in range(first_code, level_count))
    columns, codes = np.array(layout).T
    terms = encode_terms(values[:, columns], codes, None)
    means = np.nan_to_num(Moments.from_values(terms).means[0])
    terms = np.nan_to_num(terms - means)
    if max_terms and len(columns) > max_terms:
        standardised = divide_or_default(terms, terms.std(axis=0), 0)
        class_means = np.nan_to_num(Moments.from_groups(standardised, classes, class_count).means)
        residuals = standardised - class_means[classes]
        covariance = residuals.T @ residuals / len(residuals) + 0.1 * np.eye(len(columns))
        selected = _select_forward(covariance, class_means, max_terms, sum_to_zero=False)
        columns = columns[selected]
        codes = codes[selected]
        terms = terms[:, selected]
        means = means[selected]
    weights, intercepts = _fit_logistic(terms, classes, class_count)
    return Formula(columns, codes, weights, intercepts - weights @ means, np.zeros(class_count), means, None)


def fit_gene_list(
    data: Dataset,
    rows: Ints,
    genes: list[Ints],
    signs: Ints,
    references: Ints,
    positive: int | None,
    excluded: Ints,
) -> Formula:
    """Fit a logistic model of a given list of genes, each represented by its most expressed probe.

    Args:
        data: The data set.
        rows: The training rows.
        genes: The probes of each gene.
        signs: 1 for up, -1 for down, or 0. With any sign, the only term is the mean of the up genes minus
            that of the down genes. Otherwise each gene is a term.
        references: Reference genes, subtracted unless the list has both up and down genes.
        positive: If set, a higher score always favours this class, whatever the training rows show.
        excluded: Probes to omit. If no gene remains, all weights are zero.
    """
    usable_probes = [probes[~np.isin(probes, excluded)] for probes in genes]
    is_usable = np.array([len(probes) > 0 for probes in usable_probes])
    if is_usable.any():
        genes = [probes for probes in usable_probes if len(probes)]
        signs = signs[is_usable]
    probe_means = [
        np.nan_to_num(Moments.from_values(get_log_expression(data, rows, probes)).means[0], nan=-np.inf)
        for probes in genes
    ]
    best_probes = np.array(
        [probes[expression.argmax()] for probes, expression in zip(genes, probe_means, strict=True)]
    )
    references = np.setdiff1d(references, best_probes)
    if {-1, 1} <= set(signs):
        references = references[:0]
    columns = np.concatenate([best_probes, references])
    signed_weights = np.array(
        [divide_or_default(signs == sign, np.sum(signs == sign), 0) * sign for sign in (1, -1)]
    )
    loadings = signed_weights.sum(axis=0, keepdims=True) if signs.any() else np.eye(len(genes))
    if len(references):
        loadings = np.hstack(
            [
                loadings,
                np.repeat(-loadings.sum(axis=1, keepdims=True) / len(references), len(references), axis=1),
            ]
        )
    uses_absolute_level = data.cleaning.normalise is False
    contrasts = loadings if uses_absolute_level else loadings - loadings.mean(axis=1, keepdims=True)
    contrasts = contrasts * is_usable.any()
    logs = get_log_expression(data, rows, columns)
    zero_value = _choose_zero_value(logs)
    class_count = data.class_counts[0]
    means = np.nan_to_num(Moments.from_values(encode_terms(logs, columns, zero_value)).means[0])
    unfitted = Formula(
        np.arange(len(columns)),
        np.full(len(columns), -1),
        contrasts,
        np.zeros(class_count),
        np.zeros(class_count),
        means,
        zero_value,
        uses_absolute_level=uses_absolute_level,
    )
    weights, intercepts = _fit_logistic(
        unfitted.compute_deviations(logs) @ contrasts.T, data.targets[rows, 0], class_count
    )
    if positive is not None and weights[positive, 0] < weights[1 - positive, 0]:
        weights = -weights
        intercepts = -intercepts
    return replace(
        unfitted,
        columns=columns,
        weights=weights @ contrasts,
        intercepts=intercepts - weights @ contrasts @ means,
    )


def _fit_logistic(terms: Floats, classes: Ints, class_count: int) -> tuple[Floats, Floats]:
    """Return weights and intercepts for balanced classes, with a weak ridge on standardised terms."""
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((class_count, terms.shape[1]))
    intercepts = np.full(class_count, ABSENT_CLASS_INTERCEPT)
    present_classes = np.unique(classes)
    stds = terms.std(axis=0)
    intercepts[present_classes] = 0
    if len(present_classes) > 1 and terms.any():
        model = LogisticRegression(
            solver="newton-cholesky" if len(present_classes) * terms.shape[1] < 200 else "lbfgs"
        )
        model.fit(divide_or_default(terms, stds, 0), classes, compute_balanced_weights(classes))
        fitted_classes = present_classes[-len(model.coef_) :]
        weights[fitted_classes] = divide_or_default(model.coef_, stds, 0)
        intercepts[fitted_classes] = model.intercept_
    return weights, intercepts
