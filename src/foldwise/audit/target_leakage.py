"""Feature-level checks: target leakage, follow-up times and id columns."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import gammaln

from foldwise.audit.context import FALSE_POSITIVE_RATE, AuditContext, EncodedLabel, format_config_list
from foldwise.core.arrays import Floats, Ints, divide_or_default
from foldwise.core.errors import format_names
from foldwise.core.finding import Finding, Severity
from foldwise.core.moments import Moments, select_even_indices
from foldwise.core.text import to_lowercase_words

# Balanced accuracy of one feature alone, for one class against the rest: (report, high severity).
VALUE_ACCURACY_THRESHOLDS = (0.94, 0.97)
MISSINGNESS_ACCURACY_THRESHOLDS = (0.75, 0.9)
EVENT_PATTERN = re.compile(
    r"\b(event|death|dead|died|deceased|alive|vital|cens\w*|status|relapse\w*|recur\w*|progress\w*|surviv\w*|(os|dfs|pfs|rfs|dss|efs))\b"
)
TIME_UNIT_PATTERN = "(time|days?|weeks?|months?|years?|duration)"
FOLLOW_UP_PATTERN = re.compile(
    rf"\b(follow ?up|fu|surv\w*|os|dfs|pfs|rfs|dss|efs) ?{TIME_UNIT_PATTERN}\b"
    r"|^(follow ?up|(overall )?survival)$"
    rf"|\b{TIME_UNIT_PATTERN} (to|of|until) (last|death|event|relapse|recur|progress|follow|surv|censor)"
)
DURATION_PATTERN = re.compile(rf"(t|{TIME_UNIT_PATTERN})( (in )?{TIME_UNIT_PATTERN})?")
MAX_CODED_VALUES = 12  # up to this many distinct numbers may be category codes
MAX_ROWS_PER_CLASS = 5000
MAX_FINDINGS = 5  # of a kind; further features are listed together


def check_target_leakage(context: AuditContext) -> Iterator[Finding]:
    """Report features whose value or missingness alone predicts a class."""
    features = context.cohort.features
    reported: set[int] = set()
    for label in context.labels:
        rows = _subsample_patient_rows(label)
        values = context.cohort.values if len(rows) == len(label.codes) else context.cohort.values[rows]
        classes = label.codes[rows]
        moments = Moments.from_groups(values, classes, len(label.classes))
        missingness_scores = _score_missingness(moments, np.bincount(classes).astype(float))
        value_scores = _score_values(context, values, classes, moments)
        # If zeros mean missing, missingness may be biological: a protein that only one class produces.
        for predictor, scores, (report_threshold, high_threshold), may_be_biological in (
            (
                "Whether it is missing",
                missingness_scores,
                MISSINGNESS_ACCURACY_THRESHOLDS,
                context.zeros_are_missing,
            ),
            ("Its value", value_scores, VALUE_ACCURACY_THRESHOLDS, False),
        ):
            best_scores = scores.max(axis=0)
            leaking = []
            for index in np.argsort(-best_scores, kind="stable"):
                if best_scores[index] >= report_threshold and index not in reported:
                    reported.add(index)
                    if context.is_kept(features[index]):
                        yield _build_finding([features[index]], "info", predictor, label, scores[:, index])
                    else:
                        leaking.append(index)
            index_groups = [[index] for index in leaking[:MAX_FINDINGS]]
            if len(leaking) > MAX_FINDINGS:
                index_groups.append(leaking[MAX_FINDINGS:])
            for indices in index_groups:
                names = [features[index] for index in indices]
                is_severe = best_scores[indices[0]] >= high_threshold and not may_be_biological
                severity: Severity = "high" if is_severe else "medium"
                yield _build_finding(
                    names, severity, predictor, label, scores[:, indices[0]], context.is_clinical
                )


def _subsample_patient_rows(label: EncodedLabel) -> Ints:
    """Return up to `MAX_ROWS_PER_CLASS` of each class's `patient_rows`, sorted."""
    selected = []
    for code in range(len(label.classes)):
        class_rows = label.patient_rows[label.codes[label.patient_rows] == code]
        selected.append(class_rows[select_even_indices(len(class_rows), MAX_ROWS_PER_CLASS)])
    return np.sort(np.concatenate(selected))


def _build_finding(
    names: list[str],
    severity: Severity,
    predictor: str,
    label: EncodedLabel,
    scores: Floats,
    is_clinical: bool = False,
) -> Finding:
    code = scores.argmax()
    suffix = f" {len(names) - 1:,} more features do much the same." if len(names) > 1 else ""
    return Finding(
        "giveaway",
        severity,
        names[0] if len(names) == 1 else format_names(names),
        f"{predictor} tells {label.classes[code]!r} from the rest of {label.name!r} with a balanced accuracy "
        f"of {scores[code]:.0%}.{suffix} "
        + ("It is under `keep`." if severity == "info" else _describe_remedies(names, is_clinical)),
    )


def _describe_remedies(names: list[str], is_clinical: bool) -> str:
    removal = "remove it from `clinical`" if is_clinical else f"add {format_config_list('drop', names)}"
    return f"If it is known before the diagnosis, add {format_config_list('keep', names)}. If not, {removal}."


