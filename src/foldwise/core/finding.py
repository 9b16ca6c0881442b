"""Audit findings and their one-line warnings."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from foldwise.core.errors import format_names

Severity = Literal["high", "medium", "info"]


class Finding(NamedTuple):
    """One row of the audit table.

    Attributes:
        check: Name of the check, a key of `WARNING_TEMPLATES` unless the severity is "info".
        severity: "high", "medium" or "info".
        subject: The column, feature or samples concerned.
        detail: Explanation and remedy for the user.
    """

    check: str
    severity: Severity
    subject: str
    detail: str


WARNING_TEMPLATES = {
    "giveaway": "{} may give the label away",
    "confounding": "{} goes with the label, and the model may have learnt it",
    "drift": "the rows are sorted by class while {} drifts, which the model may have learnt",
    "censored": "the outcome is censored by {}, which the score does not allow for",
    "repeated_patients": "{} seems to name patients, and the folds do not follow it",
    "id_column": "the feature {} looks like an id",
    "near_duplicates": "some samples are nearly the same, and the folds may part them",
    "duplicates": "some samples have the same values but different labels",
    "small_class": "a class has few patients",
    "implausible_value": "{} has values that no patient can have",
    "outlying_array": "some arrays look faulty",
}
MAX_SUBJECTS = 3


def format_warning_lines(findings: Sequence[Finding]) -> list[str]:
    """Return one warning per check with findings above "info". No line contains a sample id."""
    subjects: dict[str, list[str]] = {}
    for finding in findings:
        if finding.severity != "info":
            subjects.setdefault(finding.check, []).append(finding.subject)
    return [
        WARNING_TEMPLATES[check].format(format_names(dict.fromkeys(check_subjects), MAX_SUBJECTS)) + "."
        for check, check_subjects in subjects.items()
    ]


def sort_by_severity(findings: Sequence[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
