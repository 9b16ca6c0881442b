"""Checks whether normalisation would remove a class difference, and whether depth follows the class."""

import re
from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.errors import FoldwiseError
from foldwise.core.finding import Finding
from foldwise.core.moments import Moments, compute_column_quantiles, select_even_indices
from foldwise.data.dataset import Dataset
from foldwise.data.genes import find_reference_columns
from foldwise.data.scale import to_log2
from foldwise.steps.association import compute_rank_p_value
from foldwise.steps.depth import DepthFilter
from foldwise.steps.normalization import MIN_FEATURES, REFERENCE_FEATURES, DatasetNormalizer

MAX_P_VALUE = 0.005
MIN_LOG_DIFFERENCE = 0.1
MIN_CONCORDANT_FRACTION = 0.8  # of the features; with fewer, the others can serve as references
MIN_COMPOSITIONAL_ZERO_FRACTION = 0.25
TAXON_PATTERN = re.compile(r"(?i)(^|[|; ])[dkpcofgs]__|^(z?otu|asv|sgb)[ _.-]?\d|bacter|aceae|coccus|microbi")


@dataclass(frozen=True)
class LevelDifference:
    """The difference in overall level between the highest class and the lowest."""

    high_class: str
    low_class: str
    log_ratio: float
    concordant_fraction: float  # of the well-measured features, that differ in the same direction

    def __str__(self) -> str:
        return f"{2**self.log_ratio:.2f} times as high in {self.high_class!r} as in {self.low_class!r}"


def check_normalization(data: Dataset) -> list[Finding]:
    """Return findings on what normalisation removes. Raise where only the user knows whether it should."""
    find_reference_columns(data)  # validates `reference_features`
    if data.cohort.kind == "table" or not data.cleaning.allows_normalization:
        return []
    if data.sample_cohorts is None:
        return _check_cohort(data, None)
    return [
        finding
        for name in data.sample_cohorts.unique()
        for finding in _check_cohort(data.subset_cohort(np.flatnonzero(data.sample_cohorts == name))[0], name)
    ]


def _check_cohort(data: Dataset, cohort_name: str | None) -> list[Finding]:
    rows = np.arange(len(data.targets))
    is_counts = data.cohort.kind == "counts"
    if not is_counts and data.scale == "as_is":
        return []
    location = "" if cohort_name is None else f" in {cohort_name}"
    findings = []
    if difference := _estimate_level_difference(data):
        is_undecided = data.cleaning.normalise is None and not data.cleaning.reference_features
        if is_undecided and difference.concordant_fraction >= MIN_CONCORDANT_FRACTION and _is_panel(data):
            raise FoldwiseError(_format_question(data, difference, cohort_name))
        is_removed = is_counts or cohort_name is not None or DatasetNormalizer(data).needs_normalization(rows)
        if is_removed and not data.cleaning.reference_features:
            detail = f"Values are {difference} overall. Normalising removes that difference."
            if cohort_name is None:
                detail += " If it is part of the disease, set `normalise: false`."
            findings.append(Finding("normalization", "info", f"overall level{location}", detail))
    masks = DepthFilter(data).fit(rows)
    if masks and masks.near_limit.any():
        detail = (
            f"Depth differs between the classes, so features near the shallower samples' detection limit are "
            f"left out of every model and signature: {masks.near_limit.sum():,} of {len(masks.near_limit):,}."
        )
        findings.append(Finding("depth", "info", f"depth{location}", detail))
    return findings


def _is_panel(data: Dataset) -> bool:
    """Whether the features are a targeted selection, as opposed to a genome or a microbial community."""
    cohort = data.cohort
    if len(cohort.features) >= MIN_FEATURES:
        return False
    if cohort.kind != "counts":  # its totals are not normalised by default, so the question always matters
        return True
    taxon_count = sum(bool(TAXON_PATTERN.search(name)) for name in cohort.features)
    zero_fraction = np.mean(cohort.values == 0)
    return bool(zero_fraction < MIN_COMPOSITIONAL_ZERO_FRACTION and 4 * taxon_count < len(cohort.features))


def _estimate_level_difference(data: Dataset) -> LevelDifference | None:
    """Return the class difference in the samples' median ratios, if their totals differ as well."""
    classes = data.targets[:, 0]
    values = data.cohort.values[:, select_even_indices(len(data.cohort.features), REFERENCE_FEATURES)]
    logs = to_log2(values) if data.cohort.kind == "counts" else values
    logs = np.where(np.isfinite(logs), logs, np.nan)
    with np.errstate(over="ignore"):
        totals = np.nansum(np.exp2(logs), axis=1)
    detected_counts = (~np.isnan(logs)).sum(axis=0)
    logs = logs[:, detected_counts >= np.median(detected_counts)]
    offsets = compute_column_quantiles((logs - Moments.from_values(logs).means).T, 0.5)
    if (
        compute_rank_p_value(offsets, classes, data.groups) >= MAX_P_VALUE
        or compute_rank_p_value(totals, classes, data.groups) >= 10 * MAX_P_VALUE
    ):
        return None
    class_offsets = _compute_class_means(offsets[:, None], classes)[:, 0]
    high, low = int(np.nanargmax(class_offsets)), int(np.nanargmin(class_offsets))
    log_ratio = float(class_offsets[high] - class_offsets[low])
    if log_ratio < MIN_LOG_DIFFERENCE:
        return None
    means = _compute_class_means(logs, classes)
    names = data.classes[0]
    return LevelDifference(names[high], names[low], log_ratio, float(np.mean(means[high] > means[low])))


def _compute_class_means(values: Floats, classes: Ints) -> Floats:
    mask = classes != MISSING_CLASS
    return Moments.from_groups(values[mask], classes[mask], classes.max() + 1).means


def _format_question(data: Dataset, difference: LevelDifference, cohort_name: str | None) -> str:
    location = "" if cohort_name is None else f" of the cohort {cohort_name}"
    lines = [
        f"The {len(data.cohort.features):,} features{location} are {difference} overall. "
        "In so small a panel, that may be the disease or the amount of material. Add one of these lines:",
        "`reference_features: [GENE1, GENE2]` to normalise by genes that the disease does not change",
        "`normalise: false` if the samples are already comparable, so that the difference is signal",
        "`normalise: true` if the difference is technical, to remove it",
    ]
    if cohort_name is not None:
        lines.append(
            "`cohorts` ranks within each sample, so for the first two, train on one cohort and list the "
            "others under `validate`."
        )
    return "\n".join(lines)
