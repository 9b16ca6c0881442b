"""Infers a column's type and parsing rules from its name and cells, never from a label."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
from msgspec import field

from foldwise.core.arrays import Floats, Mask
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.storage import Serializable
from foldwise.core.text import normalize_value, to_lowercase_words
from foldwise.data.cells import (
    FALSE_TOKENS,
    SENTINELS,
    TRUE_TOKENS,
    CodeMap,
    FactorizedColumn,
    add_boolean_aliases,
    are_boolean_tokens,
    infer_sentinels,
)

MAX_INFERRED_LEVELS = 50
MAX_LEVELS = 500  # each becomes a dense column
MIN_ROWS_FOR_UNIQUENESS = 8  # with fewer rows, unique values are no evidence of an id
ID_HEADER_PATTERN = re.compile(
    r"\b(id|identifier|mrn|uuid|barcode|accession)$|^id\b(?! \d)"
    r"|\b(patient|subject|participant|record|sample|case|row|serial|phone) ?(id|no|nr|num|number)$"
)
NAME_HEADER_PATTERN = re.compile(
    r"\b(first|last|middle|family|given|full|maiden|sur|fore|patient|subject|father|mother)"
    r"( s)? ?name$|^name$"
)
PHONE_HEADER = re.compile(r"\b((tele)?phone|tel|telefono?|mobile|cell ?phone|fax|contact|ssn|nhs)\b")
PHONE_NUMBER = r"[+(]?(\d[ ()/-]*){6,}(\.0)?"
MIN_CODE_DIGITS = 9
MIN_CODE_FRACTION = 0.9
DATE_HEADER_PATTERN = re.compile(
    r"\b(date[ds]?|datum|fecha|dob|dt|birthday|birthdate|admitted|discharged|timestamp)\b"
)
SERIAL_DATE_RANGE = (1000, 55_000)  # a spreadsheet's days since 1900: from 1902 to 2050
ABBREVIATIONS = {"f": "female", "m": "male", "pos": "positive", "neg": "negative"}
MONTH_PATTERN = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
DATE_PATTERN = (
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d|\d{{4}})"
    rf"|\d\d?[- ]?{MONTH_PATTERN}[- ]?\d{{2,4}}|{MONTH_PATTERN} \d\d?,? \d{{4}})(?:[T ]\d\d?:.*)?"
    r"|(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
)


class ColumnSchema(Serializable, tag="Column"):
    """One column's type and parsing rules.

    Attributes:
        name: The column's header.
        type: "numeric" or "categorical" for a feature; otherwise the reason for its exclusion.
        detail: Description for the column summary.
        levels: Category names, indexed by code.
        codes: Maps a value, as `normalize_value` gives it, to its number, or to None for missing.
        sentinels: Numbers that mean missing.
        measured: Whether a number without an entry in `codes` is read as itself.
        unit: The unit that may follow a number.
        pooled_code: Code of every category that `codes` lacks, if rare categories were pooled.
        limits: The values substituted for `<LOD` and `>ULOQ`.
    """

    name: str
    type: str
    detail: str = ""
    levels: list[str] = field(default_factory=list)
    codes: CodeMap = field(default_factory=dict)
    sentinels: list[float] = field(default_factory=list)
    measured: bool = False
    unit: str = ""
    pooled_code: float | None = None
    limits: tuple[float, float] | None = None

    @property
    def is_used(self) -> bool:
        return self.type in ("numeric", "categorical")

    def read(self, cells: FactorizedColumn, missing: list[str]) -> tuple[Floats, Mask]:
        """Return each distinct text's value, and a mask of texts that are neither missing nor parsed."""
        code_values, has_code = cells.map_codes(self.codes)
        quantities = cells.parse_quantities(self.unit)
        is_missing = cells.is_in(missing) | np.isin(quantities, self.sentinels)
        if self.limits:
            quantities = np.select([cells.is_below_limit, cells.is_above_limit], self.limits, quantities)
        values = np.where(has_code | is_missing, code_values, quantities) if self.measured else code_values
        unrecognized = np.isnan(values) & ~has_code & ~is_missing
        if self.pooled_code is not None:
            values = np.where(unrecognized, self.pooled_code, values)
        return values, unrecognized


