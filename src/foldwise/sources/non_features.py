"""Detect control probes, technical values and sample attributes among an assay's numeric features."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Floats, Mask
from foldwise.core.cohort import Cohort
from foldwise.core.errors import format_names
from foldwise.core.moments import select_even_indices
from foldwise.sources import names
from foldwise.sources.names import SourceHints
from foldwise.sources.number_parsing import detect_numeric_columns
from foldwise.sources.text_table import TextTable

# The patterns are RE2, since Arrow matches them against up to a million feature ids.
CONTROL_PROBE = (
    r"(pos|neg)[_.][a-h]([ .]?[(.][\d.]+\)?)?|lig_(pos|neg)_[a-c]|negprb\d*|negprobe.*"  # NanoString
    r"|affx[-._][a-z].*"  # Affymetrix; `Affx-123` is a SNP
    r"|(ge_)?(bright|dark)corner\d*|\([-+]\)(e1a_r60|3xslv1).*"  # Agilent
    r"|ercc[-._]\d{5}.*|sirv\d+|unisp\d.*|.*spike[ ._-]?in([^a-z].*)?"
    r"|(pos(itive)?|neg(ative)?|inc(ubation)?|det(ection)?|amp(lification)?|ext(ension)?|hyb(ridi[sz]ation)?)"
    r"[ ._-]?(ctrl|control)([ ._-]?(\d+|[a-h]))?"
)
# Spike-ins from another species, which are genes in a study of that species.
FOREIGN_MIRNA = r"(cel|ath|osa)[-._]mir.*"
PROBE_CLASS_HEADING = re.compile(
    r"(code|probe|analyte|feature)?[ ._-]?(class|type)([ ._-]?name)?|status|control[ ._-]?type", re.IGNORECASE
)
CONTROL_CLASS = (
    r"(pos(itive)?|neg(ative)?)([ ._-]?(ctrl|control))?\d?|control.*|spike[ ._-]?in|ligation|binding"
    r"|purification|hybridi[sz]ation control.*|spuriomer|non-biotin|non-cleavable"
)
TECHNICAL_VALUE = (
    r"(slide|plate|chip|array|scanner|sentrix|cartridge|flow[ ._-]?cell|lane|well|run|injection|batch|lot)"
    r"[ ._-]?(id|no\.?|nr|num(ber)?|position|order|barcode|(run)?date)"
    r"|slide|plate|well|lane|injection|batch|sub[ ._-]?array|barcode(2d)?"
    r"|(?-i:.*[a-z]{2}I[dD])|.*[a-z][ ._]id"  # `SiteId`, but not the gene `BID`
    r"|(?-i:Run|RUN)"  # `run` is a gene of Drosophila
    r"|.*(scal(e|ing)|size|norm(ali[sz]ation)?|dilution|correction)[ ._-]?factors?([ ._-]?\d+)?"
    r"|.*norm[ ._-]?scale.*|anmlfractionused.*|(percent)?[ ._-]?dilution|row[ ._-]?check"
    r"|lib(rary)?[ ._-]?size|(total|mapped)[ ._-]?(reads|counts)|(read|sequencing)[ ._-]?depth"
    r"|binding[ ._-]?density|fov[ ._-]?count(ed)?|qc[ ._-]?(warning|flag|deviation|status).*"
)
# Stricter than `names.SAMPLE_ANNOTATION_PATTERN`, which matches the protein `Group XV phospholipase A2`.
SAMPLE_ATTRIBUTE = rf"{names.CLASS_NAME.pattern}|(age|sex|gender|bmi)([ ._]?[(\[].*|[ ._](at .*|years?))?"
MAX_CONTROL_FRACTION = 0.5  # of the rows
MAX_FOREIGN_FRACTION = 0.25  # of the features
MAX_CODE = 9
MIN_CODED_SAMPLES = 6
MAX_CODED_FEATURES = 3
MAX_CLINICAL_FRACTION = 1 / 3  # of the columns of a table that holds one assay


def match_names(texts: Sequence[str], pattern: str) -> Mask:
    """Mark the `texts` that match the RE2 `pattern` in full, in any letter case."""
    matches = pc.match_substring_regex(pa.array(texts, pa.string()), f"^(?:{pattern})$", ignore_case=True)
    return matches.to_numpy(zero_copy_only=False)


def find_declared_controls(probe_annotation: TextTable) -> Mask:
    """Mark the rows that a column of probe classes, such as NanoString's `CodeClass`, calls controls."""
    is_control = np.zeros(probe_annotation.row_count, dtype=bool)
    for index, heading in enumerate(probe_annotation.header):
        classes = probe_annotation.get_texts(index)
        if re.fullmatch(r"control[ ._-]?type", heading, re.IGNORECASE):
            is_control |= match_names(classes, f"-?1|{CONTROL_CLASS}")
        elif PROBE_CLASS_HEADING.fullmatch(heading) or "Endogenous" in classes:
            declared = match_names(classes, CONTROL_CLASS)
            # A column that holds only `positive` and `negative` gives the ion mode.
            if declared.mean() <= MAX_CONTROL_FRACTION or "Endogenous" in classes:
                is_control |= declared
    return is_control


def find_control_probes(feature_names: Sequence[str]) -> Mask:
    """Mark the control probes and spike-ins by name. Housekeeping genes are not among them."""
    is_control = match_names(feature_names, CONTROL_PROBE)
    is_foreign = match_names(feature_names, FOREIGN_MIRNA)
    if is_foreign.sum() <= MAX_FOREIGN_FRACTION * len(is_foreign):
        return is_control | is_foreign
    return is_control


