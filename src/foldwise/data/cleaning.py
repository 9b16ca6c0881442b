"""Builds a `Dataset` from a raw cohort: selects samples, parses features and encodes labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.cohort import Cohort, Scale
from foldwise.core.errors import FoldwiseError, format_names, suggest_name
from foldwise.core.reader_options import ReaderOptions
from foldwise.core.settings import CleaningConfig, ColumnSpec, get_column_name
from foldwise.core.text import get_missing_tokens, normalize_text
from foldwise.data.confounders import UNKNOWN_LEVEL, parse_confounder
from foldwise.data.dataset import NO_SUBCLASS_SUFFIX, Dataset
from foldwise.data.duplicates import group_exact_duplicates
from foldwise.data.labels import (
    assign_classes,
    clear_missing_values,
    get_column_values,
    get_label_values,
    reject_measurement,
)
from foldwise.data.sample_filter import apply_sample_filters
from foldwise.data.scale import to_log2
from foldwise.data.table import TableReader, infer_table_schema
from foldwise.outcomes.classification import ClassificationTarget
from foldwise.sources.measurement import are_zeros_missing, infer_scale

MAX_CLASSES = 50
MAX_LEVELS = 500  # of a batch or a covariate: each is a column of the design
DOMINANT_FRACTION = 0.9


def clean_cohort(cohort: Cohort, settings: CleaningConfig) -> Dataset:
    """Filter the samples of `cohort`, parse its features, and encode labels, patients and covariates.

    Raises:
        FoldwiseError: If `settings` does not fit the cohort, or leaves no sample or feature.
    """
    if settings.simulated:
        cohort = replace(cohort, origin={**cohort.origin, "simulated": True})
        cohort = cohort.add_notes("The config declares these values simulated.")
    cohort, labels = select_labelled_samples(apply_sample_filters(cohort, settings), settings)
    if leaf_classes := _find_classes_without_subclass(labels):
        parents = labels.iloc[:, 0]
        subclasses = labels.iloc[:, 1]
        subclasses = subclasses.mask(
            parents.isin(leaf_classes) & (subclasses == ""), parents + NO_SUBCLASS_SUFFIX
        )
        labels = labels.assign(**{labels.columns[1]: subclasses})
        cohort = cohort.add_notes(
            f"Without subclasses, each of these is its own: {format_names(leaf_classes)}."
        )
    classes = [
        _get_class_names(labels[name], None if level else settings.classes, settings.allow_missing_classes)
        for level, name in enumerate(labels)
    ]
    targets = np.column_stack(
        [pd.Index(names).get_indexer(labels[name]) for name, names in zip(labels, classes, strict=True)]
    )
    for name in labels:
        counts = labels[name][labels[name] != ""].value_counts()
        summary = ", ".join(f"{class_name} {count:,}" for class_name, count in counts.items())
        cohort = cohort.add_notes(f"{name}: {summary}.")

    reader = None
    columns: list[dict[str, Any]] = []
    if cohort.kind == "table":
        cohort, reader, columns = parse_table_features(cohort, settings)
    else:
        cohort = _select_matrix_features(cohort, settings)
    # If the config overrides the scale that the training file declares, it does so for new files too.
    use_declared_scale = (
        None in (settings.scale, cohort.declared_scale) or settings.scale == cohort.declared_scale
    )
    # Counts are not transformed here: their normalisation is fitted, so it belongs inside the fold.
    scale: Scale = "as_is"
    zeros_are_missing = False
    if cohort.kind == "expression":
        cohort, scale, zeros_are_missing = _convert_to_log_scale(cohort, settings.scale)
    if not cohort.features:
        raise FoldwiseError("No column is left to predict from. Check `drop`, and that `kind` is right.")
    patients = encode_patients(cohort, settings)
    groups = patients if settings.ungrouped else merge_groups(patients, group_exact_duplicates(cohort.values))
    if merged_count := patients.max() - groups.max():
        cohort = cohort.add_notes(
            f"{merged_count:,} samples repeat another's values exactly, and stay in its fold."
        )

    batch = (
        None
        if settings.batch is None
        else get_annotation_values(cohort, settings.batch, settings).replace("", UNKNOWN_LEVEL)
    )
    terms = [_encode_covariate(get_annotation_values(cohort, name, settings)) for name in settings.covariates]
    if batch is not None:
        terms.append(_encode_levels(batch, "batch"))
    for name in settings.confounders:
        texts = get_annotation_values(cohort, name, settings)
        column = parse_confounder(texts)
        terms.append(
            _encode_levels(texts, "confounders") if column.numbers is None else column.build_design()
        )
    return Dataset(
        cohort=cohort,
        target=ClassificationTarget(list(labels), classes, targets),
        groups=groups,
        batch=batch,
        nuisance=np.column_stack([np.empty((len(targets), 0)), *terms]),
        cleaning=settings,
        scale=scale,
        zeros_are_missing=zeros_are_missing,
        reader=reader,
        columns=columns,
        reader_options=ReaderOptions(
            settings.transcript_counts, use_declared_scale, cohort.origin.get("uses_labels", {})
        ),
    )


def select_labelled_samples(cohort: Cohort, settings: CleaningConfig) -> tuple[Cohort, pd.DataFrame]:
    """Return the samples that have a label and a measurement, and their labels (a column per label)."""
    texts = [get_label_values(cohort, spec, settings.missing) for spec in settings.labels]
    names = [str(cohort.get_column(get_column_name(spec)).name) for spec in settings.labels]
    if len(set(names)) < len(names):
        names[1] += " (2)"
    labels = pd.DataFrame(
        {
            name: assign_classes(text, None if level else settings.classes, settings.missing)
            for level, (name, text) in enumerate(zip(names, texts, strict=True))
        }
    )
    is_labelled = (labels.iloc[:, :1] if settings.classes else labels).ne("").any(axis=1).to_numpy()
    if not is_labelled.any():
        cause = "No pattern under `classes` matches" if settings.classes else "There is no label in"
        spec = settings.labels[0]
        pattern_clause = (
            "" if isinstance(spec, str) or "pattern" not in spec else f", read by {spec['pattern']!r}"
        )
        raise FoldwiseError(
            f"{cause} {names[0]!r}{pattern_clause}.\nIts values are "
            f"{format_names(cohort.get_column(names[0]).unique())}."
        )
    for name in settings.classes or ():
        value_counts = texts[0][labels.iloc[:, 0] == name].value_counts()
        if len(value_counts):
            summary = format_names(f"{text} ({count:,})" for text, count in value_counts.items())
            cohort = cohort.add_notes(f"The class {name!r} took {summary}.")
    if not is_labelled.all():
        values = format_names(texts[0][~is_labelled].unique())
        cohort = cohort.add_notes(
            f"{(~is_labelled).sum():,} samples have no class and are left out ({names[0]} is {values})."
        )
    if cohort.features and (is_empty := is_labelled & np.isnan(cohort.values).all(axis=1)).any():
        cohort = cohort.add_notes(
            f"{format_names(cohort.samples.index[is_empty])} have no values and are left out."
        )
    else:
        is_empty = np.zeros(len(is_labelled), bool)
    cohort = cohort.filter_samples(is_labelled, "in none of the classes").filter_samples(
        ~is_empty[is_labelled], "without measurements"
    )
    return cohort, labels[is_labelled & ~is_empty]


def _find_classes_without_subclass(labels: pd.DataFrame) -> list[str]:
    """Find the classes without a subclass, such as the controls beside a disease's subtypes.

    Summing subclass probabilities would never predict them.
    """
    if labels.shape[1] == 1 or labels.nunique().max() > MAX_CLASSES + 1:
        return []
    crosstab = labels.value_counts().unstack(fill_value=0).drop(index="", errors="ignore")
    if crosstab.empty or "" not in crosstab or crosstab.shape[1] == 1:
        return []
    subclass_counts = crosstab.drop(columns="")
    parent_classes = set(subclass_counts.idxmax()[subclass_counts.any()])
    return [
        name
        for name in crosstab.index[crosstab[""] >= DOMINANT_FRACTION * crosstab.sum(axis=1)]
        if name not in parent_classes
    ]


def _get_class_names(
    labels: pd.Series, configured: dict[str, str] | None, allow_missing_classes: bool
) -> list[str]:
    observed = sorted(set(labels.unique()) - {""})
    if allow_missing_classes and configured:
        return [name for name in configured if name in observed]
    if unmatched := [name for name in configured or () if name not in observed]:
        raise FoldwiseError(
            f"No sample's {labels.name!r} matches the pattern of {format_names(unmatched)}.\n"
            "Fix it under `classes`, or remove the class. `foldwise init` lists a column's values."
        )
    min_class_count = 1 if allow_missing_classes else 2
    if len(observed) < min_class_count:
        raise FoldwiseError(
            f"{labels.name!r} has one class only ({format_names(observed)}), and a classifier needs two.\n"
            "Choose another `label`, or widen `where` and `classes`. `foldwise init` lists the possible "
            "labels."
        )
    if not configured:
        reject_measurement(labels)
    if len(observed) > MAX_CLASSES or 2 * len(observed) > (labels != "").sum():
        raise FoldwiseError(
            f"{labels.name!r} has {len(observed):,} different values in {len(labels):,} samples "
            f"({format_names(observed, 3)}), "
            f"too many to be classes (at most {MAX_CLASSES}).\n"
            "Choose another `label`, or group the values under `classes`."
        )
    return list(configured or observed)


def parse_table_features(
    cohort: Cohort, settings: CleaningConfig
) -> tuple[Cohort, TableReader, list[dict[str, Any]]]:
    """Parse a table's feature columns. Return the typed cohort, its reader and a summary per column."""
    non_feature_specs = [
        *settings.labels,
        settings.group,
        settings.batch,
        *settings.confounders,
        *settings.drop,
    ]
    excluded = [str(cohort.get_column(get_column_name(spec)).name) for spec in non_feature_specs if spec]
    keep_keys = set(map(normalize_text, settings.keep))
    excluded += [name for name in cohort.annotation_columns if normalize_text(name) not in keep_keys]
    reader, columns, notes = infer_table_schema(
        cohort.samples,
        [name for name in excluded if name in cohort.samples],
        settings.missing,
        settings.encode,
        settings.types,
        settings.keep,
    )
    typed = replace(
        cohort, values=reader.read(cohort.samples), features=reader.features, levels=reader.levels
    )
    return typed.add_notes(*notes), reader, columns