def build_encoded_column(
    name: str, cells: FactorizedColumn, missing: list[str], mapping: Mapping[str, float]
) -> ColumnSchema:
    """A column whose values the user maps to numbers. Numbers with no entry stay as they are."""
    codes: CodeMap = {
        normalize_value(value, is_measurement=True): None if code is None else float(code)
        for value, code in mapping.items()
    }
    if are_boolean_tokens(
        {*cells.get_keys(~cells.is_in(missing) & ~np.isin(cells.numbers, SENTINELS)), *codes}
    ):
        codes = add_boolean_aliases(codes)
    column = ColumnSchema(name, "numeric", "encoded as the config says", codes=codes)
    unmapped = np.where(cells.is_in([*missing, *codes]), np.nan, cells.parse_quantities(""))
    column.measured = bool((~np.isnan(unmapped) & ~np.isin(unmapped, SENTINELS)).any())
    column.sentinels = infer_sentinels(unmapped) if column.measured else [*map(float, SENTINELS)]
    _, unreadable = column.read(cells, missing)
    if unreadable.any():
        raise FoldwiseError(
            f"`encode` has no number for {format_names(sorted(cells.get_texts(unreadable)))} in {name!r}.\n"
            "Give each a number there, or list it under `missing`."
        )
    return column


def infer_column(
    name: str, cells: FactorizedColumn, missing: list[str], requested_type: str | None, force_keep: bool
) -> ColumnSchema:
    """Infer the schema of one column.

    Args:
        name: The column's header.
        cells: Its values.
        missing: Normalized tokens that mean missing.
        requested_type: Its entry under `types`, if any.
        force_keep: Whether `keep` lists it, which disables the detection of ids, names and dates.
    """
    present = ~cells.is_in(missing)
    unit = _infer_unit(cells, present)
    numbers = np.where(present, cells.parse_quantities(unit, include_bounded=False), np.nan)
    sentinels = infer_sentinels(numbers)
    if not sentinels and (present & np.isnan(numbers)).any():  # text, possibly with a sentinel
        sentinels = [float(code) for code in SENTINELS if code < 0]
    present &= ~np.isin(numbers, sentinels)
    numbers[~present] = np.nan
    if not present.any():
        return ColumnSchema(name, "empty", "no values")

    header = to_lowercase_words(name)
    if requested_type is None and not force_keep:
        if NAME_HEADER_PATTERN.search(header):
            return ColumnSchema(name, "name", "people's names")
        is_serial_date = (
            (numbers > SERIAL_DATE_RANGE[0])
            & (numbers < SERIAL_DATE_RANGE[1])
            & bool(DATE_HEADER_PATTERN.search(header))
        )
        if _compute_cell_fraction(cells, present, cells.match(DATE_PATTERN) | is_serial_date) > 0.5:
            return ColumnSchema(
                name, "date", "dates tell when a row was collected; give an age or a duration"
            )
        if _is_id(header, cells, present, numbers):
            return ColumnSchema(name, "id", "it identifies rows or people")

    is_number = ~np.isnan(numbers)
    is_censored = present & (cells.is_below_limit | cells.is_above_limit)
    is_numeric = (
        is_number.any()
        and _is_mostly_numeric(cells, present & ~is_censored, is_number)
        and (force_keep or not ID_HEADER_PATTERN.search(header))
    )
    is_boolean = int(present.sum()) <= MAX_INFERRED_LEVELS and are_boolean_tokens(
        set(cells.get_keys(present))
    )
    if requested_type == "numeric" or (requested_type is None and is_numeric and not is_boolean):
        return _build_numeric_column(
            ColumnSchema(name, "numeric", sentinels=sentinels, unit=unit),
            cells,
            present,
            is_boolean,
            requested_type,
        )
    if requested_type is None and is_numeric:  # 0/1 column: other text is not a third category
        present &= cells.is_in(TRUE_TOKENS + FALSE_TOKENS)
    return _build_categorical_column(
        ColumnSchema(name, "categorical"),
        cells,
        present,
        is_boolean,
        "categorical" if force_keep else requested_type,
    )


