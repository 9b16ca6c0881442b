"""Extracts labels, groups and batches from the samples' text columns."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.regex_timeout import apply_regex_timeout
from foldwise.core.settings import ColumnSpec
from foldwise.core.terms import DISEASE_PATTERN
from foldwise.core.text import (
    MISSING_TOKENS,
    NUMBER_PATTERN,
    get_missing_tokens,
    normalize_class_name,
    normalize_text,
    normalize_value,
    to_lowercase_words,
)

MAX_NUMERIC_CLASSES = 8  # classes that are numbers, such as grades
NEGATION_PATTERN = "(?:non|not|no|never|without|un|ab)"
HEALTHY_PATTERN = re.compile(
    r"\b(healthy|normal|controls?|ctr?l|hc|benign|unaffected|living|alive|well"
    r"|gesund|kontrollen?|saine?s?|t[ée]moins?|san[oa]s?|gezond)\b(?! diff)"
)
ABSENT_PATTERN = re.compile(
    r"\b(wt|wild.?type|absen(t|ce)|none|surviv(ed|ors?)|censored|remission)\b|^(no|n|0)$"
)
BOOLEAN_ABBREVIATIONS = {"y": "yes", "1": "yes", "n": "no", "0": "no"}


def clear_missing_values(values: pd.Series, tokens: Iterable[str]) -> pd.Series:
    """Replace the values that equal one of `tokens`, after normalization, by ""."""
    missing_keys = set(map(normalize_value, tokens))
    return values.mask(
        values.isin([text for text in values.unique() if normalize_value(text) in missing_keys]), ""
    )


def get_column_values(
    cohort: Cohort, spec: ColumnSpec, key: Callable[[str], str] = normalize_value
) -> pd.Series:
    """Take a column, or with `{column, pattern}` the part of it that the pattern's first group matches.

    Spellings with one meaning become the commonest one.
    """
    values = cohort.get_column(spec if isinstance(spec, str) else spec["column"])
    if not isinstance(spec, str) and spec.get("pattern"):
        pattern = _compile_pattern(spec["pattern"])
        with apply_regex_timeout([pattern.pattern], len(values)):
            extracted = {text: _extract_match(pattern, text) for text in values.unique()}
        values = values.map(extracted)
    counts = values.value_counts()
    keys = {
        text: normalize_value(text) if normalize_value(text) in MISSING_TOKENS else key(text)
        for text in counts.index
    }
    if set(keys.values()) <= {"yes", "no", *BOOLEAN_ABBREVIATIONS, *MISSING_TOKENS}:
        keys = {text: BOOLEAN_ABBREVIATIONS.get(normalized, normalized) for text, normalized in keys.items()}
    spelling: dict[str, str] = {}
    for text, _ in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        spelling.setdefault(keys[text], " ".join(text.split()))
    return values.map({text: spelling[normalized] for text, normalized in keys.items()}).astype(str)


def get_label_values(cohort: Cohort, spec: ColumnSpec, missing: Sequence[str]) -> pd.Series:
    """Return the label column `spec`. With `cuts`, each number is replaced by the name of its bin."""
    values = get_column_values(cohort, spec, normalize_class_name)
    if isinstance(spec, str) or "cuts" not in spec:
        return values
    cuts = sorted(spec["cuts"])
    cleaned = clear_missing_values(values, get_missing_tokens(missing))
    numbers = pd.to_numeric(cleaned.str.extract(rf"^({NUMBER_PATTERN}) ?[^\W\d]*$", expand=False))
    if len(non_numeric := cleaned[numbers.isna() & (cleaned != "")]):
        raise FoldwiseError(
            f"`cuts` takes numbers, but {values.name!r} holds {format_names(non_numeric.unique())}.\n"
            "List those under "
            "`missing`."
        )
    ranges = [
        f"under {cuts[0]:g}",
        *(f"{low:g} to under {high:g}" for low, high in pairwise(cuts)),
        f"{cuts[-1]:g} or more",
    ]
    names = np.array(ranges)[np.searchsorted(cuts, numbers, "right")]
    return pd.Series(np.where(numbers.isna(), "", names), values.index, str, values.name)


def is_continuous(classes: Sequence[str]) -> bool:
    """Whether `classes` are many numbers, other than consecutive class codes from 0 or 1."""
    if len(classes) <= MAX_NUMERIC_CLASSES or not all(re.fullmatch(NUMBER_PATTERN, name) for name in classes):
        return False
    numbers = sorted(map(float, classes))
    return len(numbers) > 4 * MAX_NUMERIC_CLASSES or numbers not in (
        [*range(start, start + len(numbers))] for start in (0, 1)
    )


def reject_measurement(labels: pd.Series) -> None:
    """Raise if `labels`, where "" is missing, is a continuous measurement."""
    observed = labels[labels != ""]
    if is_continuous(list(observed.unique())):
        raise FoldwiseError(
            f"{labels.name!r} is a measurement, with {observed.nunique():,} different numbers, and foldwise "
            "predicts classes.\nCut it into some, as in "
            f"`label: {{column: {labels.name}, cuts: [{np.median(observed.astype(float)):g}]}}`. If the "
            "numbers are codes, name them under `classes`. A censored outcome, such as survival time, is not "
            "supported."
        )


def score_control_name(name: str, classes: Sequence[str]) -> int:
    """Score how strongly `name` suggests the control class, from 0 to 3, or -1 for a disease name."""
    text = re.sub(r"^\d: ?", "", normalize_value(name))
    other_classes = {normalize_class_name(other) for other in classes if other != name}
    text = to_lowercase_words(name) if re.search("[a-z][A-Z]", name) else text.replace("_", " ")
    negation = re.fullmatch(rf"{NEGATION_PATTERN}[ -]?(.+)|(.+?)[ -]?free", text)
    negated_term = (negation[1] or negation[2]) if negation else None
    if negated_term and HEALTHY_PATTERN.fullmatch(negated_term):
        return -1
    if (
        negated_term
        and (normalize_class_name(negated_term) in other_classes or DISEASE_PATTERN.match(negated_term))
    ) or HEALTHY_PATTERN.search(text):
        return 3
    if ABSENT_PATTERN.search(text) or name.startswith("0:") or (text == "b" and other_classes == {"m"}):
        return 2
    if re.search(r"(?<!triple.)(?<!double.)\bneg(ative)?\b|\b(no|not|without)\b|^under \S+$|\w-$", text):
        return 1
    return -1 if DISEASE_PATTERN.search(text) else 0


def assign_classes(
    values: pd.Series, classes: Mapping[str, str] | None, missing: Sequence[str] = ()
) -> pd.Series:
    """Give each sample the class whose pattern is found in its value, or "" to leave it out."""
    patterns = {str(name): _compile_pattern(pattern) for name, pattern in (classes or {}).items()}
    missing_keys = set(map(normalize_value, get_missing_tokens(missing)))
    with apply_regex_timeout([pattern.pattern for pattern in patterns.values()], len(values)):
        assigned = {
            text: _assign_class(text, str(values.name), patterns, missing_keys) for text in values.unique()
        }
    return values.map(assigned).astype(str)


def _assign_class(
    text: str, column: str, patterns: dict[str, re.Pattern[str]], missing_keys: set[str]
) -> str:
    if normalize_value(text) in missing_keys:
        # A missing token is a class only if a pattern has it literally, as `NA` for North America.
        matches = [name for name, pattern in patterns.items() if text and _is_literal_match(pattern, text)]
    elif patterns:
        matches = [name for name, pattern in patterns.items() if _is_match(pattern, text)]
    else:
        matches = [text]
    if len(matches) > 1:
        raise FoldwiseError(
            f"The value {text!r} of {column!r} matches the classes {format_names(matches)}.\n"
            "Narrow their patterns under `classes`: ^ and $ tie a pattern to the start and the end."
        )
    if matches and patterns and _is_negated(patterns[matches[0]], text):
        raise FoldwiseError(
            f"The class {matches[0]!r} would take {text!r}, which says the opposite.\n"
            "Tie its pattern to the start with ^, or if it does belong there, add the whole value "
            "after a |."
        )
    return matches[0] if matches else ""


def _compile_pattern(pattern: object) -> re.Pattern[str]:
    try:
        return re.compile(str(pattern), re.IGNORECASE)
    except re.error as error:
        raise FoldwiseError(
            f"The pattern {pattern!r} is not a regular expression: {error}.\n"
            "Put a backslash before any of ( ) [ ] + * ? that stands for itself."
        ) from None


def _extract_match(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return (match[min(pattern.groups, 1)] or "") if match else ""


def _is_match(pattern: re.Pattern[str], text: str) -> bool:
    return bool(pattern.search(text)) or normalize_value(pattern.pattern) == normalize_value(text)


def _is_negated(pattern: re.Pattern[str], text: str) -> bool:
    def has_negation(match: re.Match[str]) -> bool:
        before = text[: match.start()].casefold()
        after = text[match.end() :].casefold()
        return bool(
            re.search(rf"(?<![a-z])({NEGATION_PATTERN}[ _-]*|in)$", before)
            or re.match(r"[ _-]?free\b", after)
        )

    matches = list(pattern.finditer(text))
    return bool(matches) and all(map(has_negation, matches)) and not pattern.fullmatch(text)


def _is_literal_match(pattern: re.Pattern[str], text: str) -> bool:
    return bool(pattern.fullmatch(text)) and normalize_text(text) in normalize_text(
        pattern.pattern.replace("\\", "")
    )
