"""Type inference for the columns under `clinical`, as a separate table."""

from collections.abc import Sequence

import pandas as pd

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.privacy import MIN_PATIENTS
from foldwise.core.text import normalize_text
from foldwise.data.dataset import Dataset
from foldwise.data.rare_values import restrict_reader
from foldwise.data.table import TableReader, infer_table_schema


def build_clinical_reader(data: Dataset, columns: Sequence[str]) -> TableReader | None:
    """The reader of the named sample columns, or None if `columns` is empty."""
    if not columns:
        return None
    table = pd.concat([data.cohort.get_column(name) for name in columns], axis=1)
    names = list(map(str, table.columns))
    if labels := set(names) & set(data.label_names):
        raise FoldwiseError(f"`clinical` names the label, {labels.pop()!r}. Remove it.")
    cleaning = data.cleaning
    keys = set(map(normalize_text, names))
    encode = {name: codes for name, codes in cleaning.encode.items() if normalize_text(name) in keys}
    types = {name: kind for name, kind in cleaning.types.items() if normalize_text(name) in keys}
    reader, _, _ = infer_table_schema(table, [], cleaning.missing, encode, types, names)
    reader = restrict_reader(reader, reader.read(table), data.groups)
    if not reader.columns:
        raise FoldwiseError(
            f"`clinical` names {format_names(names)}, but fewer than {MIN_PATIENTS} patients have a value "
            "there "
            "or differ from the rest.\nName other columns, or remove `clinical`."
        )
    return reader
