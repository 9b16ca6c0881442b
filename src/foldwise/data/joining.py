"""Joins a study's separately cleaned and audited cohorts into one dataset."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from foldwise.core.arrays import Floats, Ints
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.finding import Finding, sort_by_severity
from foldwise.core.moments import select_even_indices
from foldwise.core.reader_options import ReaderOptions
from foldwise.core.settings import CleaningConfig
from foldwise.core.text import (
    EXTENDED_MISSING_TOKENS,
    normalize_class_name,
    normalize_feature_name,
    normalize_text,
)
from foldwise.data.cleaning import parse_table_features
from foldwise.data.dataset import Dataset
from foldwise.data.duplicates import find_shared_samples
from foldwise.data.feature_matching import gather_features
from foldwise.data.scale import impute_sample_limits
from foldwise.data.shared_patients import get_patient_names, link_patients
from foldwise.outcomes.classification import ClassificationTarget

MIN_SHARED_ID_FRACTION = 0.8  # of each cohort's feature ids must be in all cohorts, to join by id
MAX_COMPARED_FEATURES = 4000  # features, in the search for shared samples
COLUMN_KEYS = ("drop", "keep", "confounders", "covariates", "types", "encode")


def join_datasets(datasets: dict[str, Dataset], study: CleaningConfig) -> Dataset:
    """Join cleaned cohorts by name, without the samples that they share, and link their patients."""
    data = _concatenate_datasets(datasets, study)
    names = pd.Series(
        [name for dataset in datasets.values() for name in get_patient_names(dataset)], data.ids
    )
    data = _drop_shared_samples(data, datasets)
    return replace(data, groups=link_patients(data, datasets, names[data.ids], study.shared_patients))


def restrict_cleanings(
    cohorts: dict[str, Cohort], cleanings: dict[str, CleaningConfig], study: CleaningConfig
) -> dict[str, CleaningConfig]:
    """Restrict each cohort's config to its columns and genes. Raise for a name that no cohort has."""
    names_by_cohort = {
        name: set(
            map(
                normalize_text,
                [*cohort.samples, *cohort.annotation_columns, *cohort.features, *cohort.symbols.values()],
            )
        )
        for name, cohort in cohorts.items()
    }
    all_names = set().union(*names_by_cohort.values())
    for key in COLUMN_KEYS:
        if unknown := [column for column in getattr(study, key) if normalize_text(column) not in all_names]:
            raise FoldwiseError(f"`{key}` names {format_names(unknown)}, which no cohort has.")
    return {name: _restrict_to_columns(cleanings[name], names_by_cohort[name]) for name in cohorts}


def _restrict_to_columns(cleaning: CleaningConfig, columns: set[str]) -> CleaningConfig:
    changes: dict[str, Any] = {}
    for key in COLUMN_KEYS:
        configured = getattr(cleaning, key)
        present = tuple(column for column in configured if normalize_text(column) in columns)
        changes[key] = (
            {column: configured[column] for column in present} if isinstance(configured, dict) else present
        )
    return replace(cleaning, **changes)


