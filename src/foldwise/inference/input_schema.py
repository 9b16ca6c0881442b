"""The input schema: matches new samples to the training features and scale, and validates their values."""

from dataclasses import replace

import numpy as np

from foldwise.core.arrays import Floats, Ints, Mask
from foldwise.core.cohort import Cohort, DataKind, Scale
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.reader_options import ReaderOptions
from foldwise.core.storage import Serializable, require, require_indices, require_shape
from foldwise.data.confounders import ConfounderEncoder
from foldwise.data.feature_matching import gather_features, match_features
from foldwise.data.scale import to_log2, to_log2_cpm
from foldwise.data.table import TableReader
from foldwise.inference.gene_profiles import MIN_GENES, GeneProfile, is_centred
from foldwise.inference.ranges import IMPOSSIBLE_MARGIN, FeatureRanges
from foldwise.outcomes.base import StringArray
from foldwise.sources.measurement import MAX_LOG_VALUE, detect_linear_samples
from foldwise.steps.counts import LogCpmNormalizer
from foldwise.steps.pipeline import ColumnSelector, LogCountTransformer, MedianNormalizer, Pipeline

MIN_COVERAGE = 0.7
MIN_SAMPLE_COVERAGE = 0.5  # lower bound per sample, however many values were missing in training
IMPORTANCE_THRESHOLD = 0.1  # a fraction of the total feature importance
MIN_GENES_FOR_SCALE = 1000  # to infer a sample's scale or sequencing depth
MAX_NAMED_REFERENCES = 20
MIN_GENES_FOR_MEDIAN = 250  # to estimate a sample's median intensity
MIN_HIGH_VALUES = 20  # distinct values above MAX_LOG_VALUE that imply a linear scale
MAX_LOG_DISTANCE = 20  # upper bound on the difference between two platforms' log2 values


