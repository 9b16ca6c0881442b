"""A linear formula that can be evaluated by hand."""

import numpy as np
from msgspec.structs import replace

from foldwise.core.arrays import Floats, Ints, Mask, divide_or_default
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.storage import Serializable, require, require_indices, require_shape
from foldwise.data.table import TableReader
from foldwise.models.predictors.links import apply_softmax
from foldwise.models.samples import SampleChecks, Samples
from foldwise.outcomes.base import Prediction
from foldwise.outcomes.classification import PROBABILITY_EPSILON

DIGITS = 4  # significant digits of the weights, and decimals of the intercepts and cut-offs


class Formula(Serializable, rename={"means": "usual", "zero_value": "zero"}):
    """A linear model whose score for each class, in log odds, is `intercepts + weights @ terms`.

    It predicts the class whose score exceeds its cut-off by the largest margin. With two classes, the
    negative class's parameters are all zero.

    Attributes:
        columns: Each term's input column, shape (terms,).
        codes: The category that each term indicates, or -1 for a numeric term, shape (terms,).
        weights: Shape (classes, terms). Each row sums to zero if `sums_to_zero`.
        intercepts: Shape (classes,).
        cut_offs: Shape (classes,).
        means: Each term's training mean, which replaces a missing value, shape (terms,).
        zero_value: For genes, the linear-scale value that replaces a zero. None for a table.
        clinical: If set, `columns` index its columns followed by `selected`'s log odds, not the features.
        uses_absolute_level: Whether the genes' overall level is signal, as under `normalise: false`.
    """

    columns: Ints
    codes: Ints
    weights: Floats
    intercepts: Floats
    cut_offs: Floats
    means: Floats
    zero_value: float | None
    clinical: TableReader | None = None
    uses_absolute_level: bool = False

    @property
    def sums_to_zero(self) -> bool:
        """Whether the terms are genes whose common level cancels out."""
        return self.zero_value is not None and not self.uses_absolute_level

    @property
    def needs_selected(self) -> bool:
        """Whether `selected`'s log odds are among the terms."""
        return self.clinical is not None and int(self.columns.max()) >= len(self.clinical.columns)

    def read_inputs(self, samples: Samples) -> Floats:
        """Each term's column, with shape (samples, terms). Genes are in log2."""
        if self.clinical:
            return read_clinical_inputs(self.clinical, samples, self.needs_selected)[:, self.columns]
        if self.zero_value is None:
            return samples.get_columns(self.columns)
        return samples.get_log2_columns(self.columns)

    def compute_deviations(self, inputs: Floats) -> Floats:
        """Each term of `read_inputs` less its mean, or 0 if it is missing. See also `sums_to_zero`."""
        deviations = encode_terms(inputs, self.codes, self.zero_value) - self.means
        is_observed = ~np.isnan(deviations)
        if self.sums_to_zero:
            sample_means = divide_or_default(np.nansum(deviations, axis=1), is_observed.sum(axis=1), 0)
            deviations -= sample_means[:, None]
        return np.where(is_observed, deviations, 0)

    def compute_scores(self, samples: Samples) -> Floats:
        """Log odds with shape (samples, classes)."""
        deviations = self.compute_deviations(self.read_inputs(samples))
        return (deviations + self.means) @ self.weights.T + self.intercepts

    def predict(self, samples: Samples, checks: SampleChecks | None = None) -> Prediction:
        scores = self.compute_scores(samples)
        predicted = (scores - self.cut_offs).argmax(axis=1)[:, None]
        prediction = Prediction.from_classes(predicted, [apply_softmax(scores)])
        return prediction.apply_checks(checks.errors, checks.warnings) if checks else prediction

    def compute_coverage(self, observed_mask: Mask) -> Floats:
        """The fraction of the absolute weights that each sample's observed terms have."""
        is_genes = self.zero_value is not None
        magnitudes = np.abs(self.weights).sum(axis=0) if is_genes else np.ones(len(self.columns))
        return divide_or_default(observed_mask @ magnitudes, magnitudes.sum(), 1)

    @property
    def scored_class(self) -> int:
        """Of two classes, the one whose score is not fixed at zero."""
        return int((np.abs(self.weights).sum(axis=1) + np.abs(self.intercepts)).argmax())

    def validate(self, feature_count: int, class_count: int) -> None:
        feature_count = len(self.clinical.columns) + class_count - 1 if self.clinical else feature_count
        require_shape((require_indices(self.columns, feature_count),), self.codes, self.means)
        require_shape((class_count, len(self.columns)), self.weights)
        require_shape((class_count,), self.intercepts, self.cut_offs)
        require(
            self.zero_value is None or self.zero_value > 0,
            f"zero_value must be positive, got {self.zero_value}",
        )


def read_clinical_inputs(reader: TableReader, samples: Samples, with_selected: bool) -> Floats:
    """The `clinical` columns of each sample, followed by `selected`'s log odds if `with_selected`."""
    table = samples.table
    if missing := reader.find_missing_features(table):
        raise FoldwiseError(
            f"These samples lack the clinical column(s) {format_names(missing)}. Add them, or give a sheet."
        )
    if not with_selected:
        return reader.read(table)
    assert samples.selected_probabilities is not None
    return np.hstack([reader.read(table), to_log_odds(samples.selected_probabilities)])


def encode_terms(values: Floats, codes: Ints, zero_value: float | None) -> Floats:
    """Replace log(0) by log2(`zero_value`) for genes, and otherwise turn categories into indicators."""
    if zero_value is not None:
        return np.where(values == -np.inf, np.log2(zero_value), values)
    return np.where(np.isnan(values) | (codes < 0), values, values == codes)


def to_log_odds(probabilities: Floats) -> Floats:
    """Return the log odds of each other class against the first, shape (samples, classes - 1)."""
    logs = np.log(probabilities + PROBABILITY_EPSILON)
    return logs[:, 1:] - logs[:, :1]


def round_formula(formula: Formula, positive: int | None) -> Formula:
    """Round to the printed precision, so that evaluating it by hand gives exactly the same prediction."""
    parameters = [formula.weights, formula.intercepts, formula.cut_offs]
    if positive is not None:
        parameters = [values - values[1 - positive] for values in parameters]
    weights, intercepts, cut_offs = parameters
    is_table = formula.zero_value is None
    magnitudes = np.abs(weights).max(axis=0 if is_table else None)  # a table's columns differ in units
    scales = 10 ** (DIGITS - 1 - np.floor(np.log10(np.maximum(magnitudes, 1e-12))))
    integers = (weights * scales).round()
    if formula.sums_to_zero:  # the largest weight absorbs the rounding error, to keep the sum at zero
        integers[np.arange(len(integers)), np.abs(integers).argmax(axis=1)] -= integers.sum(axis=1)
    intercepts = intercepts + (weights - integers / scales) @ formula.means
    return replace(
        formula,
        weights=integers / scales + 0.0,  # turns -0.0 into 0.0
        intercepts=intercepts.round(DIGITS),
        cut_offs=cut_offs.round(DIGITS),
    )


def get_term_names(formula: Formula, features: list[str], levels: dict[str, list[str]]) -> list[str]:
    """A category's term is `column = value`, whose value is 1 or 0."""
    if reader := formula.clinical:
        features = [*reader.features, *["selected"] * len(formula.intercepts)]
        levels = reader.levels
    names = [features[column] for column in formula.columns]
    return [
        name if code < 0 else f"{name} = {levels[name][code]}"
        for name, code in zip(names, formula.codes, strict=True)
    ]