def _concatenate_datasets(datasets: dict[str, Dataset], study: CleaningConfig) -> Dataset:
    members = list(datasets.values())
    cohort_names = np.repeat(list(datasets), [len(dataset.ids) for dataset in members])
    ids = pd.Index(np.concatenate([dataset.ids for dataset in members]), dtype=str, name=members[0].ids.name)
    ids = (pd.Index(cohort_names) + ":" + ids).rename(ids.name) if ids.has_duplicates else ids
    labels = [_merge_classes(datasets, level) for level in range(len(members[0].classes))]
    reader = None
    columns: list[dict[str, Any]] = []
    if members[0].cohort.kind == "table":
        table = _join_tables(members, ids)
        cohort, reader, columns = parse_table_features(
            table,
            replace(
                _restrict_to_columns(study, set(map(normalize_text, table.samples))),
                labels=(),
                group=None,
                batch=None,
                confounders=(),
            ),
        )
    elif len(labels) > 1:
        raise FoldwiseError("`cohorts` of expression or counts take one label. Choose one of the two.")
    else:
        cohort = _join_genes(members, ids)
    origins = {name: dataset.cohort.origin for name, dataset in datasets.items()}
    origin = {
        "source": ", ".join(cohort_origin["source"] for cohort_origin in origins.values()),
        "simulated": any(cohort_origin.get("simulated") for cohort_origin in origins.values()),
        "checksums": {
            f"{name}: {file}": checksum
            for name in datasets
            for file, checksum in origins[name]["checksums"].items()
        },
        "cohorts": origins,
    }
    notes = [f"{name}: {note}" for name, dataset in datasets.items() for note in dataset.cohort.notes]
    findings = [
        finding._replace(subject=f"{finding.subject} in {name}")
        for name, dataset in datasets.items()
        for finding in dataset.findings
        if finding.check != "small_class"  # the cohorts together may have enough
    ]
    is_weighted = any(dataset.is_overlap_weighted for dataset in members)
    return Dataset(
        cohort=replace(
            cohort,
            origin=origin,
            notes=(*notes, *cohort.notes),
            exclusions=tuple(row for dataset in members for row in dataset.cohort.exclusions),
        ),
        target=ClassificationTarget(
            members[0].label_names,
            [names for names, _ in labels],
            np.column_stack([codes for _, codes in labels]),
        ),
        groups=_concatenate_groups(members),
        batch=None,
        nuisance=block_diag(*(dataset.nuisance for dataset in members)),
        cleaning=replace(study, batch=None, confounders=()),
        scale="log2",
        zeros_are_missing=False,
        reader=reader,
        columns=columns,
        overlap_weights=np.concatenate([dataset.weights for dataset in members]) if is_weighted else None,
        demographic_weights=_concatenate_demographic_weights(members),
        demographic_names=tuple(
            dict.fromkeys(name for dataset in members for name in dataset.demographic_names)
        ),
        sample_cohorts=pd.Series(cohort_names, ids, name="cohort"),
        cohort_measurement_types={
            name: (dataset.cohort.kind, dataset.scale) for name, dataset in datasets.items()
        },
        findings=tuple(sort_by_severity(findings)),
        reader_options=ReaderOptions(
            "sum"
            if any(dataset.cleaning.transcript_counts == "sum" for dataset in members)
            else "scaled_tpm",
            all(dataset.reader_options.use_declared_scale for dataset in members),
            {
                name: uses_labels
                for dataset in members
                for name, uses_labels in dataset.reader_options.uses_labels.items()
            },
        ),
    )


def _merge_classes(datasets: dict[str, Dataset], level: int) -> tuple[list[str], Ints]:
    """Return the joined class names, in their first spelling, and the class code of each row.

    One cohort must have all classes. Otherwise synonyms could become separate classes.
    """
    keys = {
        name: list(map(normalize_class_name, dataset.classes[level])) for name, dataset in datasets.items()
    }
    spelling: dict[str, str] = {}
    for name, dataset in datasets.items():
        spelling = dict(zip(keys[name], dataset.classes[level], strict=True)) | spelling
    order = list(dict.fromkeys(key for cohort_keys in keys.values() for key in cohort_keys))
    if max(map(len, keys.values())) < max(len(order), 2):
        class_listing = "\n".join(
            f"{name}: {format_names(dataset.classes[level])}" for name, dataset in datasets.items()
        )
        raise FoldwiseError(
            "No cohort has all the classes, so they cannot be told from the cohorts' own "
            f"differences.\n{class_listing}\n"
            "If these are wordings of the same classes, give them one name each under `classes`."
        )
    codes = [
        np.array([*map(order.index, keys[name]), -1])[dataset.targets[:, level]]
        for name, dataset in datasets.items()
    ]
    return [spelling[key] for key in order], np.concatenate(codes)


def _concatenate_demographic_weights(datasets: Sequence[Dataset]) -> Floats | None:
    if all(dataset.demographic_weights is None for dataset in datasets):
        return None
    return np.concatenate(
        [
            dataset.weights if dataset.demographic_weights is None else dataset.demographic_weights
            for dataset in datasets
        ]
    )


def _concatenate_groups(datasets: Sequence[Dataset]) -> Ints:
    """Concatenate the patient codes, assuming that no patient is in two cohorts."""
    starts = np.cumsum([0, *(len(dataset.ids) for dataset in datasets[:-1])])
    groups = np.concatenate([dataset.groups + start for dataset, start in zip(datasets, starts, strict=True)])
    return pd.factorize(groups)[0]


def _join_tables(datasets: Sequence[Dataset], ids: pd.Index) -> Cohort:
    """Concatenate the tables, without any column that is a label, group or batch in one of them."""
    spelling: dict[str, str] = {}
    for dataset in datasets:
        spelling = {normalize_feature_name(name): name for name in dataset.cohort.samples} | spelling
    excluded_keys = {
        normalize_feature_name(entry["column"])
        for dataset in datasets
        for entry in dataset.columns
        if entry["type"] == "excluded"
    }
    frames = [
        dataset.cohort.samples.rename(columns=lambda name: spelling[normalize_feature_name(name)])
        for dataset in datasets
    ]
    samples = pd.concat(frames).fillna("").set_axis(ids)
    return Cohort(
        "table",
        np.empty((len(ids), 0)),
        [],
        samples.loc[:, [normalize_feature_name(name) not in excluded_keys for name in samples]],
    )


