"""The checks that need the whole study: its cohorts joined, and its `clinical` columns."""

from collections.abc import Sequence
from dataclasses import replace

from foldwise.audit.context import AuditContext
from foldwise.audit.corrections import reject_target_leakage
from foldwise.audit.normalization_checks import check_normalization
from foldwise.audit.placeholder_zeros import find_placeholder_zeros
from foldwise.audit.target_leakage import check_follow_up_times, check_target_leakage
from foldwise.core.errors import FoldwiseError
from foldwise.core.finding import Finding, sort_by_severity
from foldwise.core.settings import CleaningConfig
from foldwise.data.clinical import build_clinical_reader
from foldwise.data.dataset import Dataset


def audit_study(data: Dataset, cleanings: Sequence[CleaningConfig]) -> Dataset:
    """Add the findings on the joined data set, or stop. `cleanings` are the study's and its cohorts'."""
    tables = [data.cohort] if data.cohort.kind == "table" else []
    findings: list[Finding] = []
    if clinical := _build_clinical_dataset(data):
        context = replace(AuditContext.from_dataset(clinical), is_clinical=True)
        findings += check_target_leakage(context)
        findings += [
            finding
            for finding in check_follow_up_times(context)
            if finding.subject in clinical.cohort.features
        ]
        reject_target_leakage(findings)
        tables.append(clinical.cohort)

    zeros = [finding for table in tables for finding in find_placeholder_zeros(table, data.groups, cleanings)]
    if any(finding.severity == "high" for finding in zeros):
        lines = [f"{finding.subject}: {finding.detail}" for finding in zeros]
        raise FoldwiseError("\n".join(["Some zeros may stand for missing values.", *lines]))
    findings = [*data.findings, *findings, *zeros, *check_normalization(data)]
    return replace(data, findings=tuple(sort_by_severity(list(dict.fromkeys(findings)))))


def _build_clinical_dataset(data: Dataset) -> Dataset | None:
    """The `clinical` columns as a table's features, without those that were audited as features already."""
    reader = build_clinical_reader(data, data.cleaning.clinical)
    if reader is None:
        return None
    audited = set(data.cohort.features) if data.cohort.kind == "table" else set()
    indices = [index for index, name in enumerate(reader.features) if name not in audited]
    if not indices:
        return None
    table = replace(
        data.cohort,
        kind="table",
        values=reader.read(data.cohort.samples)[:, indices],
        features=[reader.features[index] for index in indices],
        levels=reader.levels,
        symbols={},
    )
    return replace(data, cohort=table, zeros_are_missing=False)