def _compute_cell_fraction(cells: FactorizedColumn, present: Mask, mask: Mask) -> float:
    """Return the fraction of non-missing cells whose text is in `mask`."""
    return cells.counts[present & mask].sum() / cells.counts[present].sum()


def _infer_unit(cells: FactorizedColumn, present: Mask) -> str:
    """The unit of a column like `45 years`. Stages like `2a` and `2b` have no single one."""
    units = [
        measurement.unit
        for index, measurement in cells.measurements.items()
        if measurement.unit and present[index]
    ]
    return units[0] if len(set(units)) == 1 and len(units) > 2 else ""


def _is_mostly_numeric(cells: FactorizedColumn, present: Mask, is_number: Mask) -> bool:
    """Most cells are numbers, or most of many distinct values are, as in a test that was often `not done`."""
    if (cells.match(r"0\d{3,}") & present).any() and len(set(map(len, cells.get_texts(is_number)))) == 1:
        return False  # padded with zeros to one width, as postcodes are
    return _compute_cell_fraction(cells, present, is_number) > 0.5 or int(is_number.sum()) > max(
        4, int(present.sum()) / 2
    )


def _is_id(header: str, cells: FactorizedColumn, present: Mask, numbers: Floats) -> bool:
    n_cells = int(cells.counts[present].sum())
    n_distinct = int(present.sum())
    if ID_HEADER_PATTERN.search(header) and n_distinct > max(2, min(n_cells / 10, MAX_INFERRED_LEVELS)):
        return True
    if (
        PHONE_HEADER.search(header)
        and _compute_cell_fraction(cells, present, cells.match(PHONE_NUMBER)) > 0.5
    ):
        return True
    if n_distinct > 1 and _has_long_codes(cells, present):
        return True
    values = numbers[present]
    if n_distinct < max(n_cells, MIN_ROWS_FOR_UNIQUENESS) or (values != np.floor(values)).any():
        return False
    if (values[1:] > values[:-1]).all():  # distinct texts come in the order of the rows
        return True
    # Integer measurements this densely packed would have repeated in about ten pairs or more.
    span = float(values.max()) - float(values.min()) + 1
    return span <= max(n_cells, n_cells**2 / 20)


def _has_long_codes(cells: FactorizedColumn, present: Mask) -> bool:
    """Detect long integers of equal length, such as phone numbers. Multiples of 1000 count as amounts."""
    is_long = present & cells.match(rf"\+?\d{{{MIN_CODE_DIGITS},}}(\.0)?") & ~cells.match(r".*000(\.0)?")
    if _compute_cell_fraction(cells, present, is_long) < MIN_CODE_FRACTION:
        return False
    lengths = np.floor(np.log10(np.maximum(cells.numbers[is_long], 1)))
    return bool(np.mean(lengths == np.median(lengths)) >= MIN_CODE_FRACTION)


