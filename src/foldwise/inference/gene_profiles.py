"""Detects samples whose most expressed genes are not the training tissue's, one sample at a time."""

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.core.moments import compute_fractional_ranks, select_even_indices
from foldwise.core.privacy import MIN_PATIENTS
from foldwise.core.storage import Serializable, require, require_indices, require_shape
from foldwise.data.dataset import Dataset
from foldwise.outcomes.base import StringArray

MIN_GENES = 200  # observed in both a sample and a profile
TOP_FRACTION = 0.05  # of the genes count as most expressed
LOW_RANK = 0.6  # a top gene below this rank on the other side is discordant, so noise has this discordance
MIN_LIMIT = 0.18  # the discordance that the same tissue reaches on another platform, if the profile is exact
MAX_LIMIT = 0.4  # beyond this a sample is refused: it is nearer to noise than to the profile
LIMIT_FACTOR = 2  # times the training samples' own discordance
MAX_LOG_RATIO_QUARTILE = 2
MAX_LOG_RATIO_IQR = 2.5  # absolute values that were centred on their own median spread more widely
MAX_PATIENTS_PER_CLASS = 30

CONSTANT_REASON = "has the same value for every gene: check the export, or measure the sample again"
MISMATCH_REASON = (
    "does not express the genes that the training samples do: "
    "check that it is the same tissue, and that each value is beside its own gene's name"
)
WEAK_MATCH_REASON = (
    "expresses only some of the genes that the training samples do: check its tissue and its quality"
)
LOG_RATIO_REASON = (
    "has values around zero, which do not show its tissue: "
    "check that they are log ratios or centred values of the training tissue"
)


class GeneProfile(Serializable):
    """The typical order of the genes in one training cohort's samples.

    Attributes:
        columns: The features that at least `MIN_PATIENTS` patients have a value for, shape (genes,).
        mean_ranks: Their mean rank within a sample, from 0 to 1, shape (genes,).
        limit: The highest discordance without a warning, before the allowance for sampling error.
    """

    columns: Ints
    mean_ranks: Floats
    limit: float

    def compute_mismatch(self, sample: Floats) -> Floats:
        """Return the discordance of `sample`, shape (features,), as multiples of `limit` and `MAX_LIMIT`.

        Each is widened by one binomial standard error. The result is NaN with under `MIN_GENES` genes.
        """
        ranks = rank_shared_genes(sample[self.columns], self.mean_ranks)
        if ranks is None:
            return np.full(2, np.nan)
        limits = np.array([self.limit, MAX_LIMIT])
        top_count = 2 * TOP_FRACTION * ranks.shape[1]
        return compute_discordance(ranks) / (limits + np.sqrt(limits * (1 - limits) / top_count))

    def validate(self, feature_count: int) -> None:
        require_shape((require_indices(self.columns, feature_count),), self.mean_ranks)
        require(0 < self.limit < 1, f"limit must be in (0, 1), got {self.limit}")


def check_gene_profiles(profiles: list[GeneProfile], values: Floats) -> tuple[StringArray, StringArray]:
    """Check each row of matched `values` against the profile that it fits best.

    Returns:
        The errors and the warnings. Both have shape (n_samples,), with "" where the sample passes or has
        too few genes to tell.
    """
    errors, warnings = np.full((2, len(values)), "", dtype=object)
    for row, sample in enumerate(values):
        observed = sample[~np.isnan(sample)]
        if len(observed) < MIN_GENES:
            continue
        if observed.min() == observed.max():
            errors[row] = CONSTANT_REASON
            continue
        mismatches = [profile.compute_mismatch(sample) for profile in profiles]
        is_doubtful, is_refused = np.fmin.reduce([np.full(2, np.nan), *mismatches]) > 1
        if is_doubtful and is_centred(observed):
            warnings[row] = LOG_RATIO_REASON
        elif is_refused:
            errors[row] = MISMATCH_REASON
        elif is_doubtful:
            warnings[row] = WEAK_MATCH_REASON
    return errors, warnings


def rank_shared_genes(sample: Floats, mean_ranks: Floats) -> Floats | None:
    """Rank both among the genes that both have, with shape (2, genes). None if under `MIN_GENES`."""
    is_shared = ~(np.isnan(sample) | np.isnan(mean_ranks))
    if is_shared.sum() < MIN_GENES:
        return None
    return np.array([compute_fractional_ranks(values[is_shared]) for values in (sample, mean_ranks)])


