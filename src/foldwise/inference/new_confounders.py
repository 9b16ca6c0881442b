"""Reads the batch and the other confounders of samples that took no part in training."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.log import log
from foldwise.core.settings import get_column_name
from foldwise.core.text import get_missing_tokens, normalize_text
from foldwise.data.confounders import ConfounderColumn, ConfounderEncoder, parse_confounder, stack_terms
from foldwise.data.labels import clear_missing_values, get_column_values
from foldwise.inference.input_schema import InputSchema
from foldwise.outcomes.base import Prediction, StringArray
from foldwise.steps.base import ConfounderTerms


@dataclass(frozen=True)
class NewConfounders:
    """The confounders of new samples.

    Attributes:
        terms: NaN where the training mean stands in.
        reasons: For each sample, which values it lacks, or "".
        columns: Those that the samples have.
    """

    terms: ConfounderTerms
    reasons: StringArray
    columns: tuple[ConfounderColumn, ...] = ()

    def add_reasons(self, prediction: Prediction) -> Prediction:
        """The portable model adjusts for nothing, and any other reason matters more."""
        is_replaced = (prediction.reasons == "") & ~prediction.portable_mask
        return replace(prediction, reasons=np.where(is_replaced, self.reasons, prediction.reasons))


def read_confounders(
    schema: InputSchema, cohort: Cohort, batch_name: str | None, require_columns: bool = True
) -> NewConfounders:
    """Encode the confounders as in training.

    Args:
        schema: The model's.
        cohort: The new samples.
        batch_name: The batch of all samples. It takes precedence over the batch column.
        require_columns: Whether it is an error to lack a column that the user named in the study.
    """
    sample_count = len(cohort.samples)
    column_names = set(map(normalize_text, [str(cohort.samples.index.name), *cohort.samples]))
    missing_names: list[list[str]] = [[] for _ in range(sample_count)]
    parts = []
    columns = []
    for encoder in schema.confounders:
        if not encoder.term_count:
            continue
        name = get_column_name(encoder.spec)
        if encoder.is_batch and batch_name:
            terms = encoder.encode(pd.Series([batch_name] * sample_count))
        elif normalize_text(name) in column_names:
            texts = clear_missing_values(
                get_column_values(cohort, encoder.spec), get_missing_tokens(schema.missing_tokens)
            )
            terms = encoder.encode(texts)
            columns.append(parse_confounder(texts, is_category=encoder.is_batch))
        elif encoder.is_required and require_columns:
            raise _build_missing_column_error(encoder)
        else:
            terms = np.full((sample_count, encoder.term_count), np.nan)
        parts.append(terms)
        is_unknown = np.isnan(terms).any(axis=1)
        if is_unknown.any():
            levels = f" The model knows {format_names(encoder.levels)}." if encoder.levels else ""
            log.warning(
                "%d of %d samples have no known value of %r, and are not adjusted for it.%s",
                is_unknown.sum(),
                sample_count,
                name,
                levels,
            )
        # A new batch is the usual case, and no doubt about the sample.
        if not (encoder.is_batch and (batch_name or normalize_text(name) in column_names)):
            for row in np.flatnonzero(is_unknown):
                missing_names[row].append(name)
    reasons = [
        f"has no known value of {format_names(names)}, so the training mean was assumed" if names else ""
        for names in missing_names
    ]
    return NewConfounders(stack_terms(parts, sample_count), np.array(reasons, dtype=object), tuple(columns))


def _build_missing_column_error(encoder: ConfounderEncoder) -> FoldwiseError:
    name = get_column_name(encoder.spec)
    if not encoder.is_batch:
        return FoldwiseError(
            f"The model adjusts for {name!r}, and these samples have no such column.\n"
            "Add it. An empty cell takes the training mean."
        )
    return FoldwiseError(
        f"The model corrects for the batch, and these samples have no column {name!r}.\n"
        "Add it, or name the batch of all: `--batch-name NAME`, or `batch_name: NAME` in the config. "
        f"The model knows {format_names(encoder.levels)}; any other name is a new batch."
    )
