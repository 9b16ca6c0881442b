"""The audit's table."""

from collections.abc import Sequence

import pandas as pd

from foldwise.core.finding import Finding, sort_by_severity
from foldwise.data.dataset import Dataset


def build_audit_table(data: Dataset, extra_findings: Sequence[Finding] = ()) -> pd.DataFrame:
    """Tabulate `data.findings` and `extra_findings` (from ranking and validation) by severity."""
    return pd.DataFrame(
        sort_by_severity([*data.findings, *extra_findings]), columns=Finding._fields, dtype=str
    )
