"""The `limma` stage: differential expression and gene sets on all samples. No model learns from them."""

import pandas as pd

from foldwise.data.dataset import Dataset
from foldwise.inspection.differential import compute_differential_expression
from foldwise.inspection.enrichment import compute_enrichment


def build_differential_tables(
    data: Dataset, contrasts: tuple[tuple[str, ...], ...], positive: str | None, gene_sets: str | None
) -> dict[str, pd.DataFrame]:
    """The tables `differential_expression` and `enrichment`, which are empty for a clinical table."""
    table = compute_differential_expression(data, contrasts, positive)
    return {"differential_expression": table, "enrichment": compute_enrichment(data, table, gene_sets)}
