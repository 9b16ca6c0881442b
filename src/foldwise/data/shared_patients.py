"""Decides whether patients with the same name in two cohorts are the same people."""

import re
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.moments import Moments, select_even_indices
from foldwise.core.text import normalize_value
from foldwise.data.cleaning import get_annotation_values, merge_groups
from foldwise.data.dataset import Dataset
from foldwise.data.similarity import rank_within_rows, standardise_features

SERIAL_NAME = re.compile(r"\D*(\d{1,6})\D{0,3}")
MAX_SERIAL_GAP = 4  # the largest number over the count, since `classes` and `where` leave gaps
MAX_PAIR_COUNT = 500
MAX_FEATURE_COUNT = 2000
MIN_Z_SCORE = 4.5


def get_patient_names(dataset: Dataset) -> list[str]:
    """Each row's `group`, or else its id. A patient who is not known has the name ""."""
    cleaning = dataset.cleaning
    if cleaning.ungrouped:
        return [""] * len(dataset.ids)
    names = (
        dataset.ids
        if cleaning.group is None
        else get_annotation_values(dataset.cohort, cleaning.group, cleaning)
    )
    return list(map(normalize_value, names))


def link_patients(
    data: Dataset, datasets: Mapping[str, Dataset], names: pd.Series, same_people: bool | None
) -> Ints:
    """Number the patients of a joined data set across its cohorts.

    Args:
        data: The joined cohorts, whose `groups` hold within each cohort.
        datasets: Each cohort by itself.
        names: `get_patient_names` of each row of `data`.
        same_people: The config's `shared_patients`. A name holds across cohorts if this is true, or if they
            are parts of one file. If it is None and only the user can know, the study stops.
    """
    assert data.sample_cohorts is not None
    files = {name: str(dataset.cohort.origin["checksums"]) for name, dataset in datasets.items()}
    if same_people is None:
        for first, second in combinations(datasets, 2):
            if files[first] != files[second]:
                _check_shared_names(data, names, {name: datasets[name] for name in (first, second)})
    scopes = [""] * len(names) if same_people else data.sample_cohorts.map(files)
    keys = [
        f"{scope} {name}" if name else row
        for row, (scope, name) in enumerate(zip(scopes, names, strict=True))
    ]
    return merge_groups(data.groups, pd.factorize(np.array(keys, object))[0])


def _check_shared_names(data: Dataset, names: pd.Series, pair: Mapping[str, Dataset]) -> None:
    """Raise if two cohorts share patient names.

    Sample ids and serial numbers coincide by chance, so they count only if the paired profiles are similar.
    """
    first_rows = []
    for cohort in pair:
        rows = np.flatnonzero((data.sample_cohorts == cohort) & (names != ""))
        by_name = pd.Series(rows, names.to_numpy()[rows])
        first_rows.append(by_name[~by_name.index.duplicated()])
    shared = first_rows[0].index.intersection(first_rows[1].index)
    if shared.empty:
        return
    is_grouped = all(dataset.cleaning.group is not None for dataset in pair.values())
    if not is_grouped or all(_is_numbered_from_one(rows.index) for rows in first_rows):
        profiles = [_compute_residuals(data, rows[shared].to_numpy()) for rows in first_rows]
        if _compute_pairing_z_score(*profiles) < MIN_Z_SCORE:
            return
    raise FoldwiseError(
        f"The cohorts {format_names(pair)} both have {len(shared):,} patient(s) named "
        f"{format_names(shared, 3)}.\n"
        "If they are the same people, add `shared_patients: true` to the study, so that no patient is on "
        "both sides of a split. If they are different people, add `shared_patients: false`."
    )


def _is_numbered_from_one(names: pd.Index) -> bool:
    matches = [SERIAL_NAME.fullmatch(name) for name in names]
    return all(match and int(match[1]) <= MAX_SERIAL_GAP * len(names) for match in matches)


def _compute_residuals(data: Dataset, rows: Ints) -> Floats:
    """Rows of one cohort, standardized, without the classes' means: files are often sorted by class."""
    rows = rows[select_even_indices(len(rows), MAX_PAIR_COUNT)]
    values = data.cohort.values[
        np.ix_(rows, select_even_indices(len(data.cohort.features), MAX_FEATURE_COUNT))
    ]
    # Ranks do not depend on the scale or the sequencing depth.
    ranks = rank_within_rows(values) if data.is_cross_platform else rank_within_rows(values.T).T
    classes = data.targets[rows, 0] + 1
    return standardise_features(ranks - Moments.from_groups(ranks, classes, classes.max() + 1).means[classes])


def _compute_pairing_z_score(first: Floats, second: Floats) -> float:
    """How far the similarity of row i to row i exceeds that under a random pairing (Hoeffding 1951)."""
    similarities = first @ second.T
    similarities -= similarities.mean(axis=0)
    similarities -= similarities.mean(axis=1, keepdims=True)
    variance = (similarities**2).sum() / max(len(similarities) - 1, 1)
    return float(np.trace(similarities) / np.sqrt(variance)) if variance > 0 else 0.0
