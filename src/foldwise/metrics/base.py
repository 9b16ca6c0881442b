"""The `Metric` type. Its instances are in `registry`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from foldwise.core.arrays import Floats, Ints

type Direction = Literal["maximize", "minimize", "none"]
type IntervalMethod = Literal["binomial", "student_t", "log_student_t", "ratio"]
type PatientBasis = Literal["all", "balanced", "positive", "negative"]


@dataclass(frozen=True, kw_only=True)
class Metric:
    """The definition of one metric.

    Attributes:
        name: Its name in the config and in `metrics.tsv`.
        direction: Which values are better. `none` is for a metric whose ideal lies inside its bounds.
        bounds: Its minimum and maximum.
        interval_method: `binomial` is a beta interval at the effective patient count. `student_t` is a t
            interval, and `log_student_t` one on the log scale. `ratio` is derived from the intervals of
            sensitivity and specificity.
        patient_basis: The patients that determine its precision: `all`, those of the `positive` or
            `negative` class, or all classes with equal weight (`balanced`). For a label without a positive
            class, `positive` and `negative` mean `balanced`.
        display_name: Its name in the report, as written inside a sentence.
        explanation: Its description in the report.
        display_order: Its sort key in the report's tables.
        max_effective_count_factor: The cap on a `binomial` interval's sample size, as a multiple of the
            effective patient count.
        repeats_narrow_upper_limit: Whether the upper limit of a `binomial` interval benefits from repeats.
            If not, it keeps one repeat's variance, as a margin for the folds' smaller training sets.
        confusion_function: Maps confusion matrices of shape (..., class_count, class_count) and the positive
            class code, or None, to values of shape (...).
        row_loss_function: Maps class codes of shape (row_count,) and probabilities of shape
            (row_count, class_count) to losses of shape (row_count,), whose mean is the metric.
        probability_function: Maps the same arguments to the value, if that is not a mean of row losses.
        refers_to_positive_class: Whether `metrics.tsv` names the positive class in its rows.
        requires_positive_class: Whether it is omitted for a label without a positive class.
        supports_single_class: Whether it is reported for a site with one class. The other metrics compare
            classes, and a constant prediction would score well on them there.
        is_diagnostic: Whether the report lists it with the properties of a diagnostic test, and not in the
            general score tables.
        is_tunable: Whether the config's `metric` accepts it.
        decision_power: The power of the class priors that the theoretically best decision rule divides the
            probabilities by: 0 for accuracy and 1 for balanced accuracy.
        has_nonlinear_gains: Whether its gradient depends on the confusion matrix, so that iterating can
            improve on the theoretical decision rule.
    """

    name: str
    direction: Direction
    bounds: tuple[float, float]
    interval_method: IntervalMethod
    patient_basis: PatientBasis
    display_name: str
    explanation: str
    display_order: int
    max_effective_count_factor: int = 1
    repeats_narrow_upper_limit: bool = True
    confusion_function: Callable[[Floats, int | None], Floats] | None = None
    row_loss_function: Callable[[Ints, Floats], Floats] | None = None
    probability_function: Callable[[Ints, Floats], float] | None = None
    refers_to_positive_class: bool = False
    requires_positive_class: bool = False
    supports_single_class: bool = False
    is_diagnostic: bool = False
    is_tunable: bool = False
    decision_power: float = 1.0
    has_nonlinear_gains: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes greater values better: 1 or -1."""
        if self.direction == "none":
            raise ValueError(f"Expected a metric that is maximized or minimized, got {self.name!r}")
        return 1 if self.direction == "maximize" else -1

    def compute_from_confusion(self, confusion: Floats, positive_code: int | None = None) -> Floats:
        """Compute values of shape (...) from matrices of shape (..., class_count, class_count)."""
        if self.confusion_function is None:
            raise ValueError(f"Expected a metric with a confusion_function, got {self.name!r}")
        return self.confusion_function(confusion, positive_code)

    def compute_from_probabilities(self, truth: Ints, probabilities: Floats) -> float:
        """Compute the unweighted value from class codes (row_count,) and (row_count, class_count)."""
        if self.probability_function:
            return self.probability_function(truth, probabilities)
        if self.row_loss_function:
            return float(self.row_loss_function(truth, probabilities).mean())
        raise ValueError(f"Expected a metric with a probability or row loss function, got {self.name!r}")