def _select_matrix_features(cohort: Cohort, settings: CleaningConfig) -> Cohort:
    """Validate `drop` and `keep` for an expression or count matrix, and apply `drop`."""
    if settings.types or settings.encode:
        raise FoldwiseError(
            f"`types` and `encode` are for tables, and this is {cohort.kind}. Add `kind: table`."
        )
    if settings.drop or settings.keep:
        feature_keys = [
            {normalize_text(feature), normalize_text(cohort.symbols.get(feature, ""))}
            for feature in cohort.features
        ]
        valid_keys = set(map(normalize_text, [*cohort.samples, *cohort.annotation_columns])).union(
            *feature_keys
        )
        for key, listed in (("drop", settings.drop), ("keep", settings.keep)):
            if unknown := [name for name in listed if normalize_text(name) not in valid_keys]:
                hint = suggest_name(unknown[0], valid_keys)
                raise FoldwiseError(f"`{key}` names {unknown[0]!r}, which is no column or feature. {hint}")
        dropped = set(map(normalize_text, settings.drop))
        kept_indices = [index for index, names in enumerate(feature_keys) if not names & dropped]
        cohort = replace(
            cohort,
            values=cohort.values[:, kept_indices],
            features=[cohort.features[index] for index in kept_indices],
        )
    if missing_count := int(np.isnan(cohort.values).sum()):
        cohort = cohort.add_notes(
            f"{missing_count:,} values are missing: limma leaves them out, and models get the training rows' "
            "typical value."
        )
    return cohort


