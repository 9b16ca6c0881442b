"""Runs every check of the audit."""

from foldwise.audit.context import AuditContext
from foldwise.audit.drift import check_drift
from foldwise.audit.patients import check_repeated_patients
from foldwise.audit.samples import (
    check_duplicates,
    check_implausible_values,
    check_outlier_arrays,
    check_small_classes,
)
from foldwise.audit.target_leakage import check_follow_up_times, check_id_columns, check_target_leakage
from foldwise.core.finding import Finding

CHECKS = (
    check_target_leakage,
    check_follow_up_times,
    check_repeated_patients,
    check_duplicates,
    check_drift,
    check_id_columns,
    check_outlier_arrays,
    check_implausible_values,
    check_small_classes,
)


def run_audit(context: AuditContext) -> list[Finding]:
    """List what could make a score untrustworthy."""
    return [finding for check in CHECKS for finding in check(context)]
