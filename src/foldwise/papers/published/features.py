"""Features fitted once, on all rows, before the split."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from foldwise.core.arrays import Ints
from foldwise.core.seeds import derive_seed
from foldwise.model_selection import fold_building
from foldwise.model_selection.folds import Fold
from foldwise.model_selection.preparation import PreparedSplit, SplitPreparer
from foldwise.model_selection.splits import Split
from foldwise.models.etrf import ETRF


class InSamplePreparer(SplitPreparer):
    """Computes ETRF's features in sample, not out of fold."""

    def create_etrf(self, seed: int) -> ETRF:
        return ETRF(out_of_fold=False, random_state=seed)


class LeakingFoldBuilder(fold_building.FoldBuilder):
    """Reuses in every split the preprocessing fitted on all rows."""

    @cached_property
    def prepared_on_all_rows(self) -> PreparedSplit:
        all_rows = np.arange(len(self.data.targets))
        prepared = InSamplePreparer(self.data, self.recipe).fit(all_rows, derive_seed(self.seed, "prepare"))
        return replace(prepared, fit_portable=lambda: None)

    def prepare(self, split: Split, fold_index: int = 0) -> PreparedSplit:
        return self.prepared_on_all_rows

    def build_folds(self, prepared: PreparedSplit, train_indices: Ints, test_indices: Ints) -> list[Fold]:
        """The outlier filter was fitted on the held-out rows too. Those that it removed are not scored."""
        matrix_rows = np.flatnonzero(np.isin(prepared.rows, train_indices))
        views = [replace(view, values=view.values[matrix_rows]) for view in prepared.views]
        folds = super().build_folds(
            replace(prepared, rows=prepared.rows[matrix_rows], views=views), train_indices, test_indices
        )
        return [replace(fold, scored_mask=np.isin(test_indices, prepared.rows)) for fold in folds]
