"""Drop the quality-control rows and columns that instruments write beside the measurements."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from foldwise.core.errors import format_names
from foldwise.core.text import normalize_text
from foldwise.sources.text_table import TextTable

ARRAY_QC_PATTERN = re.compile(
    r"(?<![a-z])(detection|p.?val(ue)?s?|(abs.?)?calls?|bead.?std(err|ev)"
    r"|(avg.?)?n.?beads|narrays|array.?stdev|(min|max).?signal)(?![a-z])",
    re.IGNORECASE,
)
# MaxQuant's intensity headings, in order of preference.
MAXQUANT_INTENSITIES = (
    r"lfq intensity \S.*",
    r"reporter intensity corrected \S.*",
    r"reporter intensity (not corrected )?\d.*",
    r"intensity \S.*",
)
# Headings that only MaxQuant writes, so they identify a file that has lost its other columns.
MAXQUANT_INTENSITY = r"(lfq|reporter)[ ._]+intensity[ ._]+\S.*"
# A TMT channel's total over the experiments, where there are also columns for each experiment.
CHANNEL_TOTAL = re.compile(r"reporter intensity \D*\d+")
MAXQUANT_IDS = ("protein ids", "majority protein ids")
MAXQUANT_FLAGS = ("reverse", "potential contaminant", "contaminant", "only identified by site")
# Read counters report their totals of unassigned reads as if they were genes.
UNASSIGNED_READS_PATTERN = re.compile(
    r"^(X?__[a-z]\w+|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_[A-Z]\w+)$"
)


def drop_non_measurements(table: TextTable) -> TextTable:
    return drop_unassigned_counts(_drop_array_qc_columns(_clean_maxquant_table(table)))


def _select_columns_with_note(table: TextTable, kept_columns: list[int], reason: str) -> TextTable:
    if dropped_columns := sorted(set(range(len(table.header))) - set(kept_columns)):
        note = (
            f"Left out {len(dropped_columns):,} column(s) that {reason}: "
            f"{format_names((table.header[index] for index in dropped_columns), 3)}."
        )
        return table.select(kept_columns).add_notes(note)
    return table


def _drop_array_qc_columns(table: TextTable) -> TextTable:
    """Drop per-array QC columns if there are many. A clinical table may have a few with such a name."""
    kept_columns = [index for index, name in enumerate(table.header) if not ARRAY_QC_PATTERN.search(name)]
    has_qc_columns = (
        len(table.header) - len(kept_columns) >= max(3, len(table.header) / 4) and len(kept_columns) > 3
    )
    return (
        _select_columns_with_note(table, kept_columns, "judge a measurement, and are none")
        if has_qc_columns
        else table
    )


def _clean_maxquant_table(table: TextTable) -> TextTable:
    """Keep a MaxQuant table's ids, gene names and intensities, and drop its flagged proteins."""
    headings = [normalize_text(re.sub(r"[._]", " ", name)) for name in table.header]
    id_column = next((headings.index(name) for name in MAXQUANT_IDS if name in headings), None)
    if id_column is None:
        return _select_maxquant_intensities(table, headings)
    is_flagged = pc.match_substring_regex(table.get_array(id_column), "^(REV|CON)__").to_numpy(
        zero_copy_only=False
    )
    for index in [index for index, name in enumerate(headings) if name in MAXQUANT_FLAGS]:
        is_flagged = is_flagged | (np.array(table.get_texts(index)) == "+")
    if is_flagged.any():
        table = table.take(np.flatnonzero(~is_flagged)).add_notes(
            f"Left out {is_flagged.sum():,} reverse hits, contaminants "
            "and proteins identified only by a site."
        )
    gene_name_columns = [index for index, name in enumerate(headings) if name == "gene names"]
    sample_columns = _find_intensity_columns(headings)
    if not sample_columns:
        return table
    table = _select_columns_with_note(
        table, [id_column, *gene_name_columns, *sample_columns], "are no sample's intensity"
    )
    # A spreadsheet overflows MaxQuant's longest cells into extra rows.
    return replace(
        table.drop_rows(table.find_matching_rows([""] * len(table.header), 1)), zero_is_missing=True
    )


def _find_intensity_columns(headings: list[str]) -> list[int]:
    """Return the sample columns' indices for the first of `MAXQUANT_INTENSITIES` in `headings`."""
    for pattern in MAXQUANT_INTENSITIES:
        if columns := [index for index, name in enumerate(headings) if re.fullmatch(pattern, name)]:
            return [index for index in columns if not CHANNEL_TOTAL.fullmatch(headings[index])] or columns
    return []


def _select_maxquant_intensities(table: TextTable, headings: list[str]) -> TextTable:
    """Read MaxQuant's intensities from a file without its id columns, in either orientation."""
    if (
        pc.match_substring_regex(table.get_array(0), f"^{MAXQUANT_INTENSITY}", ignore_case=True).true_count
        > 1
    ):
        return replace(table, zero_is_missing=True)
    if sum(bool(re.fullmatch(MAXQUANT_INTENSITY, name)) for name in headings) < 2:
        return table
    samples = set(_find_intensity_columns(headings))
    if not samples:
        return table
    kept_columns = [
        index
        for index, name in enumerate(headings)
        if index in samples or not re.match(r"(lfq |reporter )?intensity\b", name)
    ]
    return replace(
        _select_columns_with_note(table, kept_columns, "are no sample's intensity"), zero_is_missing=True
    )


def drop_unassigned_counts(table: TextTable) -> TextTable:
    """Drop the rows and columns that match `UNASSIGNED_READS_PATTERN`."""
    table = _select_columns_with_note(
        table,
        [index for index, name in enumerate(table.header) if not UNASSIGNED_READS_PATTERN.match(name)],
        "tally reads",
    )
    summary_rows = np.flatnonzero(
        pc.match_substring_regex(table.get_array(0), UNASSIGNED_READS_PATTERN.pattern).to_numpy(
            zero_copy_only=False
        )
    )
    if set(table.get_array(0).take(summary_rows).to_pylist()) <= {"ambiguous"}:
        return table  # on its own, `ambiguous` may be a class label
    return table.drop_rows(summary_rows.tolist()).add_notes(
        f"Left out {len(summary_rows)} row(s) that tally unassigned reads."
    )
