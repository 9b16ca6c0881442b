"""Decides which candidate ids identify patients: by name, by design, by similarity or by a score drop."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import gammaln, ndtr, rel_entr

from foldwise.audit.context import FALSE_POSITIVE_RATE, TECHNICAL_COLUMN_PATTERN, AuditContext, encode_values
from foldwise.audit.patient_candidates import MIN_PATIENTS, PatientIdCandidate, iter_patient_id_candidates
from foldwise.audit.quick_model import compute_kernel, cross_validate_kernel
from foldwise.core.arrays import MISSING_CLASS, Floats, Ints, Mask
from foldwise.core.finding import Finding
from foldwise.core.text import to_lowercase_words
from foldwise.data.cleaning import merge_groups
from foldwise.data.similarity import compute_squared_distances
from foldwise.outcomes.classification import MIN_CLASS_PATIENTS

ID_HEADER_PATTERN = re.compile(r"id$|\b(identifier|pair)\b")
DESIGN_FACTOR_PATTERN = re.compile(r"\b(rep(licate)?|well|position|time\w*|hour|day|week|visit|dose)s?\b")
SEX_HEADER_PATTERN = re.compile(r"sex|gender")
MIN_CONSISTENT_FRACTION = 0.9  # of the ids, for a property that all should have
# The number of ids that suffices however many rows each has
MIN_NESTED_IDS = 8
MIN_OTHER_IDS = 20
MAX_TESTED_ROWS = 400
# Upper limits on the mean quantile of the distance to the nearest row with the same id; 0.5 is chance.
MAX_DISTANCE_QUANTILE = 0.25
MAX_NESTED_DISTANCE_QUANTILE = 0.4
MIN_EXCESS_PURITY = 0.25  # below it, an id says too little about the class to leak it
MIN_AUC_DROP = 0.05
MIN_AUC_DROP_Z_SCORE = 4
PERMUTATION_COUNT = 10


@dataclass(frozen=True)
class _Partition:
    """A candidate's ids on one labelled row per id and existing group, so that no repeat counts twice."""

    candidate: PatientIdCandidate
    context: AuditContext
    rows: Ints
    codes: Ints

    @cached_property
    def classes(self) -> Ints:
        return self.context.labels[0].codes[self.rows]

    @cached_property
    def class_counts(self) -> Ints:
        """The number of rows per id and class, for the ids that repeat."""
        counts = np.zeros((self.codes.max() + 1, len(self.context.labels[0].classes)), dtype=int)
        np.add.at(counts, (self.codes, self.classes), 1)
        return counts[counts.sum(axis=1) > 1]

    @cached_property
    def purity(self) -> float:
        """The fraction of repeated ids whose rows have one class."""
        return float(((self.class_counts > 0).sum(axis=1) == 1).mean())

    @cached_property
    def is_nested(self) -> bool:
        """Whether the ids stay within one class, beyond chance by the Chernoff bound."""
        priors = np.bincount(self.classes) / len(self.classes)
        expected = (priors ** self.class_counts.sum(axis=1, keepdims=True)).sum(axis=1).mean()
        divergence = rel_entr(self.purity, expected) + rel_entr(1 - self.purity, 1 - expected)
        is_significant = len(self.class_counts) * divergence > -np.log(FALSE_POSITIVE_RATE)
        return bool(self.purity >= max(MIN_CONSISTENT_FRACTION, expected) and is_significant)

    @cached_property
    def is_numbered(self) -> bool:
        return bool(pd.Series(self.candidate.ids).str.contains(r"\d").mean() >= MIN_CONSISTENT_FRACTION)

    @cached_property
    def has_technical_header(self) -> bool:
        return bool(TECHNICAL_COLUMN_PATTERN.search(to_lowercase_words(self.candidate.column)))

    @cached_property
    def merged_groups(self) -> Ints:
        """The groups that would result from accepting the candidate."""
        codes = -1 - np.arange(len(self.context.groups))
        codes[self.candidate.rows] = self.candidate.patient_codes
        return merge_groups(self.context.groups, codes)

    @cached_property
    def id_ranks(self) -> Ints:
        """Each row's id as its rank in natural order."""
        keys = [re.sub(r"\d+", lambda match: match[0].zfill(20), text) for text in self.candidate.ids]
        return np.argsort(np.argsort(keys))[self.codes]

    @cached_property
    def tested_indices(self) -> Ints:
        """Up to `MAX_TESTED_ROWS` indices into `rows`: whole ids, in runs that are adjacent by id."""
        runs = self.id_ranks // 4
        run_order = np.random.default_rng(0).permutation(runs.max() + 1)[runs]
        has_repeat = np.bincount(runs, np.bincount(self.codes)[self.codes] > 1)[runs] > 0
        occurrences = pd.Series(self.codes).groupby(self.codes).cumcount().to_numpy()
        is_surplus = occurrences >= MAX_TESTED_ROWS // MIN_OTHER_IDS
        return np.sort(np.lexsort((self.id_ranks, run_order, ~has_repeat, is_surplus))[:MAX_TESTED_ROWS])

    @cached_property
    def tested_profiles(self) -> Floats:
        """The residuals of the tested rows, without the candidate's own column."""
        profiles = self.context.residuals[self.rows[self.tested_indices]]
        return profiles if self.is_other_column.all() else profiles[:, self.is_other_column]

    @cached_property
    def is_other_column(self) -> Mask:
        """For each of `context.profile_columns`, whether it is not the candidate's column."""
        features = self.context.cohort.features
        return np.array([features[index] != self.candidate.column for index in self.context.profile_columns])


