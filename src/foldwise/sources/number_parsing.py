"""Parse text cells as numbers, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Floats, Mask
from foldwise.core.detection_limits import ABOVE_LIMIT, BELOW_LIMIT, UNDETERMINED
from foldwise.core.errors import FoldwiseError
from foldwise.core.text import MISSING_TOKENS, get_missing_tokens
from foldwise.sources.text_table import CHUNK_CELLS, TextTable, concatenate_columns

DIGIT_GROUP_PATTERN = "[ '\u00a0\u202f\u2019]"  # between thousands
MINUS = "\N{MINUS SIGN}"
SIGN_PATTERN = f"[-+{MINUS}]?"
EXPONENT_PATTERN = r"([eE][-+]?\d+)?"
FLOAT_PATTERN = rf"^[-+]?((\d+\.?\d*|\.\d+){EXPONENT_PATTERN}|(?i:inf|infinity))$"
FULL_WIDTH_NUMBER_PATTERN = "[\uff0b\uff0d]?[\uff10-\uff19][\uff10-\uff19\uff0e.]*"
MIN_AMBIGUOUS_COUNT = 100
THOUSANDS_SEPARATORS = {".": ",", ",": "."}


def _build_number_pattern(separator: str) -> str:
    """Return the pattern of numbers with the decimal `separator`."""
    grouped = rf"[1-9]\d{{0,2}}(([{THOUSANDS_SEPARATORS[separator]}]|{DIGIT_GROUP_PATTERN})\d{{3}})+"
    return rf"^{SIGN_PATTERN}((\d+|{grouped})([{separator}]\d*)?|[{separator}]\d+){EXPONENT_PATTERN}$"


PATTERN_BY_DECIMAL_SEPARATOR = {
    separator: _build_number_pattern(separator) for separator in THOUSANDS_SEPARATORS
}
LOCALIZED_NUMBER_PATTERN = rf"[,{MINUS}]|\d{DIGIT_GROUP_PATTERN}\d|\.\d+\."
ANY_NUMBER_PATTERN = "|".join([FLOAT_PATTERN, *PATTERN_BY_DECIMAL_SEPARATOR.values()])
BOUND = "(?:[<>]=?|=[<>]|[≤≥]) *"
BOUNDED = rf"^{BOUND}(?:{ANY_NUMBER_PATTERN.replace('^', '')})"
# A number with an optional bound before it and an optional unit after it, as in `< 4,5 mg/l`.
QUANTITY = (
    rf"^(?P<bound>(?:{BOUND})?)(?P<number>{SIGN_PATTERN}[.,]?\d(?:[\d.,]|{DIGIT_GROUP_PATTERN}\d)*(?:[eE][-+]?\d+)?)"
    r"(?P<unit>(?: ?[%°\pL]\S*)?)$"
)
BELOW, ABOVE, NOT_AMPLIFIED = (f"^{words.pattern}$" for words in (BELOW_LIMIT, ABOVE_LIMIT, UNDETERMINED))
LIMIT_WORD = f"{BELOW}|{ABOVE}|{NOT_AMPLIFIED}"


def _match_cells(cells: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _detect_missing_cells(cells: pa.Array, missing: Sequence[str]) -> Mask:
    tokens = pa.array(get_missing_tokens(missing))
    return pc.is_in(pc.utf8_lower(cells), tokens).to_numpy(zero_copy_only=False)


def _iter_cell_chunks(table: TextTable) -> Iterator[pa.Array]:
    """Yield the cells in column-major chunks: one Arrow call for each of 50,000 short columns is slow."""
    columns_per_chunk = max(1, CHUNK_CELLS // max(table.row_count, 1))
    for start in range(0, len(table.columns), columns_per_chunk):
        yield concatenate_columns(table.columns[start : start + columns_per_chunk])


def detect_numeric_columns(
    table: TextTable, missing: Sequence[str] = (), *, allow_units: bool = False
) -> Mask:
    """Mask of the columns with at least as many numbers as words, estimated from evenly spaced rows.

    A bound such as `<0.5` is a number. With `allow_units`, so is `4.5 mg`.
    """
    sampled_row_count = min(table.row_count, max(12, 50_000 // len(table.columns)))
    rows = np.unique(np.linspace(0, table.row_count - 1, sampled_row_count).astype(int))
    chunk_scores = []
    for cells in _iter_cell_chunks(table):
        cell_indices = np.arange(0, len(cells), table.row_count)[:, None] + rows
        cell_scores = _score_cells(cells.take(cell_indices.ravel()), missing, allow_units)
        chunk_scores.append(cell_scores.reshape(cell_indices.shape).sum(axis=1))
    scores = np.concatenate(chunk_scores)
    for column in np.flatnonzero(scores == 0):
        scores[column] = _score_cells(table.get_array(int(column)), missing, allow_units).sum()
    return scores >= 0


def _score_cells(cells: pa.Array, missing: Sequence[str], allow_units: bool = False) -> Floats:
    """Score a number as 1, a word as -1, and a missing value or a limit word such as `<LOD` as 0."""
    cells = pc.utf8_trim_whitespace(cells)
    scores = np.where(
        _detect_missing_cells(cells, missing),
        0.0,
        np.where(_match_cells(cells, ANY_NUMBER_PATTERN), 1.0, -1.0),
    )
    if len(indices := np.flatnonzero(scores < 0)):
        texts = cells.take(indices)
        is_number = _match_cells(texts, QUANTITY if allow_units else BOUNDED)
        scores[indices] = np.select([is_number, _match_cells(texts, LIMIT_WORD)], [1, 0], -1)
    return scores


def has_undetermined_cells(table: TextTable) -> bool:
    """Whether a cell holds qPCR software's word for a well without amplification."""
    return any(
        _match_cells(pc.utf8_trim_whitespace(cells), NOT_AMPLIFIED).any()
        for cells in _iter_cell_chunks(table)
    )


