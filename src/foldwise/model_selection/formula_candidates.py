"""The formulas as candidates: `panel`, published signatures, `clinical` and `combined`."""

from abc import abstractmethod

import numpy as np
import pandas as pd
from msgspec.structs import replace

from foldwise.core.arrays import Floats, Ints
from foldwise.core.settings import BiomarkerConfig
from foldwise.data.clinical import build_clinical_reader
from foldwise.data.dataset import Dataset
from foldwise.data.table import TableReader
from foldwise.model_selection.calibration import fit_balanced_calibration
from foldwise.model_selection.candidate import SELECTED, FixedCandidate, InnerScores, SplitContext
from foldwise.models.formula import Formula, read_clinical_inputs, round_formula
from foldwise.models.formula_fitting import (
    fit_gene_list,
    fit_gene_panel,
    fit_table_formula,
    select_reference_genes,
)
from foldwise.models.gene_lists import GeneList, resolve_gene_lists
from foldwise.models.predictors.links import apply_softmax
from foldwise.models.samples import Samples
from foldwise.outcomes.base import Prediction
from foldwise.steps.depth import DepthFilter

DEFAULT_PANEL_SIZE = 10
MAX_PANEL_INPUT_COLUMNS = 200
MIN_PROBABILITY_FOR_LOG = 1e-12


class FormulaCandidate(FixedCandidate[Formula]):
    """A linear formula. Its calibration and cut-off are folded into it, so that it can be worked by hand.

    Args:
        name: Its name in the result tables.
        positive: Of two classes, the one whose score the formula gives.
        needs_calibration: Whether its fit is overconfident, as it is when it chooses its terms.
    """

    def __init__(self, name: str, positive: int | None, needs_calibration: bool) -> None:
        self.key = (name, "none")
        self.positive = positive
        self.needs_calibration = needs_calibration

    @abstractmethod
    def fit_fold(self, context: SplitContext, fold_index: int) -> Formula | None: ...

    def get_samples(self, context: SplitContext, rows: Ints) -> Samples:
        return Samples.from_dataset(context.data, rows)

    def compute_scores(self, context: SplitContext, model: Formula, rows: Ints) -> Floats:
        return model.compute_scores(self.get_samples(context, rows))

    def needs_inner_scores(self, context: SplitContext) -> bool:
        return self.needs_calibration or context.operating_point is not None

    def fit_output(self, context: SplitContext, model: Formula, inner: InnerScores | None) -> Formula:
        data = context.data
        class_priors = context.scorer.class_priors
        slope = 1.0
        biases: Floats = np.zeros(data.class_counts[0])
        if inner and self.needs_calibration:
            # An inner fold's offset is that of its own few terms, and says nothing of this formula's.
            slope, biases = fit_balanced_calibration(
                inner.scores, data.targets[inner.rows, 0], data.groups[inner.rows], by_cohort=False
            )
        biases = biases + np.log(np.maximum(class_priors[0], MIN_PROBABILITY_FOR_LOG))
        if inner and context.operating_point:
            probabilities = apply_softmax(slope * inner.scores + biases)
            rule = context.operating_point.fit_decision_rule(probabilities, inner.rows)
        else:
            rule = context.scorer.fit_decision_rule(None, class_priors)
        calibrated = replace(
            model,
            weights=slope * model.weights,
            intercepts=slope * model.intercepts + biases,
            cut_offs=-np.log(np.maximum(rule.gains[0].diagonal(), MIN_PROBABILITY_FOR_LOG)),
        )
        return round_formula(calibrated, self.positive)

    def predict(self, context: SplitContext, model: Formula) -> Prediction:
        return model.predict(self.get_samples(context, context.split.test_indices))


class PanelCandidate(FormulaCandidate):
    """`size` terms, chosen among each fold's best-ranked features."""

    def __init__(self, size: int, positive: int | None, depth_filter: DepthFilter) -> None:
        super().__init__("panel", positive, needs_calibration=True)
        self.size = size
        self.depth_filter = depth_filter

    def fit_fold(self, context: SplitContext, fold_index: int) -> Formula | None:
        data = context.data
        cohort = data.cohort
        rows = context.get_training_rows(fold_index)
        top_features = context.top_features[fold_index]
        if cohort.kind != "table":
            # With `cohorts`, `top_features` has passed the same filter already.
            excluded = rows[:0] if data.is_cross_platform else self.depth_filter.find_formula_exclusions(rows)
            return fit_gene_panel(data, rows, top_features, self.size, excluded)
        columns = pd.unique(top_features)[:MAX_PANEL_INPUT_COLUMNS]
        if not len(columns):
            return None
        level_counts = np.array([len(cohort.levels.get(cohort.features[index], ())) for index in columns])
        formula = fit_table_formula(
            cohort.values[np.ix_(rows, columns)],
            level_counts,
            data.targets[rows, 0],
            data.class_counts[0],
            self.size,
        )
        return replace(formula, columns=columns[formula.columns])