def check_repeated_patients(context: AuditContext) -> Iterator[Finding]:
    if best := detect_patient_ids(context):
        remedy = (
            f"A patient on both sides of a split makes the score too high. Set `group: {best.config_value}`."
        )
        yield Finding("repeated_patients", "high", best.column, f"{best.description} {remedy}")


def detect_patient_ids(context: AuditContext) -> PatientIdCandidate | None:
    """Return the best-supported source of patient ids that `context.groups` does not reflect yet."""
    partitions = [
        partition
        for candidate in iter_patient_id_candidates(context)
        if (partition := _build_partition(candidate, context))
    ]
    for partition in sorted(partitions, key=lambda partition: partition.candidate.pattern is not None):
        if partition.candidate.is_named and partition.merged_groups.max() + 1 >= MIN_PATIENTS:
            return partition.candidate
    # Prefer ids that stay in one class, then the coarsest, then whole columns.
    partitions = sorted(
        filter(_has_patient_shape, partitions),
        key=lambda partition: (
            not partition.is_nested,
            partition.merged_groups.max(),
            partition.candidate.pattern is not None,
            not ID_HEADER_PATTERN.search(to_lowercase_words(partition.candidate.column)),
        ),
    )
    max_p_value = FALSE_POSITIVE_RATE / max(len({partition.codes.tobytes() for partition in partitions}), 1)
    for partition in partitions:
        if _has_constant_sex(partition) and (
            _has_patient_design(partition) or _has_similar_rows(partition, max_p_value)
        ):
            return partition.candidate
    return next((partition.candidate for partition in partitions if _lowers_quick_auc(partition)), None)


def _build_partition(candidate: PatientIdCandidate, context: AuditContext) -> _Partition | None:
    """Return None if `candidate` would merge no groups."""
    keys = candidate.patient_codes * len(context.groups) + context.groups[candidate.rows]
    is_used = ~pd.Series(keys).duplicated().to_numpy()
    if not candidate.is_named:
        is_used &= context.labels[0].codes[candidate.rows] != MISSING_CLASS
    codes = candidate.patient_codes[is_used]
    has_repeats = len(np.unique(codes)) < len(codes)
    return _Partition(candidate, context, candidate.rows[is_used], codes) if has_repeats else None