def is_text_only(cells: Sequence[str], missing: Sequence[str]) -> bool:
    """Whether there are words among the cells, and no numbers."""
    scores = _score_cells(pa.array(cells, pa.string()), missing)
    return bool((scores < 0).any() and not (scores > 0).any())


def _match_decimal_formats(cells: pa.Array) -> tuple[Mask, Mask]:
    """Masks of the cells that are valid numbers with a decimal point, and with a decimal comma."""
    return (
        _match_cells(cells, PATTERN_BY_DECIMAL_SEPARATOR["."]),
        _match_cells(cells, PATTERN_BY_DECIMAL_SEPARATOR[","]),
    )


def infer_decimal_separator(chunks: Iterable[pa.Array]) -> str | None:
    """Return the decimal separator of most unambiguous numbers, or None if it cannot be inferred."""
    point_majority = 0
    integer_count = 0
    ambiguous_counts = dict.fromkeys(THOUSANDS_SEPARATORS, 0)
    for cells in chunks:
        matches_point, matches_comma = _match_decimal_formats(cells)
        point_majority += int(matches_point.sum()) - int(matches_comma.sum())
        integer_count += int(_match_cells(cells, r"^[1-9]\d*$").sum())
        for separator in ambiguous_counts:
            ambiguous_counts[separator] += int(
                (matches_point & matches_comma & _match_cells(cells, f"[{separator}]")).sum()
            )
    if point_majority:
        return "." if point_majority > 0 else ","
    # Integers beside many values like 1,234, and none like 1,23 or 0,123, imply a thousands separator.
    for separator, count in ambiguous_counts.items():
        if MIN_AMBIGUOUS_COUNT <= count <= 10 * integer_count:
            return THOUSANDS_SEPARATORS[separator]
    return None


def normalize_numbers(cells: pa.Array, separator: str | None, location: str) -> pa.Array:
    """Rewrite numbers with a decimal point and no thousands separators.

    The decimal `separator` resolves ambiguous numbers. If it is None, one such as `1,234` raises an
    error that names `location`.
    """
    matches_point, matches_comma = _match_decimal_formats(cells)
    if separator is None and (is_ambiguous := matches_point & matches_comma & _match_cells(cells, ",")).any():
        value = cells[int(is_ambiguous.argmax())].as_py()
        raise FoldwiseError(
            f"In {location}, {value!r} could be {value.replace(',', '')} or {value.replace(',', '.')}.\n"
            "Save the numbers with a decimal point and no thousands separator, or as xlsx."
        )
    matches_comma &= ~matches_point | (separator == ",")
    ungrouped = pc.replace_substring(pc.replace_substring_regex(cells, DIGIT_GROUP_PATTERN, ""), MINUS, "-")
    from_comma = pc.replace_substring(pc.replace_substring(ungrouped, ".", ""), ",", ".")
    return pc.if_else(
        matches_comma, from_comma, pc.if_else(matches_point, pc.replace_substring(ungrouped, ",", ""), cells)
    )


