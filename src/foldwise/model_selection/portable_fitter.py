"""Fits each split's portable model, and caches the cohort effects that splits have in common."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError
from foldwise.data.dataset import Dataset
from foldwise.models.portable import PortableModel
from foldwise.models.rank_discriminant import (
    MIN_REFERENCES,
    compute_class_z_scores,
    fit_portable,
    get_rankable_mask,
)
from foldwise.steps.meta_analysis import (
    ClassEffects,
    estimate_class_effects,
    estimate_cohort_effects,
    pool_effects,
)
from foldwise.steps.normalization import NormalizedData
from foldwise.steps.pipeline import ColumnSelector, Pipeline


@dataclass(frozen=True)
class MetaRanking:
    """A meta-analysis's ranking of genes, with the attributes of a fitted ranker."""

    order_: Ints
    p_values_: Floats


class PortableFitter:
    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.effects_cache: dict[int, ClassEffects] = {}

    def fit(
        self, rows: Ints, normalised: NormalizedData, matrix_rows: Ints, in_domain_features: Ints
    ) -> PortableModel | None:
        """Fit on the training `rows` of a single-cohort study. None if no portable model applies.

        Args:
            rows: Indices into the data set.
            normalised: The normalised matrix.
            matrix_rows: The indices of `rows` in that matrix.
            in_domain_features: Those that the in-domain model may read, which cannot be references.
        """
        data = self.data
        # Ranking is a way of normalising, so `normalise: false` and `reference_features` rule it out.
        if data.cohort.kind == "table" or not data.cleaning.allows_ranking or len(data.class_counts) > 1:
            return None
        effects = [estimate_class_effects(data, rows, normalised, matrix_rows, use_limma=False)]
        return fit_portable(
            data, rows, compute_class_z_scores(effects), get_rankable_mask(effects), in_domain_features
        )

    def fit_joined_cohorts(
        self, rows: Ints, contrast: tuple[int, int] | None
    ) -> tuple[NormalizedData, MetaRanking, PortableModel]:
        """Return the rank profiles of `rows`, their genes' meta-analysis ranking, and the portable model."""
        portable, effects, z_scores = self._fit_across_cohorts(rows)
        if contrast:
            basis = np.eye(len(z_scores))
            z_scores = np.abs(
                np.nan_to_num([pool_effects(effects, basis[contrast[0]] - basis[contrast[1]]).z])
            )
        max_z_scores = z_scores[:, portable.columns].max(axis=0)
        ranking = MetaRanking(np.argsort(-max_z_scores, kind="stable"), 2 * special.ndtr(-max_z_scores))
        pipeline = Pipeline([ColumnSelector(portable.columns), portable.profile])
        return NormalizedData(pipeline, pipeline.transform(self.data.cohort.values[rows])), ranking, portable

    def _fit_across_cohorts(self, rows: Ints) -> tuple[PortableModel, list[ClassEffects], Floats]:
        codes = self.data.cohort_codes
        effects = [
            self._estimate_effects(cohort_code, rows[codes[rows] == cohort_code])
            for cohort_code in np.unique(codes[rows])
        ]
        z_scores = compute_class_z_scores(effects)
        portable = fit_portable(self.data, rows, z_scores, get_rankable_mask(effects), rows[:0])
        if portable is None:
            raise FoldwiseError(
                f"Joining cohorts takes {2 * MIN_REFERENCES} well-measured genes that half of them share, "
                "and two classes within a cohort. A training split lacks that.\n"
                "Check that every cohort has gene symbols, or give its platform's file as `annotation`."
            )
        return portable, effects, z_scores

    def _estimate_effects(self, cohort_code: int, rows: Ints) -> ClassEffects:
        """Cached for a complete cohort, since most splits train on all of a cohort or none of it."""
        if len(rows) < np.count_nonzero(self.data.cohort_codes == cohort_code):
            return estimate_cohort_effects(self.data, rows)
        if cohort_code not in self.effects_cache:
            self.effects_cache[cohort_code] = estimate_cohort_effects(self.data, rows)
        return self.effects_cache[cohort_code]