def _convert_to_log_scale(cohort: Cohort, configured_scale: Scale | None) -> tuple[Cohort, Scale, bool]:
    """Return the cohort on the log2 scale, its original scale, and whether zeros mean missing."""
    values = cohort.values
    if configured_scale:
        scale, evidence = configured_scale, "the config says so"
    elif cohort.declared_scale:
        scale, evidence = cohort.declared_scale, "the file shows it"
    else:
        scale, evidence = infer_scale(
            np.where(values == 0, np.nan, values) if cohort.zero_is_missing else values
        )
    zeros_are_missing = cohort.zero_is_missing or (scale == "linear" and are_zeros_missing(values))
    action = "They are left as they are" if scale in ("log2", "as_is") else "They are put on the log2 scale"
    cohort = cohort.add_notes(f"The values' `scale` is {scale}: {evidence}. {action}.")
    if zeros_are_missing:
        cause = "the format writes them so" if cohort.zero_is_missing else "all other values are far higher"
        cohort = cohort.add_notes(f"{(values == 0).sum():,} zeros count as missing: {cause}.")
        values = np.where(values == 0, np.nan, values)
    elif scale == "linear" and (non_positive_count := int((values <= 0).sum())):
        cohort = cohort.add_notes(
            f"{non_positive_count:,} values of zero or less count as too faint to measure."
        )
    return replace(cohort, values=to_log2(values, scale)), scale, zeros_are_missing