def _has_patient_shape(partition: _Partition) -> bool:
    """Whether the ids are many for their size. A batch, a site or a subtype has few values with many rows."""
    if len(partition.class_counts) < MIN_PATIENTS:
        return False
    has_many_nested_ids = partition.is_nested and len(partition.class_counts) >= MIN_OTHER_IDS
    if partition.has_technical_header and not has_many_nested_ids:
        return False
    sizes = np.bincount(partition.codes)
    id_count = np.count_nonzero(sizes)
    size = (sizes**2).sum() / sizes.sum()  # of a random row's id, so that one dominant value counts
    is_pure = partition.purity >= MIN_CONSISTENT_FRACTION
    # Subtypes also stay within a class, but they have names, and unequal sizes.
    is_replicated = is_pure and (partition.is_numbered or sizes.max() * id_count == sizes.sum())
    required_count = min(2 * size, MIN_NESTED_IDS if is_replicated else MIN_OTHER_IDS)
    if id_count < max(required_count, 0 if is_pure else size) or sizes.max() > sizes.sum() / MIN_PATIENTS:
        return False
    # A factor that is crossed with the existing groups, such as the visit, would chain them together.
    groups = partition.merged_groups
    if len(np.unique(groups[partition.rows])) < id_count / 2:
        return False
    if has_many_nested_ids and partition.is_numbered:
        return True  # certainly patients, even if that leaves a class too few
    label = partition.context.labels[0]
    return all(
        len(np.unique(groups[label.codes == code]))
        >= min(MIN_CLASS_PATIENTS, (label.codes[label.patient_rows] == code).sum())
        for code in range(len(label.classes))
    )


def _has_constant_sex(partition: _Partition) -> bool:
    """Whether no column of sexes contradicts that an id is one person."""
    context = partition.context
    for name in context.get_annotation_columns():
        if SEX_HEADER_PATTERN.fullmatch(to_lowercase_words(name)):
            sexes = pd.Series(encode_values(context.cohort.samples[name].iloc[partition.rows])[0])
            mixed_count = (sexes.mask(sexes == MISSING_CLASS).groupby(partition.codes).nunique() > 1).sum()
            if mixed_count > max(1, (1 - MIN_CONSISTENT_FRACTION) * len(partition.class_counts)):
                return False
    return True


def _has_patient_design(partition: _Partition) -> bool:
    """Whether the candidate is written like an id, and is nested in the classes or pairs them."""
    candidate = partition.candidate
    header = to_lowercase_words(candidate.column)
    words = " ".join(re.findall("[a-z]+", f"{header} {candidate.ids[0]}"))
    if DESIGN_FACTOR_PATTERN.search(words) or TECHNICAL_COLUMN_PATTERN.search(words):
        return False
    has_id_header = candidate.pattern is None and bool(ID_HEADER_PATTERN.search(header))
    if partition.is_nested:
        return partition.is_numbered and (has_id_header or candidate.is_prefix)
    # Samples are often numbered from 1 within each class, which looks paired.
    is_counter = all(text.isdecimal() and int(text) <= len(candidate.ids) for text in candidate.ids)
    paired_count = (partition.class_counts == 1).all(axis=1).sum()
    return bool(
        paired_count >= 0.8 * len(np.unique(partition.codes))
        and (has_id_header or (not is_counter and (candidate.is_prefix or candidate.pattern is None)))
    )