def compute_discordance(ranks: Floats) -> float:
    """Return the fraction of either row's top genes that are low in the other row of `ranks`."""
    opposite_ranks = ranks[::-1][ranks > 1 - TOP_FRACTION]
    return float((opposite_ranks < LOW_RANK).mean()) if len(opposite_ranks) else 1.0


def is_centred(sample: Floats) -> bool:
    """Whether `sample` has values of both signs and quartiles near zero, as log ratios and z-scores do."""
    minimum, lower, upper, maximum = np.nanquantile(sample, [0, 0.25, 0.75, 1], method="nearest")
    is_near_zero = max(abs(lower), abs(upper)) < MAX_LOG_RATIO_QUARTILE
    return bool(minimum < 0 < maximum and is_near_zero and upper - lower < MAX_LOG_RATIO_IQR)


def fit_gene_profiles(data: Dataset, rows: Ints) -> list[GeneProfile]:
    """Fit a profile for each cohort of absolute values among the training `rows`.

    The list is empty if such a cohort has no consistent profile, since its own samples would be refused.
    """
    cohort = data.cohort
    if cohort.kind == "table" or len(cohort.features) < MIN_GENES:
        return []
    gene_codes = pd.factorize(np.array([cohort.symbols.get(name) or name for name in cohort.features]))[0]
    profiles = []
    for cohort_code in np.unique(data.cohort_codes[rows]):
        patient_rows = _select_patient_rows(data, rows[data.cohort_codes[rows] == cohort_code])
        values = cohort.values[patient_rows]
        has_enough_genes = (~np.isnan(values)).sum(axis=1) >= MIN_GENES
        values = values[has_enough_genes]
        if len(values) < MIN_PATIENTS or all(map(is_centred, values)):
            continue
        profile = _fit_gene_profile(values, data.targets[patient_rows[has_enough_genes], -1], gene_codes)
        if profile is None:
            return []
        profiles.append(profile)
    return profiles


def _select_patient_rows(data: Dataset, rows: Ints) -> Ints:
    """Return one of `rows` per patient, for at most `MAX_PATIENTS_PER_CLASS` patients of each class."""
    # A patient with samples of several classes gets one at random, so that paired designs keep every class.
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.unique(data.groups[rows], return_index=True)[1]]
    classes = data.targets[rows, -1]
    class_rows = [rows[classes == code] for code in np.unique(classes)]
    return np.concatenate(
        [part[select_even_indices(len(part), MAX_PATIENTS_PER_CLASS)] for part in class_rows]
    )


def _fit_gene_profile(values: Floats, classes: Ints, gene_codes: Ints) -> GeneProfile | None:
    """Fit on one row of `values` per patient. The limit comes from leaving each patient out in turn."""
    is_observed = ~np.isnan(values)
    ranks = np.zeros(values.shape)
    for sample, sample_ranks, mask in zip(values, ranks, is_observed, strict=True):
        sample_ranks[mask] = compute_fractional_ranks(sample[mask])
    sums, counts = ranks.sum(axis=0), is_observed.sum(axis=0)
    mean_ranks = divide_or_default(sums, counts, 0)

    # Only a gene's highest probe is kept: another platform gives all of its probes the same value.
    columns = np.flatnonzero(counts >= MIN_PATIENTS)
    columns = columns[np.argsort(-mean_ranks[columns], kind="stable")]
    columns = np.sort(columns[np.unique(gene_codes[columns], return_index=True)[1]])

    scores = []
    for sample, own_ranks, mask, code in zip(values, ranks, is_observed, classes, strict=True):
        other_ranks = divide_or_default(sums - own_ranks, counts - mask)
        pair = rank_shared_genes(sample[columns], other_ranks[columns])
        if pair is not None and pair.std(axis=1).all():
            scores.append((compute_discordance(pair), np.corrcoef(*pair)[0, 1], code))
    if len(scores) < MIN_PATIENTS:
        return None
    discordances, correlations, codes = np.array(scores).T

    # The less the training samples follow their own profile, the closer another platform comes to noise.
    platform_limit = LOW_RANK - (LOW_RANK - MIN_LIMIT) * np.median(correlations)
    # The fifth highest covers any subgroup of five patients, and ignores a few failed samples.
    training_limit = LIMIT_FACTOR * np.sort(discordances)[-MIN_PATIENTS]
    limit = round(float(max(platform_limit, training_limit)), 2)
    if limit > MAX_LIMIT or any(np.median(discordances[codes == code]) > limit for code in set(codes)):
        return None
    return GeneProfile(columns, mean_ranks[columns].round(3), limit)
