"""Counts the held-out samples that `predict` would have refused. Cross-validation scores them all."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from foldwise.core.arrays import Mask
from foldwise.data.dataset import Dataset
from foldwise.inference.fitting import fit_input_schema
from foldwise.inference.sample_checks import check_ensemble_inputs
from foldwise.model_selection.candidate import SplitContext
from foldwise.model_selection.selection import Selection, assemble_ensemble

REFUSAL_COLUMNS = ["label", "class", "held_out", "refused", "fraction"]


def build_refusals_table(
    data: Dataset, contexts: Sequence[SplitContext], selections: dict[str, Selection]
) -> pd.DataFrame:
    """A row for each class. A sample counts once in each repeat, by the checks of its own fold's model."""
    rows = np.concatenate([context.split.test_indices for context in contexts])
    is_refused = np.concatenate(
        [_find_refused(context, selections[context.split.name]) for context in contexts]
    )
    records = []
    for label, class_names, codes in zip(data.label_names, data.classes, data.targets[rows].T, strict=True):
        for code, class_name in enumerate(class_names):
            in_class = is_refused[codes == code]
            fraction = round(float(in_class.mean()), 6) if len(in_class) else np.nan
            records.append((label, class_name, len(in_class), int(in_class.sum()), fraction))
    return pd.DataFrame(records, columns=REFUSAL_COLUMNS)


def _find_refused(context: SplitContext, selection: Selection) -> Mask:
    samples = context.test_samples
    ensemble = assemble_ensemble(context, selection)
    schema = fit_input_schema(context, ensemble, is_saved=False)
    checks = check_ensemble_inputs(schema, samples, None)
    # Importances are slow to compute, and matter only to a sample with a missing or impossible value.
    if (checks.errors != "").any() or np.isnan(samples.get_columns(schema.used_indices)).any():
        checks = check_ensemble_inputs(fit_input_schema(context, ensemble), samples, None)
    return selection.router.route(samples, checks).errors != ""
