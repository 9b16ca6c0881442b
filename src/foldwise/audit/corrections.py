"""Cleans and audits a cohort, corrects groups and confounders, and raises if the user must decide."""

from dataclasses import replace

from foldwise.audit.confounder_remedies import handle_confounders
from foldwise.audit.context import AuditContext
from foldwise.audit.grouping import infer_groups
from foldwise.audit.run import run_audit
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError
from foldwise.core.finding import Finding, sort_by_severity
from foldwise.core.settings import CleaningConfig
from foldwise.data.cleaning import clean_cohort
from foldwise.data.dataset import Dataset


def clean_and_audit(cohort: Cohort, settings: CleaningConfig) -> Dataset:
    """The audit reads all labels, but sets only `group`, `batch` and `confounders`."""
    if settings.batch is None and not settings.unbatched:
        settings = replace(settings, batch=cohort.batch)
    data = clean_cohort(cohort, settings)
    if len(data.classes[0]) < 2:  # one of several cohorts; the checks compare classes
        return data
    context = AuditContext.from_dataset(data)
    corrections: list[Finding] = []
    if not settings.ungrouped:
        data, corrections = infer_groups(cohort, data, context)
        context = AuditContext.from_dataset(data) if corrections else context
    features = data.cohort.features
    data, confounder_findings = handle_confounders(cohort, data, context)
    if data.cohort.features != features:  # a table's column has become a confounder
        context = AuditContext.from_dataset(data)
    findings = sort_by_severity([*corrections, *confounder_findings, *run_audit(context)])
    reject_target_leakage(findings)
    notes = (f"{finding.subject}: {finding.detail}" for finding in corrections)
    return replace(data, cohort=data.cohort.add_notes(*notes), findings=tuple(findings))


def reject_target_leakage(findings: list[Finding]) -> None:
    """Raise if a feature almost determines the label."""
    lines = [
        f"{finding.subject}: {finding.detail}"
        for finding in findings
        if finding.check == "giveaway" and finding.severity == "high"
    ]
    if lines:
        raise FoldwiseError("\n".join(["A score would be too good to be true.", *lines]))