def normalize_numeric_columns(table: TextTable, missing: Sequence[str]) -> dict[int, pa.Array]:
    """Normalize the numeric columns that use a localized format, and return them by column index."""
    numeric_indices = [
        int(index) for index in np.flatnonzero(detect_numeric_columns(table, missing, allow_units=True))
    ]
    if not any(
        _match_cells(cells, LOCALIZED_NUMBER_PATTERN).any()
        for cells in _iter_cell_chunks(table.select(numeric_indices))
    ):
        return {}
    encoded_columns = {index: table.get_array(index).dictionary_encode() for index in numeric_indices}
    parts = {index: _split_quantities(cells.dictionary) for index, cells in encoded_columns.items()}
    separators = {index: infer_decimal_separator([numbers]) for index, (_, numbers, _) in parts.items()}
    distinct_separators = set(separators.values()) - {None}
    common_separator = distinct_separators.pop() if len(distinct_separators) == 1 else None
    changed_columns = {}
    for index, cells in encoded_columns.items():
        separator = separators[index] or common_separator
        if separator is None and not _match_cells(cells.dictionary, ANY_NUMBER_PATTERN).any():
            continue  # bands such as `<50,000` and `>50,000` remain usable as categories
        bounds, numbers, units = parts[index]
        numbers = normalize_numbers(numbers, separator, f"the column {table.header[index]!r} of {table.path}")
        normalized = pc.binary_join_element_wise(bounds, numbers, units, "")
        if not normalized.equals(cells.dictionary):
            changed_columns[index] = normalized.take(cells.indices)
    return changed_columns