def remove_non_features(cohort: Cohort, hints: SourceHints, declared_controls: Mask | None = None) -> Cohort:
    """Drop an assay's control probes, and move technical values and coded classes to `samples`.

    Features under `hints.keep` stay. In prediction, the model's features and all control probes stay,
    since the model may match a probe by another name and ignores those that it does not use.
    """
    features = cohort.features
    is_annotation = match_names(features, f"{TECHNICAL_VALUE}|{SAMPLE_ATTRIBUTE}")
    is_control = np.zeros(len(features), dtype=bool)
    if not hints.features:
        is_annotation |= _find_coded_features(cohort.values, features)
        is_control = find_control_probes(features)
        if declared_controls is not None:
            is_control |= declared_controls
    for index in np.flatnonzero(is_annotation | is_control):
        spellings = (features[index], cohort.symbols.get(features[index], features[index]))
        if any(hints.should_keep(name) or hints.is_model_feature(name) for name in spellings):
            is_annotation[index] = is_control[index] = False
    is_removed = is_annotation | is_control
    if not is_removed.any() or is_removed.all():
        return cohort

    annotations = {
        features[index]: [f"{value:.15g}" if np.isfinite(value) else "" for value in cohort.values[:, index]]
        for index in np.flatnonzero(is_annotation)
        if features[index] not in cohort.samples
    }
    samples = cohort.samples.join(pd.DataFrame(annotations, index=cohort.samples.index, dtype=str))
    descriptions = []
    for mask, description in (
        (is_control, "control probe(s)"),
        (is_annotation & ~is_control, "description(s) of the samples"),
    ):
        if mask.any():
            examples = format_names((features[index] for index in np.flatnonzero(mask)), 6)
            descriptions.append(f"{mask.sum():,} {description} ({examples})")
    removed_names = {features[index] for index in np.flatnonzero(is_removed)}
    return replace(
        cohort,
        values=cohort.values.compress(~is_removed, axis=1),
        features=[name for name in features if name not in removed_names],
        samples=samples,
        annotation_columns=tuple(sorted(removed_names)),
        symbols={name: symbol for name, symbol in cohort.symbols.items() if name not in removed_names},
    ).add_notes(f"Left out of the features, unless listed under `keep`: {' and '.join(descriptions)}.")


def _find_coded_columns(values: Floats) -> Mask:
    """Mark the columns whose values are all single digits or missing."""
    is_code = (values == np.round(values)) & (np.abs(values) <= MAX_CODE)
    return (is_code | np.isnan(values)).all(axis=0)


def _find_coded_features(values: Floats, features: Sequence[str]) -> Mask:
    """Mark class codes under any name: words whose values are repeated digits, in a matrix of measurements.

    A matrix of counts or genotypes has many such features, and then none is marked.
    """
    is_coded = np.zeros(len(features), dtype=bool)
    if len(values) < MIN_CODED_SAMPLES:
        return is_coded
    candidates = np.flatnonzero(_find_coded_columns(values[select_even_indices(len(values), 50)]))
    if len(candidates) > min(MAX_CODED_FEATURES, len(features) / 5):
        return is_coded
    for index in candidates[_find_coded_columns(values[:, candidates])]:
        column = values[:, index]
        _, code_counts = np.unique(column[~np.isnan(column)], return_counts=True)
        is_repeated = len(code_counts) > 1 and code_counts.min() > max(1, len(column) / 20)
        is_coded[index] = is_repeated and bool(names.PHRASE_PATTERN.fullmatch(features[index]))
    return is_coded


def is_assay_table(table: TextTable, hints: SourceHints) -> bool:
    """Whether a table holds one assay's measurements, with few columns of text, codes or demographics."""
    columns = [
        index
        for index, is_technical in enumerate(match_names(table.header, TECHNICAL_VALUE))
        if not is_technical and not hints.is_annotation(table.header[index])
    ]
    if not columns:
        return False
    table = table.select(columns)
    is_clinical = ~detect_numeric_columns(table, hints.missing) | match_names(table.header, SAMPLE_ATTRIBUTE)
    distinct_cells = [table.get_array(index).unique().to_pylist() for index in range(len(columns))]
    is_coded = np.array([match_names(cells, r"\d(\.0)?|\D*").all() for cells in distinct_cells])
    if not (is_coded | is_clinical).all() or is_clinical.any():  # genotypes are all codes
        is_clinical |= is_coded
    return bool(is_clinical.mean() <= MAX_CLINICAL_FRACTION)


def find_technical_columns(table: TextTable, hints: SourceHints) -> list[str]:
    """The headings of the control probes and technical values in a table, if it holds one assay."""
    is_technical = match_names(table.header, TECHNICAL_VALUE) | find_control_probes(table.header)
    if not is_technical.any() or not is_assay_table(table, hints):
        return []
    return [table.header[index] for index in np.flatnonzero(is_technical)]


def mark_annotation_columns(
    cohort: Cohort, columns: Sequence[str], reason: str, hints: SourceHints
) -> Cohort:
    """Add `columns` of a table to `annotation_columns`, with a note that gives `reason`."""
    columns = [name for name in columns if not hints.should_keep(name) and not hints.is_model_feature(name)]
    if not columns:
        return cohort
    return replace(cohort, annotation_columns=(*cohort.annotation_columns, *columns)).add_notes(
        f"Left out of the features, unless listed under `keep`: {reason} ({format_names(columns, 20)})."
    )
