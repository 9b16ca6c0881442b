"""The study summary shown in a report's header and on the index page."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import isnan, nan
from typing import Any

from foldwise.metrics.intervals import ALPHA, CHANCE_AUC
from foldwise.metrics.registry import get_metric

CLINICAL_METRICS = ("sensitivity", "specificity", "auc")
BASELINE_COMPARISONS = {1: "beats", 0: "shows no clear gain on", -1: "is worse than"}  # by the gain's sign


def get_metric_name(metric: str) -> str:
    return get_metric(metric).display_name


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def join_words(words: Iterable[object], conjunction: str = "and") -> str:
    """Join `words` as an English list.

    >>> join_words("abc"), join_words("a")
    ('a, b and c', 'a')
    """
    *others, final = map(str, words)
    return f"{', '.join(others)} {conjunction} {final}" if others else final


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, pluralised if necessary.

    >>> format_count(1, "fold"), format_count(1200, "sample")
    ('1 fold', '1,200 samples')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def get_difference_sign(metric: str, low: float, high: float) -> int:
    """Return 1 if a difference's interval [low, high] is entirely a gain, -1 if a loss, else 0."""
    sign = int(low > 0) - int(high < 0)
    return sign * get_metric(metric).sign


@dataclass(frozen=True)
class Verdict:
    """Whether there is a signal, shown as a tag, and a sentence on whether the cut-off holds."""

    tag_class: str
    signal_text: str
    cut_off_text: str = ""


@dataclass(frozen=True)
class Score:
    """The headline metric for one label, with its 95% interval [low, high].

    Attributes:
        auc_interval: The AUC's 95% interval; NaN if the AUC is undefined.
        signal_p_value: The one-sided p-value of the AUC against chance.
        decision_score: Balanced accuracy, if `metric` scores probabilities and so ignores the cut-off.
    """

    label: str
    metric: str
    value: float
    low: float
    high: float
    baseline: float
    gain_interval: tuple[float, float]  # interval of the paired difference from the baseline
    positive: str = ""
    secondary_scores: tuple[tuple[Any, ...], ...] = ()  # (name, value, low, high) of other metrics
    auc_interval: tuple[float, float] = (nan, nan)
    signal_p_value: float = nan
    decision_score: Score | None = None

    @property
    def name(self) -> str:
        return get_metric_name(self.metric)

    @property
    def description(self) -> str:
        return get_metric(self.metric).explanation

    @property
    def has_interval(self) -> bool:
        return not isnan(self.low)

    def compare_with(self, other: float) -> int:
        """Return 1 if the entire interval is better than `other`, -1 if it is worse, else 0."""
        return get_difference_sign(self.metric, self.low - other, self.high - other)

    @property
    def gain_sign(self) -> int:
        """1 if the score is clearly better than the baseline, -1 if clearly worse, else 0."""
        return get_difference_sign(self.metric, *self.gain_interval)

    @property
    def cut_off_score(self) -> Score:
        """The score of the predicted classes, by which the cut-off is judged."""
        return self.decision_score or self

    @property
    def has_signal(self) -> bool:
        """The interval matters only for held-out sites, where it is a t interval and not the test's."""
        return self.signal_p_value < ALPHA or self.auc_interval[0] > CHANCE_AUC

    @property
    def verdict(self) -> Verdict:
        """The cut-off is judged only after a signal is found, so that it adds no false claims."""
        if isnan(self.auc_interval[0]):
            return Verdict("medium", "Signal cannot be judged" if self.has_interval else "Cannot be scored")
        if self.auc_interval[1] < CHANCE_AUC:
            return Verdict("high", "Worse than chance")
        if not self.has_signal:
            return Verdict("medium", "No clear signal")
        score = self.cut_off_score
        cut_off_text = f"At its cut-off, it {BASELINE_COMPARISONS[score.gain_sign]} the baseline"
        return Verdict("good", "Signal found", f"{cut_off_text} in {score.name}.")

    def get_scale_position(self, value: float) -> float:
        """Return the position of `value` on the metric's scale, in percent."""
        start = -1 if self.metric == "mcc" else 0
        return round(100 * (value - start) / (max(1, self.high, self.baseline) - start), 1)


@dataclass(frozen=True)
class ExternalCohortScores:
    name: str
    sample_count: int
    failure: str  # error message; empty if the cohort was scored
    scores: list[Score]
    as_cohort: list[Score]
    absent_class_counts: dict[str, int]  # by label, the model's classes that have no sample here

    def get_verdict(self, cv_score: Score) -> Verdict:
        """Return this cohort's verdict, whose sentence on the cut-off also compares it with `cv_score`."""
        score = self._get_score(cv_score.label)
        if absent_count := self.absent_class_counts[score.label]:
            return Verdict("medium", f"Not comparable: lacks {absent_count} of the classes")
        verdict = score.verdict
        if not score.has_signal:
            return verdict
        if score.cut_off_score.compare_with(cv_score.cut_off_score.value) < 0:
            cut_off_text = f"{verdict.cut_off_text} It drops from the cross-validated score."
            return Verdict("medium", "Signal found, but the score drops", cut_off_text)
        if score.cut_off_score.gain_sign > 0:
            return replace(verdict, signal_text="Signal found, no clear drop")
        return verdict

    def _get_score(self, label: str) -> Score:
        (label_score,) = (score for score in self.scores if score.label == label)
        return label_score


@dataclass(frozen=True)
class SiteSummary:
    """The first label's scores in the cohorts or batches that were held out one per fold."""

    unit_name: str
    scores: dict[str, float]
    prediction_interval: tuple[float, float]  # at a new site; NaN with fewer than four sites
    as_cohort: list[Score]
    lowest_scores: list[tuple[str, str, float]]  # (metric, site, value) for sensitivity and specificity


@dataclass(frozen=True)
class Summary:
    """The values that study.html and index.html show for one study."""

    name: str
    lead: str
    evaluation_text: str  # states the number of held-out patients
    note: str
    simulated: bool
    holds_patient_data: bool
    warnings: list[str]
    failed_models: list[str]
    variant_lines: list[str]  # the scores at equal age and sex, and without the added confounders
    biomarker_lines: list[str]  # cut-off, its performance, and gain over the clinical columns
    has_paper: bool
    variant: str
    scores: list[Score]
    published: list[Score]
    external_cohorts: list[ExternalCohortScores]
    sites: SiteSummary | None
    permutation_count: int
    permutation_p: float
    findings: list[tuple[str, str, str]]  # (severity, subject, detail), most severe first

    def count_findings(self, severity: str) -> int:
        return sum(finding[0] == severity for finding in self.findings)
