"""Removes from a table's reader, and from a study's notes, the values that fewer than 5 patients share."""

import ast
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec import structs

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.privacy import MIN_PATIENTS, count_patients_by_code, find_disclosive_columns
from foldwise.core.text import EXTENDED_MISSING_TOKENS, NUMBER_PATTERN, normalize_text
from foldwise.data.column_types import ColumnSchema
from foldwise.data.dataset import Dataset
from foldwise.data.table import TableReader

POOLED_LEVEL = "(other)"
REDACTED = "(a rare value)"
QUOTED_TEXT = re.compile(r"""(?<!\w)('(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*")(?!\w)""")
MIN_TRUNCATED_LENGTH = 40  # messages cut a long cell to this many characters or more


def restrict_reader(reader: TableReader, values: Floats, groups: Ints) -> TableReader:
    """Pool each column's rare categories, and drop the columns that too few patients inform.

    Args:
        reader: The reader as inferred from the whole table.
        values: What it reads from that table, rows x columns.
        groups: Each row's patient.
    """
    columns = []
    is_disclosive = find_disclosive_columns(values, groups)
    for index, column in enumerate(reader.columns):
        if column.levels:
            pooled = _pool_rare_levels(column, values[:, index], groups)
            if pooled is column or len(pooled.levels) > 1:
                columns.append(pooled)
        elif not is_disclosive[index]:
            columns.append(column)
    return structs.replace(reader, columns=columns)


def _pool_rare_levels(column: ColumnSchema, values: Floats, groups: Ints) -> ColumnSchema:
    """The rare levels become one without a stored text, or missing if they are rare even together."""
    observed = ~np.isnan(values)
    codes = values[observed].astype(int)
    is_common = count_patients_by_code(codes, groups[observed], len(column.levels)) >= MIN_PATIENTS
    if is_common.all():
        return column
    new_codes = {float(old): float(new) for new, old in enumerate(np.flatnonzero(is_common))}
    levels = [level for level, keep in zip(column.levels, is_common, strict=True) if keep]
    has_pool = len(np.unique(groups[observed][~is_common[codes]])) >= MIN_PATIENTS
    return structs.replace(
        column,
        levels=[*levels, POOLED_LEVEL] if has_pool else levels,
        codes={key: new_codes[code] for key, code in column.codes.items() if code in new_codes},
        pooled_code=float(len(levels)) if has_pool else None,
    )


def restrict_table(data: Dataset) -> Dataset:
    """Apply `restrict_reader` to a table's features, and record what changed."""
    if data.reader is None:
        return data
    cohort = data.cohort
    reader = restrict_reader(data.reader, cohort.values, data.groups)
    if not reader.columns:
        raise FoldwiseError(
            "No column of the table can be a feature: "
            f"each of {format_names(cohort.features)} has its values in "
            f"fewer than {MIN_PATIENTS} patients.\nAdd patients or columns."
        )
    levels = reader.levels
    dropped = set(cohort.features) - set(reader.features)
    pooled = [name for name in levels if levels[name] != cohort.levels[name]]
    if not dropped and not pooled:
        return data

    notes = []
    if dropped:
        notes.append(
            f"Left out, since fewer than {MIN_PATIENTS} patients have a value or differ from the rest: "
            f"{format_names(sorted(dropped), 20)}."
        )
    if pooled:
        notes.append(
            f"Categories of fewer than {MIN_PATIENTS} patients are pooled in {format_names(pooled, 20)}, "
            "or are "
            "missing where the pool would be as small."
        )
    changes = {name: {"detail": format_names(levels[name], 6)} for name in pooled} | {
        name: {"type": "sparse", "used": False, "detail": f"fewer than {MIN_PATIENTS} patients inform it"}
        for name in dropped
    }
    cohort = replace(cohort, values=reader.read(cohort.samples), features=reader.features, levels=levels)
    return replace(
        data,
        cohort=cohort.add_notes(*notes),
        reader=reader,
        columns=[entry | changes.get(entry["column"], {}) for entry in data.columns],
    )


def redact_rare_text(data: Dataset, tables: Iterable[pd.DataFrame]) -> Dataset:
    """Replace each quoted cell that few patients share, in the notes and findings that the report shows.

    Args:
        data: The data set, with its patients.
        tables: The samples' text as read, including the rows that were later left out.
    """
    messages = [*data.cohort.notes, *(finding.detail for finding in data.findings)]
    messages += [entry["detail"] for entry in data.columns]
    quotations = {match for message in messages for match in QUOTED_TEXT.findall(message)}
    tables = list(tables)
    names = {*data.ids, *(name for classes in data.classes for name in classes)}
    names.update(*(table.columns for table in tables), *(table.index for table in tables))
    texts = {quotation: _unquote(quotation) for quotation in quotations}
    candidates = {
        text
        for text in texts.values()
        if text not in names
        and normalize_text(text) not in EXTENDED_MISSING_TOKENS
        and not re.fullmatch(NUMBER_PATTERN, text)
    }
    rare_texts = _find_rare_texts(candidates, tables, data)

    def redact(message: str) -> str:
        return QUOTED_TEXT.sub(lambda match: REDACTED if texts[match[0]] in rare_texts else match[0], message)

    return replace(
        data,
        columns=[entry | {"detail": redact(entry["detail"])} for entry in data.columns],
        cohort=replace(data.cohort, notes=tuple(map(redact, data.cohort.notes))),
        findings=tuple(finding._replace(detail=redact(finding.detail)) for finding in data.findings),
    )


def _unquote(quotation: str) -> str:
    """The text of a quoted cell, without the count that some notes add to it."""
    try:
        with warnings.catch_warnings(action="error"):  # an invalid escape is then a SyntaxError
            text = ast.literal_eval(quotation)
    except SyntaxError, ValueError:  # two apostrophes in prose, or a pattern quoted for YAML
        text = quotation[1:-1]
    return re.sub(r" \([\d,]+\)$", "", text)


def _find_rare_texts(texts: set[str], tables: Sequence[pd.DataFrame], data: Dataset) -> set[str]:
    """Return the `texts` that match a cell, possibly truncated, of 1 to `MIN_PATIENTS` - 1 patients."""
    if not texts:
        return set()

    def build_key(text: str) -> str:
        return normalize_text(text)[:MIN_TRUNCATED_LENGTH].strip()

    patients: dict[str, set[object]] = {build_key(text): set() for text in texts}
    group_of_sample = dict(zip(data.ids, data.groups.tolist(), strict=True))
    for table_index, table in enumerate(tables):
        for _, column in table.items():
            words = column[~column.str.fullmatch(NUMBER_PATTERN)]
            keys = {cell: key for cell in words.unique().tolist() if (key := build_key(cell)) in patients}
            for sample, cell in words[words.isin(list(keys))].items():
                patients[keys[cell]].add(group_of_sample.get(sample, (table_index, sample)))
    return {text for text in texts if 0 < len(patients[build_key(text)]) < MIN_PATIENTS}
