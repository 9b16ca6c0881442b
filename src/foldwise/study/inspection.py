"""The `signature` stage: examines each outer fold's model on its held-out rows."""

import pandas as pd

from foldwise.core.settings import Experiment, ScoringConfig
from foldwise.data.dataset import Dataset
from foldwise.inference.refusals import build_refusals_table
from foldwise.inspection.panel_sizes import build_panel_size_table
from foldwise.inspection.signature import build_signature_table
from foldwise.model_selection.candidate import build_contexts
from foldwise.model_selection.folds import Cache
from foldwise.model_selection.selection import FittedModels
from foldwise.model_selection.splits import SplitPlans


def inspect_folds(
    data: Dataset,
    experiment: Experiment,
    plans: SplitPlans,
    models: FittedModels,
    cache: Cache,
    scoring: ScoringConfig,
    seed: int,
) -> dict[str, pd.DataFrame]:
    """The tables `signature`, `panel` and `refusals`."""
    splits = [split for split in plans[experiment.recipe.design] if not split.is_final]
    contexts = build_contexts(data, experiment, splits, cache, seed)
    return {
        "signature": build_signature_table(data, contexts, models.selections, scoring),
        "panel": build_panel_size_table(data, contexts, scoring),
        "refusals": build_refusals_table(data, contexts, models.selections),
    }
