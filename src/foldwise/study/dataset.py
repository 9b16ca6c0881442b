"""The `clean` stage: from the cohorts as read to one audited data set."""

from foldwise.audit.confounder_remedies import balance_cohorts
from foldwise.audit.corrections import clean_and_audit
from foldwise.audit.study_checks import audit_study
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, add_error_context, format_names
from foldwise.core.log import log
from foldwise.core.settings import CleaningConfig
from foldwise.data.dataset import Dataset
from foldwise.data.joining import join_datasets, restrict_cleanings
from foldwise.data.rare_values import redact_rare_text, restrict_table


def build_training_dataset(
    cohorts: dict[str, Cohort], cleanings: dict[str, CleaningConfig], study: CleaningConfig
) -> Dataset:
    """The data set of a study's only cohort, or of its `cohorts`."""
    data = (
        clean_and_audit(cohorts[""], study) if "" in cohorts else _audit_and_join(cohorts, cleanings, study)
    )
    data = audit_study(restrict_table(data), [study, *cleanings.values()])
    for note in data.cohort.notes:
        log.info("%s", note)
    for finding in data.findings:
        if finding.severity == "high":
            log.warning("Audit, of %s: %s", finding.subject, finding.detail)
    # The log stays with the data, but the report is shared.
    return redact_rare_text(data, [cohort.samples for cohort in cohorts.values()])


def _audit_and_join(
    cohorts: dict[str, Cohort], cleanings: dict[str, CleaningConfig], study: CleaningConfig
) -> Dataset:
    if len({cohort.kind == "table" for cohort in cohorts.values()}) > 1:
        kinds = format_names(f"{name}: {cohort.kind}" for name, cohort in cohorts.items())
        raise FoldwiseError(f"Tables cannot be joined with expression ({kinds}). Set each cohort's `kind`.")
    parts = {}
    for name, cleaning in restrict_cleanings(cohorts, cleanings, study).items():
        with add_error_context(f"cohort {name}"):
            parts[name] = clean_and_audit(cohorts[name], cleaning)
    return balance_cohorts(join_datasets(parts, study))