def check_follow_up_times(context: AuditContext) -> Iterator[Finding]:
    """Report follow-up times. An event ends the follow-up, so they leak it at any correlation."""
    label = context.labels[0]
    cohort = context.cohort
    event = EVENT_PATTERN.search(to_lowercase_words(" ".join([label.name, *label.classes])))
    for name in context.get_annotation_columns():
        is_follow_up = FOLLOW_UP_PATTERN.search(to_lowercase_words(name)) or (
            event and DURATION_PATTERN.fullmatch(to_lowercase_words(name))
        )
        if (
            not is_follow_up
            or pd.to_numeric(cohort.samples[name], errors="coerce").nunique() <= MAX_CODED_VALUES
        ):
            continue
        unsupported = (
            "foldwise does not support censored outcomes: it counts a patient who left early as free of "
            "the event."
        )
        if name in cohort.features and not context.is_kept(name):
            detail = (
                f"It looks like the time of follow-up, which the event itself ends. "
                f"{_describe_remedies([name], context.is_clinical)} {unsupported}"
            )
            yield Finding("giveaway", "high", name, detail)
        elif event and name not in cohort.features:
            yield Finding("censored", "medium", name, f"It looks like the time of follow-up. {unsupported}")


def _score_missingness(moments: Moments, class_counts: Floats) -> Floats:
    """Return the one-vs-rest balanced accuracy of missingness, shape (n_classes, n_features)."""
    class_counts = class_counts[:, None]
    missing_counts = class_counts - moments.counts
    return _compute_significant_accuracy(
        missing_counts,
        missing_counts.sum(axis=0) - missing_counts,
        class_counts,
        class_counts.sum() - class_counts,
        np.log(2 * missing_counts.size),
    )


def _score_values(context: AuditContext, values: Floats, classes: Ints, moments: Moments) -> Floats:
    """Return the one-vs-rest balanced accuracy of the best rule, shape (n_classes, n_features).

    One gene can legitimately separate classes, so a matrix's feature is scored only if it is constant
    within classes.
    """
    scores = np.zeros(moments.counts.shape)
    is_label_code = (moments.variance == 0) & (moments.pool_groups().variance > 0)
    columns = np.arange(values.shape[1]) if context.is_table else np.flatnonzero(is_label_code)
    for index in columns:
        is_finite = np.isfinite(values[:, index])
        distinct, value_codes = np.unique(values[is_finite, index], return_inverse=True)
        if len(distinct) < 2:
            continue
        cells = np.bincount(
            classes[is_finite] * len(distinct) + value_codes, minlength=len(scores) * len(distinct)
        )
        positive_counts = cells.reshape(len(scores), -1).astype(float)
        negative_counts = positive_counts.sum(axis=0) - positive_counts
        n_positive, n_negative = positive_counts.sum(axis=1), negative_counts.sum(axis=1)
        rate_differences = divide_or_default(positive_counts, n_positive[:, None], 0) - divide_or_default(
            negative_counts, n_negative[:, None], 0
        )
        if len(distinct) <= MAX_CODED_VALUES or context.cohort.features[index] in context.cohort.levels:
            is_selected = rate_differences > 0
            log_rule_count = len(distinct) * np.log(2)  # the best subset of values
        else:
            cumulative = rate_differences.cumsum(axis=1)
            ranks = np.arange(len(distinct))
            is_selected = (ranks > cumulative.argmin(axis=1)[:, None]) != (
                ranks > cumulative.argmax(axis=1)[:, None]
            )
            log_rule_count = 2 * np.log(len(distinct))  # the best range of values
        true_positives, false_positives = (
            (positive_counts * is_selected).sum(axis=1),
            (negative_counts * is_selected).sum(axis=1),
        )
        scores[:, index] = _compute_significant_accuracy(
            true_positives, false_positives, n_positive, n_negative, log_rule_count + np.log(scores.size)
        )
    return scores


def _compute_significant_accuracy(
    true_positives: Floats,
    false_positives: Floats,
    n_positive: Floats,
    n_negative: Floats,
    log_rule_count: float,
) -> Floats:
    """Return a rule's balanced accuracy, or 0 if it is not significant after Bonferroni correction."""

    def compute_log_binomial(n: Floats, k: Floats) -> Floats:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    # This far into the hypergeometric tail, its first term is nearly all of it.
    log_p_value = (
        compute_log_binomial(n_positive, true_positives)
        + compute_log_binomial(n_negative, false_positives)
        - compute_log_binomial(n_positive + n_negative, true_positives + false_positives)
    )
    accuracy = (
        0.5
        + np.abs(
            divide_or_default(true_positives, n_positive, 0)
            - divide_or_default(false_positives, n_negative, 0)
        )
        / 2
    )
    return np.where(log_p_value + log_rule_count < np.log(FALSE_POSITIVE_RATE), accuracy, 0)


def check_id_columns(context: AuditContext) -> Iterator[Finding]:
    for entry in context.column_types:
        if entry["type"] == "id" and not entry["used"]:
            detail = f"It was left out of the features, because {entry['detail']}."
            yield Finding("id_column", "info", entry["column"], detail)
    values = context.cohort.values
    if not context.is_table or len(values) < 20:
        return
    for name, column in zip(context.cohort.features, values.T, strict=True):
        steps = np.diff(column)
        if (
            not context.is_kept(name)
            and (column == np.floor(column)).all()
            and ((steps > 0).all() or (steps < 0).all())
        ):
            yield Finding(
                "id_column",
                "medium",
                name,
                "This feature is a whole number that moves one way from row to row, as an id does, so it "
                "tells a model the order in which patients were collected. "
                f"Add {format_config_list('drop', [name])}.",
            )
