"""Stratified outer and inner splits that keep each patient's rows together."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.core.arrays import MISSING_CLASS, Ints, Mask
from foldwise.core.errors import FoldwiseError
from foldwise.core.folds import assign_stratified_group_folds, shuffle_groups_by_class
from foldwise.core.seeds import derive_seed
from foldwise.core.settings import SplitConfig
from foldwise.data.dataset import Dataset
from foldwise.model_selection.splits import Split, TrainTestIndices
from foldwise.outcomes.classification import MIN_CLASS_PATIENTS

MIN_COHORTS_TO_TUNE = 3
# More cohorts are grouped into DEFAULT_FOLDS inner folds, or the cost would be quadratic in their number.
MAX_LEAVE_ONE_OUT_COHORTS = 8
DEFAULT_FOLDS = 5
DEFAULT_REPEATS = 3
INNER_FOLDS_LARGE = 3
MAX_PATIENTS_REPEATED = 500
MAX_PATIENTS_SMALL = 2000


def plan_splits(data: Dataset, design: SplitConfig, seed: int) -> list[Split]:
    """Return the outer folds of every repeat, then the final split."""
    all_rows = np.arange(len(data.targets))
    data.target.check_sample_size(data.groups)
    patient_count = min(data.groups.max() + 1, design.sample_size or len(all_rows))
    sites = get_held_out_sites(data, design)
    is_single_repeat = design.holdout or sites is not None or patient_count > MAX_PATIENTS_REPEATED
    repeat_count = design.repeats or (1 if is_single_repeat else DEFAULT_REPEATS)
    splits = []
    for repeat in range(1, repeat_count + 1):
        rng = np.random.default_rng(derive_seed(seed, "outer", repeat))
        rows: Ints = all_rows
        if design.sample_size:
            rows = _sample_patients(data, all_rows, design.sample_size / (data.groups.max() + 1), rng)
            data.target.take(rows).check_sample_size(data.groups[rows], design.sample_size)
        for fold, (train_rows, test_rows) in enumerate(_iter_outer_folds(data, rows, design, rng), start=1):
            site = "" if sites is None else sites.iloc[test_rows[0]]
            splits.append(
                replace(
                    build_nested_split(data, design, seed, repeat, fold, train_rows, test_rows), site=site
                )
            )
    return [*splits, build_nested_split(data, design, seed, 0, 0, all_rows, all_rows[:0])]


def get_held_out_sites(data: Dataset, design: SplitConfig) -> pd.Series | None:
    """Each row's cohort or batch, where those are left out in turn."""
    if design.leave_one_batch_out:
        return data.batch
    return None if design.folds or design.holdout else data.sample_cohorts


def build_nested_split(
    data: Dataset, design: SplitConfig, seed: int, repeat: int, fold: int, train_rows: Ints, test_rows: Ints
) -> Split:
    """Add the tuning folds, which depend only on the training rows."""
    rng = np.random.default_rng(derive_seed(seed, "inner", repeat, fold))
    if design.train_share < 1:
        train_rows = _sample_patients(
            data, train_rows, design.train_share, rng, min_patients=MIN_CLASS_PATIENTS - 1
        )
    if design.inner_folds == 0:
        return Split(repeat, fold, train_rows, test_rows, [])
    cohorts = data.cohort_codes[train_rows]
    if _count_multiclass_cohorts(data, train_rows) >= MIN_COHORTS_TO_TUNE and not design.inner_folds:
        codes = np.unique(cohorts)
        fold_count = len(codes) if len(codes) <= MAX_LEAVE_ONE_OUT_COHORTS else DEFAULT_FOLDS
        inner_folds = [
            _hold_out_rows(data, train_rows, np.isin(cohorts, codes[start::fold_count]))
            for start in range(fold_count)
        ]
        return Split(repeat, fold, train_rows, test_rows, inner_folds, is_tuned_by_cohort=True)
    default = (
        DEFAULT_FOLDS if len(np.unique(data.groups[train_rows])) <= MAX_PATIENTS_SMALL else INNER_FOLDS_LARGE
    )
    fold_count = _resolve_fold_count(data, train_rows, design.inner_folds, default, "inner_folds")
    inner_folds = []
    for _ in range(design.inner_repeats):
        inner_folds.extend(_iter_stratified_folds(data, train_rows, fold_count, rng))
    return Split(repeat, fold, train_rows, test_rows, inner_folds)