def _join_genes(datasets: Sequence[Dataset], ids: pd.Index) -> Cohort:
    """Join by feature id on a single platform, and otherwise by gene, averaging its probes."""
    cohorts = [dataset.cohort for dataset in datasets]
    shared_ids = set(cohorts[0].features).intersection(*(cohort.features for cohort in cohorts))
    by_id = all(
        len(shared_ids) > MIN_SHARED_ID_FRACTION * len(cohort.features)
        and np.mean([cohort.symbols.get(name) == cohorts[0].symbols.get(name) for name in shared_ids]) > 0.5
        for cohort in cohorts
    )
    features: dict[str, str] = {}
    symbols: dict[str, str] = {}
    aliases: dict[str, list[str]] = {}
    sources = []
    for cohort in cohorts:
        columns_by_name = defaultdict(list)
        for column, feature in enumerate(cohort.features):
            name = feature if by_id else _get_gene_name(cohort, feature)
            if normalize_text(name) not in EXTENDED_MISSING_TOKENS:
                name = features.setdefault(normalize_feature_name(name), name)
                columns_by_name[name].append(column)
                if feature in cohort.aliases:
                    aliases[name] = cohort.aliases[feature]
                if by_id and feature in cohort.symbols:
                    symbols[name] = cohort.symbols[feature]
        sources.append(columns_by_name)
    values = [
        gather_features(cohort.values, [columns_by_name.get(name, []) for name in features.values()])
        for cohort, columns_by_name in zip(cohorts, sources, strict=True)
    ]
    shared_count = len(set(sources[0]).intersection(*sources))
    note = (
        f"The cohorts were joined by {'id' if by_id else 'gene'}: {len(features):,} in any, {shared_count:,} "
        "in all."
    )
    samples = pd.concat([cohort.samples for cohort in cohorts]).fillna("").set_axis(ids)
    return Cohort(
        "expression",
        np.vstack(values),
        list(features.values()),
        samples,
        symbols,
        notes=(note,),
        aliases=aliases,
    )


def _get_gene_name(cohort: Cohort, feature: str) -> str:
    """Return the gene name of `feature`, or "" for a row number or a probe without a symbol."""
    if feature in cohort.aliases:
        return cohort.aliases[feature][0]
    unnamed = feature.isdecimal() or len(cohort.symbols) > len(cohort.features) / 2
    return cohort.symbols.get(feature, "" if unnamed else feature)


def _drop_shared_samples(data: Dataset, datasets: dict[str, Dataset]) -> Dataset:
    """Keep a sample that occurs in several cohorts only in the first of them."""
    assert data.sample_cohorts is not None
    rows = {name: np.flatnonzero(data.sample_cohorts == name) for name in datasets}
    keep_mask = np.ones(len(data.ids), dtype=bool)
    findings = []
    for index, (name, dataset) in enumerate(datasets.items()):
        for earlier in list(datasets)[:index]:
            earlier_values, values = _select_comparable_values(
                data.cohort.values[rows[earlier]], data.cohort.values[rows[name]]
            )
            shared = (
                find_shared_samples(
                    replace(datasets[earlier].cohort, values=earlier_values), list(dataset.ids), values
                )
                if earlier_values.size
                else {}
            )
            keep_mask[rows[name][dataset.ids.isin(list(shared))]] = False
            if shared:
                detail = (
                    f"{len(shared):,} samples are in {earlier} too, and count only there: "
                    f"{format_names(shared)}."
                )
                findings.append(Finding("shared_samples", "info", name, detail))
        if not keep_mask[rows[name]].any():
            raise FoldwiseError(
                f"Every sample of {name!r} is in an earlier cohort too. Remove it from `cohorts`."
            )
    if keep_mask.all():
        return data
    return replace(
        data,
        cohort=data.cohort.filter_samples(keep_mask, "also in another cohort").add_notes(
            *(f"{finding.subject}: {finding.detail}" for finding in findings)
        ),
        target=data.target.take(keep_mask),
        groups=pd.factorize(data.groups[keep_mask])[0],
        nuisance=data.nuisance[keep_mask],
        overlap_weights=data.weights[keep_mask] if data.is_overlap_weighted else None,
        demographic_weights=None if data.demographic_weights is None else data.demographic_weights[keep_mask],
        sample_cohorts=data.sample_cohorts[keep_mask],
        findings=(*data.findings, *findings),
    )


def _select_comparable_values(first: Floats, second: Floats) -> list[Floats]:
    columns = np.flatnonzero(~(np.isnan(first).all(axis=0) | np.isnan(second).all(axis=0)))
    columns = columns[select_even_indices(len(columns), MAX_COMPARED_FEATURES)]
    return [impute_sample_limits(values[:, columns]) for values in (first, second)]
