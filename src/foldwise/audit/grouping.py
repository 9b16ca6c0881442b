"""Groups the rows that the audit finds to be one patient's."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foldwise.audit.context import AuditContext
from foldwise.audit.near_duplicates import find_near_duplicate_pairs, find_replicate_pairs
from foldwise.audit.patients import detect_patient_ids
from foldwise.core.cohort import Cohort
from foldwise.core.errors import format_names
from foldwise.core.finding import Finding
from foldwise.data.cleaning import clean_cohort, encode_patients, merge_groups
from foldwise.data.dataset import Dataset
from foldwise.data.duplicates import group_exact_duplicates

OVERRIDE_HINT = "`group: none` overrules this."


def infer_groups(cohort: Cohort, data: Dataset, context: AuditContext) -> tuple[Dataset, list[Finding]]:
    """Merge the groups of rows that share a detected patient id or are near duplicates."""
    data, context, corrections = _group_by_ids(cohort, data, context)
    pairs = np.vstack(
        [
            find_near_duplicate_pairs(
                context, np.unique(group_exact_duplicates(context.cohort.values), return_index=True)[1]
            ),
            find_replicate_pairs(context),
        ]
    )
    if len(pairs):
        groups = data.groups
        adjacency = coo_array((np.ones(len(pairs)), tuple(groups[pairs].T)), shape=(groups.max() + 1,) * 2)
        data = replace(
            data, groups=pd.factorize(connected_components(adjacency, directed=False)[1][groups])[0]
        )
        rows = np.unique(pairs)
        detail = (
            f"{len(rows):,} samples are so alike that they count as {len(np.unique(data.groups[rows])):,} "
            f"patient(s), and the folds follow that. {OVERRIDE_HINT}"
        )
        corrections.append(Finding("near_duplicates", "info", format_names(data.ids[rows]), detail))
        data, _, further_corrections = _group_by_ids(cohort, data, AuditContext.from_dataset(data))
        corrections += further_corrections
    return data, corrections


def _group_by_ids(
    cohort: Cohort, data: Dataset, context: AuditContext
) -> tuple[Dataset, AuditContext, list[Finding]]:
    """Apply detected patient ids until none is left, since one source may cover only some of the rows."""
    corrections = []
    while patient_ids := detect_patient_ids(context):
        groups = merge_groups(
            data.groups, encode_patients(data.cohort, replace(data.cleaning, group=patient_ids.spec))
        )
        if groups.max() == data.groups.max():  # `missing` hides the repeated ids
            break
        if data.cleaning.group is None:  # clean again, which removes the id column from the features
            data = clean_cohort(cohort, replace(data.cleaning, group=patient_ids.spec))
        data = replace(data, groups=groups)
        context = AuditContext.from_dataset(data)
        detail = (
            f"{patient_ids.description} The folds follow them, as with `group: {patient_ids.config_value}`. "
            f"{OVERRIDE_HINT}"
        )
        corrections.append(Finding("repeated_patients", "info", patient_ids.column, detail))
    return data, context, corrections