def _count_multiclass_cohorts(data: Dataset, rows: Ints) -> int:
    return int((pd.Series(data.targets[rows, 0]).groupby(data.cohort_codes[rows]).nunique() > 1).sum())


def _hold_out_rows(data: Dataset, rows: Ints, test_mask: Mask) -> TrainTestIndices:
    """Hold out `test_mask`, and exclude those patients' other rows from training."""
    return rows[~np.isin(data.groups[rows], data.groups[rows[test_mask]])], rows[test_mask]


def build_folds_table(data: Dataset, splits: list[Split]) -> pd.DataFrame:
    tables = [
        pd.DataFrame({"repeat": split.repeat, "fold": split.fold, "sample": data.ids[split.test_indices]})
        for split in splits
    ]
    return pd.concat(tables, ignore_index=True)


def _iter_outer_folds(
    data: Dataset, rows: Ints, design: SplitConfig, rng: np.random.Generator
) -> Iterator[TrainTestIndices]:
    if design.holdout:
        test_rows = _sample_patients(data, rows, design.holdout, rng, round_down=True)
        train_rows = np.setdiff1d(rows, test_rows)
        if (counts := data.target.take(train_rows).count_patients(data.groups[train_rows])).min() < 2:
            raise FoldwiseError(
                f"`holdout: {design.holdout}` leaves {counts.min()} of the patients of {counts.idxmin()!r} "
                "to train on.\nLower it: it is the fraction that is held out for testing."
            )
        yield train_rows, test_rows
    elif (sites := get_held_out_sites(data, design)) is not None:
        for site in sites.iloc[rows].unique():
            train_rows, test_rows = _hold_out_rows(data, rows, (sites.iloc[rows] == site).to_numpy())
            if len(set(data.targets[train_rows, 0]) - {MISSING_CLASS}) < 2:
                raise FoldwiseError(
                    f"Without {site!r}, fewer than two classes are left to train on, so it cannot be left "
                    "out.\n"
                    "Use `evaluation: {folds: 5}`."
                )
            yield train_rows, test_rows
    else:
        yield from _iter_stratified_folds(
            data, rows, _resolve_fold_count(data, rows, design.folds, DEFAULT_FOLDS, "folds"), rng
        )


def _resolve_fold_count(data: Dataset, rows: Ints, requested: int | None, default: int, key: str) -> int:
    patient_counts = data.target.take(rows).count_patients(data.groups[rows])
    # A held-out batch may contain all patients of a class.
    patient_counts = patient_counts[patient_counts > 0]
    if requested and requested > patient_counts.min():
        raise FoldwiseError(
            f"`{key}: {requested}` needs that many patients of each class, but "
            f"{patient_counts.idxmin()!r} has {patient_counts.min()} in the rows to be split.\n"
            f"Lower `{key}`, or remove it to let foldwise choose."
        )
    return requested or max(2, min(default, int(patient_counts.min())))


def _encode_strata(data: Dataset, rows: Ints) -> Ints:
    """Return a code for each row's combination of classes and stratum."""
    return data.target.take(rows).get_strata() * (data.strata.max() + 1) + data.strata[rows]


def _iter_stratified_folds(
    data: Dataset, rows: Ints, fold_count: int, rng: np.random.Generator
) -> Iterator[TrainTestIndices]:
    folds = assign_stratified_group_folds(_encode_strata(data, rows), data.groups[rows], fold_count, rng)
    return ((rows[folds != fold], rows[folds == fold]) for fold in range(fold_count))


def _sample_patients(
    data: Dataset,
    rows: Ints,
    fraction: float,
    rng: np.random.Generator,
    min_patients: int = 1,
    round_down: bool = False,
) -> Ints:
    """Draw `fraction` of each stratum's patients. `round_down` sizes a test set as caret does."""
    rounding_offset = 1e-9 if round_down else 0.5
    sampled_patients = [
        patients[: max(int(fraction * len(patients) + rounding_offset), min_patients)]
        for patients in shuffle_groups_by_class(_encode_strata(data, rows), data.groups[rows], rng)
    ]
    return rows[np.isin(data.groups[rows], np.concatenate(sampled_patients))]