class GeneListCandidate(FormulaCandidate):
    """A given list of genes.

    Args:
        depth_filter: Finds the genes that would reveal depth.
        fold_genes: Each fold's reference and excluded genes by split name and fold index, which lists share.
    """

    def __init__(
        self,
        name: str,
        gene_list: GeneList,
        positive: int | None,
        needs_calibration: bool,
        depth_filter: DepthFilter,
        fold_genes: dict[tuple[str, int], tuple[Ints, Ints]],
    ) -> None:
        super().__init__(name, positive, needs_calibration)
        self.gene_list = gene_list
        self.depth_filter = depth_filter
        self.fold_genes = fold_genes

    def fit_fold(self, context: SplitContext, fold_index: int) -> Formula:
        rows = context.get_training_rows(fold_index)
        fold_key = (context.split.name, fold_index)
        if fold_key not in self.fold_genes:
            excluded = self.depth_filter.find_formula_exclusions(rows)
            self.fold_genes[fold_key] = (select_reference_genes(context.data, rows, excluded), excluded)
        references, excluded = self.fold_genes[fold_key]
        genes = self.gene_list
        return fit_gene_list(
            context.data, rows, genes.genes, genes.signs, references, genes.positive, excluded
        )


class ClinicalCandidate(FormulaCandidate):
    """A logistic model of the `clinical` columns, and as `combined` also of `selected`'s log odds."""

    def __init__(self, reader: TableReader, positive: int | None, with_selected: bool) -> None:
        super().__init__("combined" if with_selected else "clinical", positive, needs_calibration=False)
        self.reader = reader
        self.with_selected = with_selected

    def get_samples(self, context: SplitContext, rows: Ints) -> Samples:
        """Training rows get `selected`'s inner-fold probabilities, so that its weight is not overfitted."""
        samples = super().get_samples(context, rows)
        if not self.with_selected:
            return samples
        selected = context.results[SELECTED]
        probabilities = np.full((len(context.data.targets), context.data.class_counts[0]), np.nan)
        if selected.model.inner_probabilities is not None:
            probabilities[context.split.inner_test_indices] = selected.model.inner_probabilities[0]
        if selected.prediction:
            probabilities[context.split.test_indices] = selected.prediction.probabilities[0]
        return samples.with_selected(probabilities[rows])

    def fit_fold(self, context: SplitContext, fold_index: int) -> Formula:
        data = context.data
        rows = context.get_training_rows(fold_index)
        inputs = read_clinical_inputs(self.reader, self.get_samples(context, rows), self.with_selected)
        level_counts = np.zeros(inputs.shape[1], dtype=int)
        level_counts[: len(self.reader.columns)] = [len(column.levels) for column in self.reader.columns]
        formula = fit_table_formula(inputs, level_counts, data.targets[rows, 0], data.class_counts[0])
        return replace(formula, clinical=self.reader)


def list_formula_candidates(data: Dataset, config: BiomarkerConfig) -> list[FormulaCandidate]:
    """The formulas that a study's config asks for."""
    positive = data.get_positive_codes(config.positive)[0]
    candidates: list[FormulaCandidate] = []
    panel_size = DEFAULT_PANEL_SIZE if config.panel is None else config.panel
    depth_filter = DepthFilter(data)
    if panel_size:
        candidates.append(PanelCandidate(panel_size, positive, depth_filter))
    fold_genes: dict[tuple[str, int], tuple[Ints, Ints]] = {}
    for name, gene_list in resolve_gene_lists(data, config).items():
        # A given direction leaves one term, whose fit needs no shrinkage. If that direction is wrong,
        # calibration would reduce the slope to almost zero.
        needs_calibration = gene_list.positive is None
        candidates.append(
            GeneListCandidate(name, gene_list, positive, needs_calibration, depth_filter, fold_genes)
        )
    if reader := build_clinical_reader(data, config.clinical):
        candidates += [ClinicalCandidate(reader, positive, with_selected) for with_selected in (False, True)]
    return candidates
