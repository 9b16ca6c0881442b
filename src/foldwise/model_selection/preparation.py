"""Fits the pipeline of one training split. Nothing here reads a held-out row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.core.arrays import MISSING_CLASS, Floats, Ints
from foldwise.core.errors import FoldwiseError
from foldwise.core.privacy import find_disclosive_columns
from foldwise.core.settings import PreprocessingConfig
from foldwise.core.text import normalize_text
from foldwise.data.dataset import Dataset
from foldwise.model_selection.portable_fitter import PortableFitter
from foldwise.models.etrf import ETRF
from foldwise.models.portable import PortableModel
from foldwise.steps.concordance import ConcordanceRanker
from foldwise.steps.confounders import ConfounderAdjustment, fit_confounder_adjustment
from foldwise.steps.encoding import fit_encoding
from foldwise.steps.f_test import FTest
from foldwise.steps.imputation import impute_informative_missing
from foldwise.steps.inputs import build_class_indicators
from foldwise.steps.limma import LimmaRanker
from foldwise.steps.normalization import DatasetNormalizer, NormalizedData
from foldwise.steps.outliers import OutlierFilter
from foldwise.steps.pipeline import ColumnSelector, Float32Cast, Pipeline
from foldwise.steps.swarm_selection import SwarmSelector

DEFAULT_TOP = {"limma": (50, 200), "concordance": (24,)}
DEFAULT_P_VALUES = (0.001, 1.0)
DEFAULT_MAX_FEATURES = 200


@dataclass(frozen=True)
class FeatureView:
    """One of the feature sets that tuning chooses between."""

    name: str
    pipeline: Pipeline  # from the encoded matrix on
    values: Floats  # of the training rows
    blocks: Ints  # see Resampler
    curves: dict[str, list[float]]


@dataclass(frozen=True)
class PreparedSplit:
    """The preprocessing fitted on one training set, and its output for those rows."""

    pipeline: Pipeline
    rows: Ints  # the training rows after outlier removal
    encoded: Floats
    order: Ints  # the encoded columns, best first
    views: list[FeatureView]
    has_too_few_features: bool  # fewer features passed the threshold than `at_least`
    top_features: Ints  # the features that the widest view starts from, best first
    fit_portable: Callable[[], PortableModel | None]  # lazy, since most inner splits need none


class SplitPreparer:
    """Fits the preprocessing on any training set, and caches what the splits have in common."""

    def __init__(self, data: Dataset, recipe: PreprocessingConfig) -> None:
        self.data = data
        self.recipe = recipe
        self.is_table = data.cohort.kind == "table"
        self.method = recipe.method or ("f_test" if self.is_table else "limma")
        if self.method == "limma" and self.is_table:
            raise FoldwiseError(
                "limma ranks expression, and this is a table. Remove `method`, or set `kind`."
            )
        if self.method != "limma" and (recipe.contrast or recipe.expressed < 1):
            raise FoldwiseError(
                f"`contrast` and `expressed` are limma's, and the method here is {self.method}."
            )
        if self.is_table and self.method == "none" and data.cleaning.covariates:
            raise FoldwiseError(
                "`covariates` adjust the ranking of features, and `method: none` has none. Remove one."
            )
        self.contrast: Any = (
            tuple(data.get_class_code(name, "features.contrast", -1) for name in recipe.contrast) or None
        )
        self.normalizer = DatasetNormalizer(data)
        self.portable_fitter = PortableFitter(data)

    def fit(self, rows: Ints, seed: int) -> PreparedSplit:
        """Normalise, adjust for confounders, encode, remove outliers and rank features, using only `rows`."""
        data = self.data
        recipe = self.recipe
        labels = data.targets[rows, -1]  # the finer label ranks the features
        groups = data.groups[rows]
        ranker: Any = None
        matrix_rows: Ints  # the indices of `rows` in `normalised.values`
        if data.is_cross_platform:
            normalised, ranker, joined_portable = self.portable_fitter.fit_joined_cohorts(rows, self.contrast)
            matrix_rows = np.arange(len(rows))
        else:
            normalised, matrix_rows = self.normalizer.fit(rows)

        input_columns = np.arange(normalised.values.shape[1])
        if self.method == "limma":
            is_labelled = labels != MISSING_CLASS
            ranker = ranker or self._fit_limma(normalised, matrix_rows[is_labelled], rows[is_labelled])
            view_sizes, has_too_few = self._compute_view_sizes(ranker, len(input_columns))
            input_columns = ranker.order_[: max(view_sizes.values())]
        steps: list[Any] = [ColumnSelector(input_columns)]
        values = normalised.values[np.ix_(matrix_rows, input_columns)]
        features = normalised.pipeline.get_source_columns(input_columns)
        is_disclosive = find_disclosive_columns(data.cohort.values[np.ix_(rows, features)], groups)
        is_disclosive &= [data.cohort.features[index] not in data.cohort.levels for index in features]
        values[:, is_disclosive] = np.nan  # the encoding then stores nothing of them, and holds them constant

        level_counts = None
        if self.is_table:
            level_counts = [len(data.cohort.levels.get(name, ())) for name in data.cohort.features]
        if data.confounder_specs:
            terms = data.confounder_terms[rows]
            steps.append(self._fit_adjustment(values, rows, terms, level_counts))
            values = steps[-1].transform(values, terms)
        if data.is_cross_platform or data.cleaning.mixes_cohorts:
            # Otherwise a model would learn each cohort's class priors. New samples have no cohort, so this
            # is not a step of the pipeline.
            terms = build_class_indicators(data.cohort_codes[rows]).T.astype(float)
            values = self._fit_adjustment(values, rows, terms, level_counts).transform(values, terms)

        encoding, binary_mask = fit_encoding(values, level_counts, recipe.fill, recipe.scale)
        if recipe.fill is None and not data.cleaning.follows_paper:
            values = impute_informative_missing(
                values, data.targets[rows], groups, np.random.default_rng(seed)
            )
        encoded = encoding.transform(values)
        inlier_mask = np.ones(len(rows), dtype=bool)
        if recipe.outliers:
            inlier_mask = OutlierFilter(random_state=seed).fit(encoded, labels).inliers_
            encoded = encoded[inlier_mask]
        inlier_rows = rows[inlier_mask]

        order = np.arange(encoded.shape[1])
        if self.method == "none":
            view_sizes = {"all": len(order)}
            has_too_few = False
        elif self.method != "limma":
            is_labelled = labels[inlier_mask] != MISSING_CLASS
            residuals = self._regress_out_covariates(
                encoded[is_labelled], inlier_rows[is_labelled], input_columns[encoding.source_columns]
            )
            ranker = FTest() if self.method == "f_test" else ConcordanceRanker()
            ranker.fit(residuals, labels[inlier_mask][is_labelled])
            view_sizes, has_too_few = self._compute_view_sizes(ranker, len(order))
            order = ranker.order_
        blocks = np.where(binary_mask, encoding.source_columns, -1)
        views = [
            self._build_view(name, encoded, inlier_rows, order[:size], blocks, seed)
            for name, size in view_sizes.items()
        ]

        pipeline = Pipeline([*normalised.pipeline.steps, *steps, encoding])
        top_features = pipeline.get_source_columns(order[: max(view_sizes.values())])
        top_features = top_features[~np.isin(top_features, features[is_disclosive])]

        def fit_portable() -> PortableModel | None:
            if data.is_cross_platform:
                return joined_portable
            return self.portable_fitter.fit(rows, normalised, matrix_rows, top_features)

        return PreparedSplit(
            pipeline, inlier_rows, encoded, order, views, has_too_few, top_features, fit_portable
        )

    def _fit_adjustment(
        self, values: Floats, rows: Ints, terms: Floats, level_counts: list[int] | None
    ) -> ConfounderAdjustment:
        adjustment = fit_confounder_adjustment(
            values, self.data.targets[rows, -1], terms, self.data.groups[rows]
        )
        if level_counts is not None:  # a table's categorical and binary columns have no offset to remove
            is_binary = np.isin(np.nan_to_num(values), (0, 1)).all(axis=0)
            adjustment.coefficients[:, (np.array(level_counts) > 0) | is_binary] = 0
        return adjustment

    def create_etrf(self, seed: int) -> ETRF:
        return ETRF(random_state=seed)

    def _build_view(
        self, name: str, encoded: Floats, rows: Ints, columns: Ints, blocks: Ints, seed: int
    ) -> FeatureView:
        targets = self.data.targets[rows]
        groups = self.data.groups[rows]
        curves: dict[str, list[float]] = {}
        if self.recipe.search:
            is_labelled = targets[:, -1] != MISSING_CLASS
            swarm = SwarmSelector(self.recipe.search, random_state=seed)
            swarm.fit(
                encoded[np.ix_(is_labelled, columns)], targets[is_labelled, -1], groups=groups[is_labelled]
            )
            columns = columns[swarm.get_support()]
            curves = swarm.curves_
        pipeline = Pipeline([ColumnSelector(columns), Float32Cast()])
        if not self.recipe.etrf:
            return FeatureView(name, pipeline, pipeline.transform(encoded), blocks[columns], curves)
        etrf = self.create_etrf(seed)
        values = etrf.fit_transform(encoded[:, columns], targets, groups).astype(np.float32)  # out of fold
        pipeline.steps.insert(1, etrf.step_)
        return FeatureView(name, pipeline, values, np.full(values.shape[1], -1), curves)

    def _regress_out_covariates(self, encoded: Floats, rows: Ints, features: Ints) -> Floats:
        """Return the residuals on the covariates. A feature that is itself a covariate is unchanged."""
        data = self.data
        covariates = set(map(normalize_text, self.data.cleaning.covariates))
        if not covariates:
            return encoded
        terms = data.nuisance[rows] - data.nuisance[rows].mean(axis=0)
        is_covariate = (
            np.array([normalize_text(name) in covariates for name in data.cohort.features])[features]
            & self.is_table
        )
        return np.where(is_covariate, encoded, encoded - terms @ np.linalg.lstsq(terms, encoded)[0])

    def _fit_limma(self, normalised: NormalizedData, matrix_rows: Ints, rows: Ints) -> LimmaRanker:
        data = self.data
        ranker = LimmaRanker(
            contrast=self.contrast, trend=data.cohort.kind == "counts", expressed=self.recipe.expressed
        )
        labels = data.targets[rows, -1]
        groups = data.groups[rows]
        nuisance = data.nuisance[rows]
        if len(np.unique(groups)) < len(groups):
            return ranker.fit(normalised.values[matrix_rows], labels, nuisance, groups)
        return ranker.fit_rows(normalised.matrix, matrix_rows, labels, nuisance)

    def _compute_view_sizes(self, ranker: Any, feature_count: int) -> tuple[dict[str, int], bool]:
        """Return the number of features in each view, and whether a threshold passed too few."""
        recipe = self.recipe
        default_top = () if recipe.p_value else DEFAULT_TOP.get(self.method, ())
        if top := recipe.top or default_top:
            return {f"top {size}": size for size in sorted({min(size, feature_count) for size in top})}, False
        max_count = feature_count if recipe.p_value else DEFAULT_MAX_FEATURES
        p_values = ranker.p_values_
        passed_counts = {
            f"p <= {threshold:g}": int((p_values <= threshold).sum())
            for threshold in recipe.p_value or DEFAULT_P_VALUES
        }
        min_count = min(recipe.at_least, feature_count)
        has_too_few = bool(recipe.p_value) and min(passed_counts.values()) < min_count
        return {
            name: min(max(count, min_count), max_count) for name, count in passed_counts.items()
        }, has_too_few