class InputSchema(
    Serializable,
    tag="Contract",
    rename={
        "missing_tokens": "missing",
        "exceeds_log_range": "high",
        "zeros_are_missing": "unquantified",
        "normalization_indices": "normalising",
        "used_indices": "used",
        "feature_importance": "reliance",
        "reference_coverage": "usual_coverage",
    },
):
    """The training features, and the checks that new samples must pass.

    Attributes:
        kind: The kind of the training data.
        features: The training feature names, in column order.
        symbols: Gene symbols by feature name.
        aliases: Alternative names of the genes that the models read.
        reader: The parser of a table's columns. None for expression and counts.
        id_column: The column of sample ids.
        missing_tokens: The study's additional tokens for a missing value.
        confounders: The batch and the other columns that the pipeline adjusts for.
        scale: The scale of the training values.
        exceeds_log_range: Whether the training values were too large to be logarithms.
        zeros_are_missing: Whether zeros meant missing in training.
        normalization_indices: Genes that indicate a sample's depth independently of its class.
        used_indices: The features that the ensemble reads, shape (n_used,).
        feature_importance: Their fractions of the total importance, shape (n_used,).
        ranges: Their training ranges.
        reference_coverage: The fraction of `feature_importance` that 99% of the training rows covered.
        reader_options: The options with which the training files were read.
        gene_profiles: One for each training cohort of absolute values. Empty if the genes have no
            consistent order.
    """

    kind: DataKind
    features: list[str]
    symbols: dict[str, str]
    aliases: dict[str, list[str]]
    reader: TableReader | None
    id_column: str | None
    missing_tokens: list[str]
    confounders: list[ConfounderEncoder]
    scale: Scale
    exceeds_log_range: bool
    zeros_are_missing: bool
    normalization_indices: Ints
    used_indices: Ints
    feature_importance: Floats
    ranges: FeatureRanges
    reference_coverage: float
    reader_options: ReaderOptions
    gene_profiles: list[GeneProfile]

    def match(
        self, cohort: Cohort, min_coverage: float | None = None, scale: Scale | None = None
    ) -> tuple[Cohort, str]:
        """Map `cohort` to the training features and scale.

        Returns:
            The matched cohort, and an error message if its coverage is below `min_coverage`, or else "".
        """
        if scale and self.kind == "table":
            raise FoldwiseError("`scale` is for expression, and the model takes a table. Remove it.")
        if self.reader is None:
            cohort, is_present, matched_by = self._match_genes(cohort, self.resolve_scale(cohort, scale))
            is_shifted = np.zeros(len(self.used_indices), dtype=bool)
        else:
            is_present = ~np.isin(self.features, self.reader.find_missing_features(cohort.samples))
            matched_by = "name"
            cohort = replace(cohort, values=self.reader.read(cohort.samples))
            is_shifted = self.ranges.flag_shifted_columns(cohort.values[:, self.used_indices]) & (
                self.feature_importance > 0
            )
            for column, cell_count in self.reader.count_unparsed_cells(cohort.samples).items():
                if self.features.index(column) in self.used_indices:
                    is_pooled = self.reader.columns[self.features.index(column)].pooled_code is not None
                    treatment = "as its rare categories" if is_pooled else "as missing"
                    cohort = cohort.add_notes(
                        f"{cell_count:,} values of {column!r} are new to the model, and count {treatment}."
                    )
        is_present = is_present[self.used_indices]
        notes = [f"{is_present.sum()} of the model's {len(is_present)} features were found, by {matched_by}."]
        if not is_present.all():
            notes.append(f"Missing: {self._format_feature_names(~is_present)}.")
        for index in np.flatnonzero(is_shifted).tolist():
            median = np.nanmedian(cohort.values[:, self.used_indices[index]])
            quartile_range = f"{self.ranges.lower_quartile[index]:g} to {self.ranges.upper_quartile[index]:g}"
            notes.append(
                f"{self._get_feature_name(index)!r} is typically {median:.3g} here, "
                f"but {quartile_range} in training: check its unit."
            )
        coverage = round(float(self.feature_importance @ (is_present & ~is_shifted)), 6)
        required = min_coverage or MIN_COVERAGE
        if min_coverage is None and self.feature_importance @ is_shifted >= IMPORTANCE_THRESHOLD:
            raise FoldwiseError(
                f"{' '.join(notes[1:])}\nConvert the values. If they are right as they are, "
                f"set the minimum coverage to {np.floor(coverage * 100) / 100:g}."
            )
        refusal = ""
        if coverage < required:
            refusal = (
                f"The data have {coverage:.0%} of what the model relies on, and {required:.0%} is needed. "
                f"{' '.join(notes)}\n"
                "Give the features with the names and units of training, or lower the minimum coverage."
            )
        origin = cohort.origin | {"coverage": coverage, "matched_by": matched_by}
        cohort = replace(cohort, features=self.features, symbols=self.symbols, origin=origin)
        return cohort.add_notes(*notes), refusal

    def resolve_scale(self, cohort: Cohort, scale: Scale | None) -> Scale | None:
        """Return the user's `scale`, or else the scale that the file declares, if any."""
        is_declared = self.kind == "expression" and self.reader_options.use_declared_scale
        return scale or (cohort.declared_scale if is_declared else None)

    def _match_genes(self, cohort: Cohort, scale: Scale | None) -> tuple[Cohort, Mask, str]:
        """Return the converted cohort, the mask of matched features, and the matching method."""
        if cohort.kind == "table":
            raise FoldwiseError(f"The model was trained on {self.kind}, and these samples are a table.")
        source_columns, matched_by = match_features(self.features, self.symbols, cohort, self.aliases)
        values = cohort.values
        if self.kind == "counts":
            values = np.exp2(to_log2(values, scale)) if scale not in (None, "linear") else values
        elif cohort.kind == "counts":
            values = to_log2_cpm(values, np.nansum(values, axis=1))
            cohort = cohort.add_notes("The counts were turned into log2 CPM.")
        else:
            values = np.where(values == 0, np.nan, values) if self.zeros_are_missing else values
            is_linear = np.full(len(values), scale == "linear")
            if not scale:
                is_linear = self._infer_linear_mask(
                    values, gather_features(values, [source_columns[index] for index in self.used_indices])
                )
            raw_values = values
            values = to_log2(values, self._log_scale if scale in (None, "linear") else scale)
            if is_linear.any():
                values = np.where(is_linear[:, None], to_log2(raw_values), values)
                cohort = cohort.add_notes(
                    f"log2 was taken of {is_linear.sum():,} of {len(is_linear):,} samples."
                )
        return (
            replace(cohort, values=gather_features(values, source_columns)),
            np.array(list(map(bool, source_columns))),
            matched_by,
        )

    @property
    def _log_scale(self) -> Scale:
        return "log2" if self.scale == "linear" else self.scale

    def _infer_linear_mask(self, values: Floats, used_values: Floats) -> Mask:
        """Return the mask of samples on a linear scale.

        The training scale is assumed unless the values contradict it. A sample with too few genes to show its
        scale is compared with the training ranges.
        """
        was_trained_linear = self.scale == "linear"
        has_high_values = detect_linear_samples(values)
        # Values tied at a sample's minimum fit either scale, and could outnumber the measured values.
        row_minima = np.fmin.reduce(values, axis=1, initial=np.inf, keepdims=True)
        used_values = np.where((used_values == row_minima) & has_high_values[:, None], np.nan, used_values)
        linear_matches, log_matches = (
            self.ranges.contains(to_log2(used_values, scale)).sum(axis=1)
            for scale in ("linear", self._log_scale)
        )
        half_count = np.isfinite(to_log2(used_values) if was_trained_linear else used_values).sum(axis=1) / 2
        has_few_genes = (~np.isnan(values)).sum(axis=1) < MIN_GENES_FOR_SCALE
        if was_trained_linear:
            # Linear values can be small, as proportions are.
            is_small_linear = (
                (not self.exceeds_log_range) & (linear_matches >= log_matches) & ~(values < 0).any(axis=1)
            )
            is_linear = np.where(
                has_few_genes, (linear_matches > half_count) | (log_matches <= half_count), is_small_linear
            )
            if self.gene_profiles:  # the log2 of log ratios would be refused as another tissue's values
                for row in np.flatnonzero((~np.isnan(values)).sum(axis=1) >= MIN_GENES):
                    is_linear[row] &= not is_centred(values[row])
            return has_high_values | is_linear
        # A log-scale sample may contain a high sentinel for missing, but not many distinct high values.
        has_many_high = np.array(
            [len(np.unique(row[row > MAX_LOG_VALUE])) >= MIN_HIGH_VALUES for row in values]
        )
        return has_many_high | (
            (log_matches <= half_count) & (has_high_values | (has_few_genes & (linear_matches > half_count)))
        )

    def validate_samples(
        self, values: Floats, min_coverage: float | None = None
    ) -> tuple[StringArray, StringArray]:
        """Check each row of matched `values` independently.

        Returns:
            The errors, which prevent a prediction, and the warnings. Both have shape (n_samples,), with ""
            where the sample passes.
        """
        errors, warnings = np.full((2, len(values)), "", dtype=object)
        used_values = values[:, self.used_indices]
        is_missing = np.isnan(used_values) & (self.feature_importance > 0)
        coverage = (1 - is_missing @ self.feature_importance).round(6)
        required = min_coverage or np.clip(self.reference_coverage, MIN_SAMPLE_COVERAGE, MIN_COVERAGE)
        for row in np.flatnonzero(coverage < max(required, self.reference_coverage - IMPORTANCE_THRESHOLD)):
            reasons = errors if coverage[row] < required else warnings
            missing_names = self._format_feature_names(is_missing[row], 3)
            reasons[row] = f"lacks {1 - coverage[row]:.0%} of what the model relies on: {missing_names}"

        def record_reasons(reasons: StringArray, flagged_mask: Mask, relation: str) -> None:
            flagged_importance = flagged_mask * self.feature_importance
            for row in np.flatnonzero(flagged_importance.any(axis=1)):
                index = int(flagged_importance[row].argmax())
                reasons[row] = (
                    f"{self._get_feature_name(index)!r} is {used_values[row, index]:.4g}, "
                    f"{relation} its usual {self.ranges.format_range(index)}"
                )

        if self.kind == "table":
            record_reasons(warnings, self.ranges.flag_extreme(used_values), "beyond")
            record_reasons(errors, self.ranges.flag_impossible(used_values), "impossibly far from")
        elif self.kind == "expression":
            record_reasons(errors, self.flag_impossible_logs(used_values), "impossibly far from")
        self._check_depth(values, errors)
        if self.kind == "counts":
            self._check_counts(values, errors)
        return errors, warnings

    def flag_impossible_logs(self, used_values: Floats) -> Mask:
        # The margin is global, since any gene can reach the level of the most expressed one.
        min_margin = max(MAX_LOG_DISTANCE, IMPOSSIBLE_MARGIN * float(self.ranges.high.max()))
        return (
            self.ranges.flag_beyond_margin(used_values, IMPOSSIBLE_MARGIN, min_margin)
            & np.isfinite(used_values)
            & (self.feature_importance > 0)
        )

    def _check_depth(self, values: Floats, errors: StringArray) -> None:
        """Set `errors` for samples with too few normalization genes.

        The model's features depend on the class, so they cannot estimate depth or overall intensity.
        """
        detection_limit = 0 if self.kind == "counts" else -np.inf
        detected_counts = (values[:, self.normalization_indices] > detection_limit).sum(axis=1)
        required = min(
            len(self.normalization_indices) // 2 or len(self.normalization_indices),
            MIN_GENES_FOR_SCALE if self.kind == "counts" else MIN_GENES_FOR_MEDIAN,
        )
        remedy = "give the values of all genes"
        if len(self.normalization_indices) <= MAX_NAMED_REFERENCES:
            names = [self.features[index] for index in self.normalization_indices]
            remedy = f"give the values of {format_names(names, MAX_NAMED_REFERENCES)}"
        for row in np.flatnonzero(detected_counts < required):
            errors[row] = (
                f"has {detected_counts[row]:,} of the genes that show its depth, besides the model's own, "
                f"and normalising needs {required:,}: {remedy}"
            )

    def _check_counts(self, counts: Floats, errors: StringArray) -> None:
        """Set `errors` for samples that are not raw counts, or have no reads in the model's genes."""
        errors[~(counts[:, self.used_indices] > 0).any(axis=1) & (errors == "")] = (
            "has no reads in the model's genes"
        )
        errors[(counts < 0).any(axis=1)] = "has negative values, and the model takes raw counts"
        fractional_rows = np.flatnonzero((counts % 1 > 0).any(axis=1))
        errors[fractional_rows[~detect_linear_samples(counts[fractional_rows])]] = (
            "its values look like logarithms, and the model takes raw counts"
        )

    def _get_feature_name(self, index: int) -> str:
        return self.features[self.used_indices[index]]

    def _format_feature_names(self, mask: Mask, max_names: int = 8) -> str:
        """Format the names of the used features in `mask`, by descending importance."""
        indices = np.flatnonzero(mask)
        return format_names(
            map(
                self._get_feature_name, indices[np.argsort(-self.feature_importance[indices], kind="stable")]
            ),
            max_names,
        )

    def validate(self) -> int:
        """Check the consistency of the stored fields, and return the number of features."""
        feature_count = len(self.features)
        require_indices(self.normalization_indices, feature_count)
        require_shape((require_indices(self.used_indices, feature_count),), self.feature_importance)
        self.ranges.validate(len(self.used_indices))
        for profile in self.gene_profiles:
            profile.validate(feature_count)
        actual_features = self.reader.features if self.reader else None
        expected_features = self.features if self.kind == "table" else None
        require(
            actual_features == expected_features,
            f"Expected reader features {expected_features} for kind {self.kind!r}, got {actual_features}",
        )
        for encoder in self.confounders:
            require(
                not isinstance(encoder.spec, dict) or "column" in encoder.spec,
                f"Expected the key 'column' in a confounder, got {encoder.spec}",
            )
        return feature_count


def get_normalization_indices(pipeline: Pipeline, used_indices: Ints) -> Ints:
    """Return the features that `pipeline` normalizes by, excluding `used_indices`."""
    if transformer := pipeline.find_step(LogCountTransformer):
        step = transformer.normalizer
    else:
        step = pipeline.find_step(
            ColumnSelector if pipeline.find_step(LogCpmNormalizer) else MedianNormalizer
        )
    return np.setdiff1d(step.columns, used_indices) if step else used_indices[:0]
