"""Decides, for each SPSS or Stata variable with value labels, whether its labels or its codes are read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from foldwise.core.errors import format_names
from foldwise.core.text import get_missing_tokens, normalize_text
from foldwise.sources.frames import convert_frame
from foldwise.sources.names import SourceHints
from foldwise.sources.text_table import TextTable

Labels = Mapping[Any, str]  # code -> label

MISSING_LABEL_PATTERN = re.compile(
    r"\b(missing|unknown|refus(ed|al)|declined|(don.?t|do not|does not) know|dk|no (answer|response|data)"
    r"|inapplicable|prefer not|not (applicable|a(sk|nswer|ssess|scertain)ed|available|collected|done|known"
    r"|measured|recorded|reported|specified|stated|sure|tested))\b"
)
SENTINEL_CODE_PATTERN = re.compile(r"-[1789]|-?(9+[6-9]|77+|88+)")
MAX_RATING_RANGE = 10  # between the end points of a rating scale
MIN_ROWS_TO_INFER = 20  # in fewer rows, all values of a measurement can have labels by chance


@dataclass(frozen=True)
class LabelledTextTable(TextTable):
    uses_labels: dict[str, bool] = field(default_factory=dict)  # for each variable with labelled codes


def apply_value_labels(
    path: Path, frame: pd.DataFrame, labels: Mapping[str, Labels], hints: SourceHints
) -> TextTable:
    """Replace a categorical variable's codes with labels. Other variables keep their numbers."""
    uses_labels = {}
    missing_codes = []
    for name, mapping in labels.items():
        column = frame[name]
        if is_numeric := column.dtype.kind in "fiu":
            uses_labels[name] = _is_categorical(name, column, mapping, hints)
        if not is_numeric or uses_labels[name]:
            frame[name] = column.astype(object).map(partial(_get_label, labels=mapping))
            continue
        is_missing = column.isin(_find_missing_codes(mapping, hints))
        missing_codes += [f"{name} = {code:g} ({mapping[code]})" for code in column[is_missing].unique()]
        frame[name] = column.mask(is_missing)
    notes = []
    if numeric_names := [name for name, is_used in uses_labels.items() if not is_used]:
        notes.append(
            f"Read the numbers of {format_names(numeric_names, 20)} in {path.name}, "
            "since their value labels are incomplete or repeated."
        )
    if missing_codes:
        notes.append(f"Read the labelled code(s) {format_names(missing_codes, 20)} as missing.")
    table = convert_frame(frame, path)
    return LabelledTextTable(path, table.header, table.columns, (*table.notes, *notes), uses_labels)


def _get_label(code: Any, labels: Labels) -> str:
    if pd.isna(code):
        return ""
    return labels.get(code, f"{code:.15g}" if isinstance(code, float) else str(code))


def _is_categorical(name: str, column: pd.Series, labels: Labels, hints: SourceHints) -> bool:
    if (recorded := hints.options.get_label_use(name)) is not None:
        return recorded
    categories = {code: label for code, label in labels.items() if not _is_missing_label(label, hints)}
    is_unique = len(set(map(normalize_text, categories.values()))) == len(categories)
    if not (categories and is_unique and column.dropna().isin(list(labels)).all()):
        return False
    if not hints.is_model_feature(name) or column.count() >= MIN_ROWS_TO_INFER:
        return True
    # The model has no record of this variable, and there are too few rows, so the codes decide. Those of
    # categories are adjacent or spread widely, unlike a single label or the anchors of a rating scale.
    codes = set(labels) - _find_missing_codes(labels, hints)
    if any(code + 1 in codes for code in codes):
        return True
    return len(codes) > 2 and max(codes) - min(codes) > MAX_RATING_RANGE


def _is_missing_label(label: str, hints: SourceHints) -> bool:
    return normalize_text(label) in get_missing_tokens(hints.missing) or bool(
        MISSING_LABEL_PATTERN.search(normalize_text(label))
    )


def _find_missing_codes(labels: Labels, hints: SourceHints) -> set[Any]:
    """Find missing-value codes by label or by sentinel value, except `99 or older` or a -9 to 9 scale."""
    return {
        code
        for code, label in labels.items()
        if _is_missing_label(label, hints)
        or (
            SENTINEL_CODE_PATTERN.fullmatch(f"{code:.15g}")
            and -code not in labels
            and not re.search(r"\d", label)
        )
    }
