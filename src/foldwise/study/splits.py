"""The `folds` stage: plans the splits, and refuses keys that the data cannot meet before any training."""

from collections.abc import Sequence

from foldwise.core.errors import FoldwiseError
from foldwise.core.settings import BiomarkerConfig, ScoringConfig, SplitConfig
from foldwise.data.dataset import Dataset
from foldwise.inspection.subgroups import assign_subgroups
from foldwise.model_selection.operating_point import build_operating_point, require_positive_class
from foldwise.model_selection.planning import plan_splits
from foldwise.model_selection.splits import SplitPlans
from foldwise.models.gene_lists import resolve_gene_lists


def plan_study_splits(
    data: Dataset,
    designs: Sequence[SplitConfig],
    seed: int,
    biomarker: BiomarkerConfig,
    scoring: ScoringConfig,
) -> SplitPlans:
    plans = {design: plan_splits(data, design, seed) for design in designs}
    check_study_keys(data, plans, biomarker, scoring)
    return plans


def check_study_keys(
    data: Dataset, plans: SplitPlans, biomarker: BiomarkerConfig, scoring: ScoringConfig
) -> None:
    """Each call raises a `FoldwiseError` if its key does not fit the data."""
    data.get_positive_codes(scoring.positive)
    build_operating_point(data, biomarker, plans)
    resolve_gene_lists(data, biomarker)
    for name in scoring.subgroups:
        assign_subgroups(data, name)
    if scoring.prevalence:
        require_positive_class(data, scoring.positive, "prevalence")
    if biomarker.panel == 1 and data.cohort.kind != "table":
        raise FoldwiseError(
            "A panel of genes needs two or more, since its weights sum to zero. Raise `panel`."
        )