def get_annotation_values(cohort: Cohort, spec: ColumnSpec, settings: CleaningConfig) -> pd.Series:
    """Return the column `spec` with "" for missing values. Raise if all are missing."""
    values = clear_missing_values(get_column_values(cohort, spec), get_missing_tokens(settings.missing))
    if (values == "").all():
        cause = "is empty" if isinstance(spec, str) else f"never matches {spec.get('pattern')!r}"
        raise FoldwiseError(
            f"{get_column_name(spec)!r} {cause}.\n"
            f"Its values are {format_names(cohort.get_column(get_column_name(spec)).unique())}."
        )
    return values


def encode_patients(cohort: Cohort, settings: CleaningConfig) -> Ints:
    """Return a patient code per sample. A sample with a missing `group` gets a unique code."""
    row_indices = np.arange(len(cohort.samples))
    if settings.group is None:
        return row_indices
    names = get_annotation_values(cohort, settings.group, settings)
    codes = pd.factorize(names.mask(names == ""))[0]
    return pd.factorize(np.where(codes == MISSING_CLASS, -1 - row_indices, codes))[0]


def merge_groups(first: Ints, second: Ints) -> Ints:
    """Return group codes in which rows are together if they are in `first` or in `second`, transitively."""
    second = first.max() + 1 + pd.factorize(second)[0]
    adjacency = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return pd.factorize(connected_components(adjacency, directed=False)[1][first])[0]


def _encode_covariate(column: pd.Series) -> Floats:
    """Return design columns. Missing numbers get an indicator, so nothing is imputed from other rows."""
    numbers = pd.to_numeric(column.mask(column == ""), errors="coerce")
    non_numeric = column[~np.isfinite(numbers) & (column != "")]
    if non_numeric.empty:
        return np.column_stack([numbers.fillna(0), numbers.isna()]).astype(float)
    if numbers.nunique() > max(non_numeric.nunique(), 2):
        raise FoldwiseError(
            f"The covariate {column.name!r} is numeric but for {format_names(non_numeric.unique())}.\n"
            "List those under `missing`."
        )
    return _encode_levels(column, "covariates")


def _encode_levels(column: pd.Series, key: str) -> Floats:
    """Return dummy columns without the first level. `key` is the config key for the error message."""
    if column.nunique() > min(MAX_LEVELS, DOMINANT_FRACTION * len(column)):
        raise FoldwiseError(
            f"{column.name!r} has {column.nunique():,} different values in {len(column):,} samples, too many "
            f"to adjust for (at most {MAX_LEVELS}, and shared by samples).\n"
            f"Remove it from `{key}`. If it names the patient, give it as `group`."
        )
    return pd.get_dummies(column, drop_first=True).to_numpy(float)