def _build_numeric_column(
    column: ColumnSchema, cells: FactorizedColumn, present: Mask, is_boolean: bool, requested_type: str | None
) -> ColumnSchema:
    column.measured = not is_boolean
    if is_boolean:
        column.codes = add_boolean_aliases({"1": 1.0, "0": 0.0})
    values = column.read(cells, [])[0][present]
    if np.isnan(values).all():
        raise FoldwiseError(
            f"`types` calls {column.name!r} numeric, but it holds "
            f"{format_names(cells.get_texts(present), 4)}.\n"
            "Map these to numbers under `encode`, or call it categorical."
        )
    low, high = np.nanmin(values), np.nanmax(values)
    if low == high and requested_type is None:
        return ColumnSchema(column.name, "constant", f"its only number is {low:g}")
    if column.measured:
        column.limits = _round_down(float(low)), -_round_down(-float(high))
    column.detail = f"{low:g} to {high:g} {column.unit}".strip()
    if bounded_count := sum(
        cells.counts[index] for index, measurement in cells.measurements.items() if measurement.is_bounded
    ):
        column.detail += f"; {bounded_count:,} with < or > read as the bound"
    return column


def _round_down(value: float) -> float:
    """Return the next lower number of one significant digit, to hide a patient's value. 0 stays 0."""
    if value == 0:
        return 0.0
    step = 10 ** np.floor(np.log10(abs(value) * (1 - 1e-9)))
    return float(f"{(np.ceil(round(value / step, 9)) - 1) * step:.1g}")


def _build_categorical_column(
    column: ColumnSchema, cells: FactorizedColumn, present: Mask, is_boolean: bool, requested_type: str | None
) -> ColumnSchema:
    aliases = dict.fromkeys(TRUE_TOKENS, "yes") | dict.fromkeys(FALSE_TOKENS, "no") if is_boolean else {}
    raw_keys = cells.get_keys(present)
    aliases = _build_spelling_aliases(set(raw_keys)) | aliases
    keys = [aliases.get(key, key) for key in raw_keys]
    n_levels = len(set(keys))
    n_cells = cells.counts[present].sum()
    if requested_type is None:
        if n_levels == 1:
            return ColumnSchema(
                column.name, "constant", f"its only value is {min(cells.get_texts(present))[:40]!r}"
            )
        if n_levels == n_cells > 2 and len(cells.row_codes) >= MIN_ROWS_FOR_UNIQUENESS:
            return ColumnSchema(column.name, "id", "no value repeats")
        if n_levels > MAX_INFERRED_LEVELS or (n_cells >= MIN_ROWS_FOR_UNIQUENESS and n_levels > n_cells / 2):
            return ColumnSchema(column.name, "text", f"{n_levels:,} different values")
        if _compute_cell_fraction(cells, present, cells.match(r"(?s).*\n.*")) > 0.5:
            return ColumnSchema(column.name, "text", "text of several lines")
    elif n_levels > MAX_LEVELS:
        raise FoldwiseError(
            f"`types` calls {column.name!r} categorical, but it has {n_levels:,} different values; "
            f"the limit is {MAX_LEVELS}.\nMerge them into fewer categories, or leave the column out."
        )
    spellings: dict[str, Counter[str]] = {key: Counter() for key in sorted(set(keys))}
    for key, text, count in sorted(zip(keys, cells.get_texts(present), cells.counts[present], strict=True)):
        spellings[key][" ".join(text.split())] += count
    column.levels = [counter.most_common(1)[0][0] for counter in spellings.values()]
    column.codes = {key: float(code) for code, key in enumerate(spellings)}
    column.codes |= {alias: column.codes[key] for alias, key in aliases.items() if key in column.codes}
    column.sentinels = [*map(float, SENTINELS)]  # a category of the same name takes precedence
    column.detail = format_names(column.levels, 6)
    return column


def _build_spelling_aliases(keys: set[str]) -> dict[str, str]:
    """Map keys to canonical forms: strip a final period, and expand `ABBREVIATIONS` if unambiguous."""
    stripped = {key: key[:-1] if re.fullmatch(r".*[^\W\d]\.", key) else key for key in keys}
    words = set(stripped.values())
    can_expand = words <= {*ABBREVIATIONS, *ABBREVIATIONS.values(), "other"} and not words.isdisjoint(
        ABBREVIATIONS.values()
    )
    expansions = ABBREVIATIONS if can_expand else {}
    return expansions | {key: expansions.get(word, word) for key, word in stripped.items()}
