"""Filters samples by the config keys `where` and `exclude`."""

import re

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.regex_timeout import apply_regex_timeout
from foldwise.core.settings import CleaningConfig
from foldwise.core.text import normalize_value


def apply_sample_filters(cohort: Cohort, settings: CleaningConfig) -> Cohort:
    """Apply `where` and `exclude`."""
    if unknown := [name for name in settings.exclude if name not in cohort.samples.index]:
        raise FoldwiseError(
            f"`exclude` names {format_names(unknown)}, "
            f"but the samples are {format_names(cohort.samples.index)}."
        )
    if settings.exclude:
        cohort = cohort.filter_samples(~cohort.samples.index.isin(settings.exclude), "excluded by name")
        cohort = cohort.add_notes(f"`exclude` leaves out {format_names(settings.exclude)}.")
    for name, patterns in settings.where.items():
        column = cohort.get_column(name)
        keep_mask = column.isin(
            [value for text in patterns for value in _find_matching_values(text, list(column.unique()))]
        )
        if not keep_mask.any():
            raise FoldwiseError(
                f"`where` keeps no sample: {name!r} is never {format_names(patterns)}.\n"
                f"Its values are {format_names(column.unique())}."
            )
        cohort = cohort.filter_samples(keep_mask.to_numpy(), f"not selected by {column.name}").add_notes(
            f"`where` keeps {keep_mask.sum():,} of {len(keep_mask):,} samples: {name} is "
            f"{format_names(sorted(column[keep_mask].unique()))}."
        )
    return cohort


def _find_matching_values(text: str, values: list[str]) -> list[str]:
    """Return the `values` equal to `text`, or else its regex matches, so `male` excludes `female`."""
    if exact := [value for value in values if normalize_value(value) == normalize_value(text)]:
        return exact
    try:
        with apply_regex_timeout([text], len(values)):
            return [value for value in values if re.search(text, value, re.IGNORECASE)]
    except re.error:
        return []
