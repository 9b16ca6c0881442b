"""Parsing of one text column. Each distinct text is parsed once."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.arrays import Floats, Mask
from foldwise.core.detection_limits import ABOVE_LIMIT, BELOW_LIMIT, UNDETERMINED
from foldwise.core.text import NUMBER_PATTERN, normalize_value

MEASUREMENT_PATTERN = re.compile(
    rf"(?P<bound>[<>≤≥]=?)? ?(?P<number>{NUMBER_PATTERN}) ?(?P<unit>(?:[%°]|[^\W\d])\S*)?"
)
TRUE_TOKENS = ("yes", "y", "true", "1")
FALSE_TOKENS = ("no", "n", "false", "0")
SENTINELS = (-9, -99, -999, -9999, -99999, 99, 999, 9999, 99999)
SENTINEL_RATIO = 5

CodeMap = dict[str, float | None]


def are_boolean_tokens(keys: Collection[str]) -> bool:
    """Whether `keys` has a true and a false token, and no other single character or number.

    Such a key would suggest that `Y`, `N`, `1` or `0` has another meaning.
    """
    other_keys = (key for key in keys if key not in TRUE_TOKENS + FALSE_TOKENS)
    return (
        any(token in keys for token in TRUE_TOKENS)
        and any(token in keys for token in FALSE_TOKENS)
        and not any(len(key) == 1 or re.fullmatch(NUMBER_PATTERN, key) for key in other_keys)
    )


def add_boolean_aliases(codes: CodeMap) -> CodeMap:
    """Extend `codes` so that all true tokens share one code, and all false tokens another."""
    aliases = {
        alias: codes[token]
        for tokens in (TRUE_TOKENS, FALSE_TOKENS)
        for token in tokens
        if token in codes
        for alias in tokens
    }
    return aliases | codes


def infer_sentinels(numbers: Floats) -> list[float]:
    """Return the `SENTINELS` (missing-value codes) that are implausible given the range of `numbers`."""
    measurements = numbers[~np.isnan(numbers) & ~np.isin(numbers, SENTINELS)]
    if not len(measurements):
        return []
    max_plausible = SENTINEL_RATIO * float(np.abs(measurements).max())
    has_negatives = measurements.min() < 0
    return [
        float(code) for code in SENTINELS if abs(code) > max_plausible or (code < 0 and not has_negatives)
    ]


@dataclass(frozen=True)
class Measurement:
    number: float
    is_bounded: bool
    unit: str


class FactorizedColumn:
    """A dictionary-encoded text column. Methods return one entry per distinct text.

    Attributes:
        row_codes: Index of each row's distinct text, shape (n_rows,).
        counts: Number of rows with each distinct text, shape (n_distinct,).
        numbers: Each distinct text as a finite number or NaN, shape (n_distinct,).
        non_numeric_keys: Normalized form of each non-numeric text, by index.
    """

    def __init__(self, column: pd.Series) -> None:
        text = pa.chunked_array(pa.array(column.astype("str"), type=pa.large_string()))
        encoded = pc.utf8_trim_whitespace(text.fill_null("")).combine_chunks().dictionary_encode()
        self._distinct = encoded.dictionary
        self.row_codes = encoded.indices.to_numpy()
        self.counts = np.bincount(self.row_codes, minlength=len(self._distinct))
        is_numeric = self.match(NUMBER_PATTERN)
        self.numbers = np.full(len(is_numeric), np.nan)
        self.numbers[is_numeric] = self._distinct.filter(is_numeric).cast(pa.float64()).to_numpy()
        self.numbers[np.isinf(self.numbers)] = np.nan
        # A column of measurements has few texts that are not numbers, and only those pass through Python.
        non_numeric_indices = np.flatnonzero(np.isnan(self.numbers))
        self.non_numeric_keys = {
            index: normalize_value(text, is_measurement=True)
            for index, text in zip(
                non_numeric_indices.tolist(), self.get_texts(non_numeric_indices), strict=True
            )
        }

    def match(self, pattern: str) -> Mask:
        return pc.match_substring_regex(self._distinct, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)

    def get_texts(self, selection: np.ndarray) -> list[str]:
        """Return the original texts for `selection`, an index array or a mask."""
        return self._distinct.take(np.arange(len(self.counts))[selection]).to_pylist()

    def get_keys(self, selection: Mask) -> list[str]:
        return [
            self.non_numeric_keys[index]
            if index in self.non_numeric_keys
            else normalize_value(self.numbers[index], is_measurement=True)
            for index in np.flatnonzero(selection).tolist()
        ]

    def map_codes(self, codes: CodeMap) -> tuple[Floats, Mask]:
        """Return each text's value in `codes`, and a mask of the texts that `codes` contains."""
        values = np.full(len(self.counts), np.nan)
        has_code = np.zeros(len(self.counts), dtype=bool)
        for index, key in self.non_numeric_keys.items():
            if key in codes:
                values[index] = codes[key]
                has_code[index] = True
        for key, code in codes.items():
            if re.fullmatch(NUMBER_PATTERN, key):
                is_equal = self.numbers == float(key)
                values[is_equal] = code
                has_code[is_equal] = True
        return values, has_code

    def is_in(self, keys: Iterable[str]) -> Mask:
        return self.map_codes(dict.fromkeys(keys, 0.0))[1]

    @cached_property
    def measurements(self) -> dict[int, Measurement]:
        """The texts that are a number with a bound or a unit, as in `<0.5` and `70 kg`."""
        matches = (
            (index, MEASUREMENT_PATTERN.fullmatch(key)) for index, key in self.non_numeric_keys.items()
        )
        return {
            index: Measurement(float(match["number"]), bool(match["bound"]), match["unit"] or "")
            for index, match in matches
            if match and np.isfinite(float(match["number"]))
        }

    @cached_property
    def is_below_limit(self) -> Mask:
        """Mask of texts such as `<LOD`, which name a limit without its value."""
        return self.match(BELOW_LIMIT.pattern)

    @cached_property
    def is_above_limit(self) -> Mask:
        """Mask of texts such as `>ULOQ`, and of undetermined qPCR wells (Ct beyond the last cycle)."""
        return self.match(f"{ABOVE_LIMIT.pattern}|{UNDETERMINED.pattern}")

    def parse_quantities(self, unit: str, include_bounded: bool = True) -> Floats:
        """Each text as a number of `unit`, or NaN. A bounded value reads as its bound."""
        values = self.numbers.copy()
        for index, measurement in self.measurements.items():
            if measurement.unit in ("", unit) and (include_bounded or not measurement.is_bounded):
                values[index] = measurement.number
        return values