def _split_quantities(cells: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Split cells into bound, number and unit. A cell that does not match is returned as the number."""
    parts = pc.extract_regex(cells, QUANTITY)
    bounds, numbers, units = (pc.struct_field(parts, name) for name in ("bound", "number", "unit"))
    return bounds.fill_null(""), pc.coalesce(numbers, cells), units.fill_null("")


def to_numbers(
    table: TextTable,
    row_names: Sequence[str],
    missing: Sequence[str],
    *,
    limits_override_missing: bool = True,
) -> tuple[Floats, list[str]]:
    """Parse every cell of `table` as a number.

    `<0.5` gives 0.5, a word such as `<LOD` gives -inf, and an undetermined qPCR well gives +inf.

    Args:
        table: The cells to parse.
        row_names: The rows' names, for error messages.
        missing: Additional tokens that mean a missing value.
        limits_override_missing: Parse bounds and limit words even if `missing` lists them.

    Returns:
        The values, of shape (n_columns, n_rows), and notes.
    """
    if limits_override_missing:
        is_limit = _match_cells(
            pa.array(map(str, missing), pa.string()), f"{BOUNDED}|{BELOW}|{NOT_AMPLIFIED}"
        )
        missing = [word for word, overridden in zip(missing, is_limit, strict=True) if not overridden]
    values = np.empty((len(table.columns), table.row_count))
    notes = []
    used_fast_path = _try_fill_fast(values, table, missing)
    if not used_fast_path:
        separator = infer_decimal_separator(
            _strip_bounds(pc.utf8_trim_whitespace(cells)) for cells in _iter_cell_chunks(table)
        )
        _fill_values(values, _iter_validated_chunks(table, row_names, missing, separator))
        if separator == ",":
            notes.append(
                f"Read the numbers of {table.path.name} with a decimal comma, and points as thousands."
            )
    for code in filter(re.compile(FLOAT_PATTERN).match, map(str, missing)):  # -99 is also written -99.0
        values[values == float(code)] = np.nan
    if (is_infinite := np.isinf(values)).any():
        values[is_infinite] = np.nan
        notes.append(f"Took {is_infinite.sum():,} infinite value(s) as missing.")
    if not used_fast_path:
        notes += _fill_limits(values, table, missing)
    return values, notes


def _strip_bounds(cells: pa.Array) -> pa.Array:
    is_bounded = _match_cells(cells, BOUNDED)
    if not is_bounded.any():
        return cells
    return pc.if_else(is_bounded, pc.replace_substring_regex(cells, f"^{BOUND}", ""), cells)


def _fill_limits(values: Floats, table: TextTable, missing: Sequence[str]) -> list[str]:
    """Write the infinities that stand for limit words into `values`, and return notes on all limits."""
    flat_values = values.reshape(-1)
    start = 0
    bounded_count = 0
    for cells in map(pc.utf8_trim_whitespace, _iter_cell_chunks(table)):
        is_present = ~_detect_missing_cells(cells, missing)
        chunk = flat_values[start : start + len(cells)]
        chunk[_match_cells(cells, BELOW) & is_present] = -np.inf
        chunk[_match_cells(cells, NOT_AMPLIFIED) & is_present] = np.inf
        bounded_count += int((_match_cells(cells, BOUNDED) & is_present).sum())
        start += len(cells)
    counts = {
        "bound(s) such as `<0.5` as the value at the limit": bounded_count,
        "cell(s) below the detection limit as the lowest abundance": int(np.isneginf(values).sum()),
        "undetermined well(s) as the lowest abundance": int(np.isposinf(values).sum()),
    }
    return [f"Read {count:,} {description}." for description, count in counts.items() if count]


def _try_fill_fast(values: Floats, table: TextTable, missing: Sequence[str]) -> bool:
    """Fill `values` by a direct cast. Return False if a cell is not in standard float syntax."""
    cells = next(_iter_cell_chunks(table))
    if infer_decimal_separator([cells.take(np.arange(0, len(cells), len(cells) // 5000 + 1))]) == ",":
        return False
    try:
        _fill_values(values, (_cast_to_float(cells, missing) for cells in _iter_cell_chunks(table)))
    except pa.ArrowInvalid:
        return False
    return True


def _fill_values(values: Floats, chunks: Iterable[pa.Array]) -> None:
    flat_values = values.reshape(-1)
    start = 0
    for chunk in chunks:
        flat_values[start : start + len(chunk)] = chunk.to_numpy(zero_copy_only=False)
        start += len(chunk)


def _cast_to_float(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    is_missing = pc.is_in(
        cells, pa.array([*MISSING_TOKENS, *map(str.upper, MISSING_TOKENS), *map(str, missing)])
    )
    if is_missing.true_count:
        cells = pc.if_else(is_missing, None, cells)
    return pc.cast(cells, pa.float64())


def _iter_validated_chunks(
    table: TextTable, row_names: Sequence[str], missing: Sequence[str], separator: str | None
) -> Iterator[pa.Array]:
    """Yield float chunks after normalizing localized numbers and bounds. Report the first invalid cell."""
    start = 0
    for cells in map(pc.utf8_trim_whitespace, _iter_cell_chunks(table)):
        has_no_number = _detect_missing_cells(cells, missing) | _match_cells(
            cells, f"{BELOW}|{NOT_AMPLIFIED}"
        )
        cells = normalize_numbers(
            _strip_bounds(pc.if_else(has_no_number, "", cells)), separator, str(table.path)
        )
        if (is_invalid := ~_match_cells(cells, f"^$|{FLOAT_PATTERN}")).any():
            index = int(is_invalid.argmax())
            column, row = divmod(start + index, table.row_count)
            word = cells[index].as_py()[:60]
            remedy = "Write the limit, as in '>5000'" if ABOVE_LIMIT.fullmatch(word) else "Correct it"
            raise FoldwiseError(
                f"In {table.path}, {word!r} in row {str(row_names[row])!r}, column {table.header[column]!r} "
                "is not a number.\n"
                f"{remedy}, or if it means a missing value add `missing: [{word!r}]` to the study."
            )
        start += len(cells)
        yield _cast_to_float(cells, missing)
