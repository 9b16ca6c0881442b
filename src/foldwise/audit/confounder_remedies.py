"""Adjusts a study for its confounders, and stops where only the user can decide."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from foldwise.audit.confounder_text import (
    describe_adjusted_confounder,
    describe_demographic,
    describe_difference,
    describe_unadjusted_confounder,
    spells_out_classes,
)
from foldwise.audit.confounding import (
    Association,
    explains_score,
    find_associations,
    is_weakly_associated,
    leaves_overlap,
)
from foldwise.audit.context import AuditContext, EncodedLabel, encode_label, format_config_list, is_name_in
from foldwise.audit.overlap import compute_overlap_weights
from foldwise.core.arrays import Floats, Ints
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.finding import Finding
from foldwise.data.cleaning import clean_cohort
from foldwise.data.confounders import ConfounderColumn, parse_confounder
from foldwise.data.dataset import Dataset

STRONG_ASSOCIATION = 0.5


def handle_confounders(cohort: Cohort, data: Dataset, context: AuditContext) -> tuple[Dataset, list[Finding]]:
    """Add the technical confounders to `data`, which was cleaned from `cohort`, and set its weights."""
    label = context.labels[0]
    associations = find_associations(data, context)
    if data.cleaning.audit_confounders:
        data = _add_technical_confounders(cohort, data, associations)
    columns = data.confounder_columns
    is_confounded = [is_weakly_associated(column, label) for column in columns]
    if data.cleaning.confounders or any(is_confounded):
        if not leaves_overlap(columns, label):
            raise _build_overlap_error(data, columns, label)
        data = replace(data, overlap_weights=compute_overlap_weights(label.codes, columns))
    findings = [
        Finding("confounding", "info", column.name, describe_adjusted_confounder(column, label))
        for column, is_listed in zip(columns, is_confounded, strict=True)
        if is_listed
    ]

    remaining = [
        association
        for association in associations
        if association.column.name not in data.cleaning.added_confounders
    ]
    if data.cleaning.audit_confounders:
        _ask_about_unknown_confounders(data, remaining)
    demographics = [
        association.column
        for association in remaining
        if association.role == "age_or_sex" and association.is_significant and association.label is label
    ]
    if demographics and leaves_overlap([*columns, *demographics], label):
        data = replace(
            data,
            demographic_weights=compute_overlap_weights(label.codes, [*columns, *demographics]),
            demographic_names=tuple(column.name for column in demographics),
        )
        findings += [
            Finding("confounding", "info", column.name, describe_demographic(column, label))
            for column in demographics
            if not (context.is_table and column.name in data.cohort.features)  # a predictor is no flaw
        ]
        remaining = [
            association
            for association in remaining
            if not any(association.column is column for column in demographics)
        ]
    findings += [
        _build_caution(data, association) for association in remaining if _needs_caution(data, association)
    ]
    return data, findings


def _add_technical_confounders(cohort: Cohort, data: Dataset, associations: Sequence[Association]) -> Dataset:
    """The first category named like a batch becomes the `batch`, unless there is one."""
    cleaning = data.cleaning
    columns = list(data.confounder_columns)
    for association in associations:
        column = association.column
        context = association.context
        is_overruled = context.is_kept(column.name) or (cleaning.unbatched and column.numbers is None)
        if (
            association.role not in ("batch", "technical")
            or association.label is not context.labels[0]
            or is_overruled
        ):
            continue
        if not (association.is_significant or association.shows_in_data):
            continue
        is_first_batch = association.role == "batch" and cleaning.batch is None
        # Without overlap, adding it stops the study. That takes a batch, or an effect on the data.
        must_add = is_first_batch and association.is_significant
        if not (
            must_add
            or leaves_overlap([*columns, column], association.label)
            or _is_hidden_artefact(association)
        ):
            continue
        columns.append(column)
        cleaning = replace(cleaning, added_confounders=(*cleaning.added_confounders, column.name))
        if is_first_batch:
            cleaning = replace(cleaning, batch=column.name)
        else:
            cleaning = replace(cleaning, confounders=(*cleaning.confounders, column.name))
    if not cleaning.added_confounders:
        return data
    adjusted = clean_cohort(cohort, cleaning)
    notes = (
        f"{name!r} goes with the label, so it is used "
        f"{'as `batch`' if name == cleaning.batch else 'under `confounders`'}."
        for name in cleaning.added_confounders
    )
    return replace(adjusted, cohort=adjusted.cohort.add_notes(*notes), groups=data.groups)


def _is_hidden_artefact(association: Association) -> bool:
    """A category nested in the label may be a subtype, which shows in the data as an artefact would."""
    is_possible_subtype = association.column.numbers is None and not association.cuts_across_classes
    return not is_possible_subtype and association.shows_in_data


def _ask_about_unknown_confounders(data: Dataset, associations: Sequence[Association]) -> None:
    cleaning = data.cleaning
    for association in associations:
        name = association.column.name
        is_answered = is_name_in(name, (*cleaning.drop, *cleaning.keep, *cleaning.clinical))
        if (
            association.role != "other"
            or is_answered
            or association.label is not association.context.labels[0]
        ):
            continue
        if (
            association.shows_in_data
            and association.cuts_across_classes
            and explains_score(data, association)
        ):
            named = [other for other in cleaning.confounders if other not in cleaning.added_confounders]
            raise FoldwiseError(
                f"Most of the score would come from {name!r}. "
                f"{describe_difference(association.column, association.label)} It also moves the "
                "measurements within each class.\n"
                f"If it is an artefact, add {format_config_list('confounders', [*named, name])}. If it is "
                f"part of the disease, add {format_config_list('drop', [*cleaning.drop, name])}, or "
                "`confounders: none` to overrule the audit for every column."
            )


def _needs_caution(data: Dataset, association: Association) -> bool:
    if not association.is_significant:
        return False
    if association.role in ("batch", "technical") or is_name_in(
        association.column.name, data.cleaning.covariates
    ):
        return True
    if association.context.is_table:
        return False
    if association.role == "other":
        return association.cuts_across_classes and association.shows_in_data
    return not spells_out_classes(association.column, association.label)


def _build_caution(data: Dataset, association: Association) -> Finding:
    is_severe = association.strength >= STRONG_ASSOCIATION and association.role in ("batch", "technical")
    is_feature = data.cohort.kind == "table" and association.column.name in data.cohort.features
    detail = describe_unadjusted_confounder(
        association.column, association.label, association.cuts_across_classes, is_feature
    )
    return Finding("confounding", "high" if is_severe else "medium", association.column.name, detail)


def _build_overlap_error(
    data: Dataset, columns: Sequence[ConfounderColumn], label: EncodedLabel
) -> FoldwiseError:
    culprits = [column for column in columns if not leaves_overlap([column], label)][:1] or columns
    names = format_names(column.name for column in culprits)
    differences = " ".join(f"{column.name}: {describe_difference(column, label)}" for column in culprits)
    if data.batch is not None and len(culprits) == 1 and culprits[0] is columns[0]:
        answer = "`batch: none`"
    elif culprits[-1].name in data.cleaning.added_confounders:
        answer = "`confounders: none`"
    else:
        answer = "`confounders: none` in place of the list"
    return FoldwiseError(
        f"No score can be honest: {names} cannot be told apart from {label.name!r}, since too few patients "
        f"of different classes are alike in it. {differences}\nCompare only classes that overlap, under "
        f"`classes` or `where`. If it is part of the disease and no artefact, add {answer}."
    )


def balance_cohorts(data: Dataset) -> Dataset:
    """Where folds mix the cohorts, weigh the rows so that knowing the cohort says nothing about the class."""
    if data.sample_cohorts is None or not data.cleaning.mixes_cohorts:
        return data
    label = encode_label(data.decode_labels().iloc[:, 0], data.groups)
    columns = [parse_confounder(pd.Series(data.cohort_codes.astype(str), name="cohort"), is_category=True)]
    if not leaves_overlap(columns, label):
        raise FoldwiseError(
            "No score can be honest: too few patients are in a cohort that has every class of "
            f"{label.name!r}.\n"
            "Compare only classes that share cohorts, under `classes`."
        )
    # A cohort's own weights have a mean of one in each class, so the product keeps both balances.
    weights = compute_overlap_weights(label.codes, columns)
    demographic_weights = None if data.demographic_weights is None else data.demographic_weights * weights
    cohort = data.cohort.add_notes("The folds mix the cohorts, so the score is taken within cohorts.")
    return replace(
        data, cohort=cohort, overlap_weights=data.weights * weights, demographic_weights=demographic_weights
    )


def weigh_external_cohort(
    name: str, confounders: Sequence[ConfounderColumn], labels: pd.Series, groups: Ints
) -> tuple[Floats, list[Finding]]:
    """Weigh a `validate` cohort by overlap, if the study's confounders go with its labels too."""
    label = encode_label(labels, groups)
    columns = [column for column in confounders if is_weakly_associated(column, label)]
    if not columns:
        return np.ones(len(labels)), []
    differences = " ".join(f"{column.name}: {describe_difference(column, label)}" for column in columns)
    if leaves_overlap(columns, label):
        detail = f"{differences} So the score is taken among patients who are alike in that."
        return compute_overlap_weights(label.codes, columns), [Finding("confounding", "info", name, detail)]
    detail = f"{differences} The classes hardly overlap in that, so part of the score may come from it."
    return np.ones(len(labels)), [Finding("confounding", "high", name, detail)]