def _has_similar_rows(partition: _Partition, max_p_value: float) -> bool:
    """Whether rows with one id are closer than other rows, also than those adjacent in the file or by id.

    Adjacent rows are similar under drift, and adjacent ids if the column is a measurement.
    """
    indices = partition.tested_indices
    codes, classes = partition.codes[indices], partition.classes[indices]
    distances = compute_squared_distances(partition.tested_profiles, partition.tested_profiles)
    is_same_id = codes[:, None] == codes
    is_replicate = is_same_id & ~np.eye(len(codes), dtype=bool)
    is_class = classes[:, None] == np.unique(classes)
    has_replicate_class = (is_replicate @ is_class) @ is_class.T
    max_quantile = MAX_NESTED_DISTANCE_QUANTILE if partition.is_nested else MAX_DISTANCE_QUANTILE
    id_ranks = np.unique(partition.id_ranks[indices], return_inverse=True)[1]
    row_ranks = np.arange(len(codes))
    # Each reference set, and whether the comparison with it must also be significant
    references = [
        (has_replicate_class, True),
        (np.abs(id_ranks[:, None] - id_ranks) <= 2, not partition.is_other_column.all()),
        (np.abs(row_ranks[:, None] - row_ranks) <= 2 * is_same_id.sum(axis=1, keepdims=True), False),
    ]
    is_tested = is_replicate.any(axis=1)
    if not is_tested.any():
        return False
    for is_reference, needs_significance in references:
        quantiles = _compute_distance_quantiles(distances, is_replicate, is_reference & ~is_same_id)
        id_quantiles = pd.Series(quantiles[is_tested]).groupby(codes[is_tested]).mean()
        # Under the null each quantile is uniform. Counting each id once is conservative.
        p_value = ndtr((id_quantiles.mean() - 0.5) * np.sqrt(12 * len(id_quantiles)))
        if id_quantiles.mean() >= max_quantile or (needs_significance and p_value > max_p_value):
            return False
    return True


def _compute_distance_quantiles(distances: Floats, is_replicate: Mask, is_reference: Mask) -> Floats:
    """For each row, the mid-p-value of the rank of its nearest replicate among its reference rows.

    Only the nearest counts, since a time course or a dilution series makes a patient's extremes differ.
    """
    nearest = np.where(is_replicate, distances, np.inf).min(axis=1, keepdims=True)
    is_tied = np.isclose(distances, nearest)
    closer_counts = ((distances < nearest) & ~is_tied & is_reference).sum(axis=1)
    tied_counts = (is_tied & is_reference).sum(axis=1)
    reference_counts = is_reference.sum(axis=1)
    totals = reference_counts + is_replicate.sum(axis=1)

    def compute_survival(counts: Ints) -> Floats:
        """The probability that the `counts` nearest rows are all references, if the order is random."""
        drawn = np.minimum(counts, reference_counts)
        log_probabilities = gammaln(reference_counts + 1) - gammaln(reference_counts - drawn + 1)
        log_probabilities -= gammaln(totals + 1) - gammaln(totals - drawn + 1)
        return np.where(counts > reference_counts, 0, np.exp(log_probabilities))

    return 1 - (compute_survival(closer_counts) + compute_survival(closer_counts + tied_counts + 1)) / 2


def _lowers_quick_auc(partition: _Partition) -> bool:
    """Whether the quick model scores clearly lower by these ids than by random groups of their sizes."""
    counts = partition.class_counts
    sizes = counts.sum(axis=1)
    concordance = (counts * (counts - 1)).sum() / (sizes * (sizes - 1)).sum()  # of two rows with one id
    chance = ((np.bincount(partition.classes) / len(partition.classes)) ** 2).sum()
    if concordance - chance <= MIN_EXCESS_PURITY * (1 - chance):
        return False
    indices = partition.tested_indices
    codes, classes = partition.codes[indices], partition.classes[indices]
    if len(np.unique(classes)) < 2 or not partition.is_other_column.any():
        return False
    context = partition.context
    columns = context.profile_columns[partition.is_other_column]
    kernel = compute_kernel(context.cohort.values[np.ix_(partition.rows[indices], columns)])
    grouped_auc = cross_validate_kernel(kernel, classes, codes)
    rng = np.random.default_rng(0)
    by_class = np.argsort(classes, kind="stable")
    random_aucs = []
    for _ in range(PERMUTATION_COUNT):
        # Permuting within the classes keeps each group's class mix, and so the folds' imbalance.
        permuted = np.empty_like(codes)
        permuted[by_class] = codes[np.lexsort((rng.random(len(codes)), classes))]
        random_aucs.append(cross_validate_kernel(kernel, classes, permuted))
        if np.mean(random_aucs) - grouped_auc < MIN_AUC_DROP:
            return False
    return bool(np.mean(random_aucs) - grouped_auc > MIN_AUC_DROP_Z_SCORE * np.std(random_aucs, ddof=1))
