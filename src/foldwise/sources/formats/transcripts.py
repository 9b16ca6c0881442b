"""Converts transcript estimates to counts, as tximport does (Soneson et al. 2015, F1000Research 4:1521)."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.core.arrays import Floats, Ints
from foldwise.core.errors import FoldwiseError
from foldwise.sources.assay import Assay
from foldwise.sources.formats.tx2gene import read_tx2gene
from foldwise.sources.names import SourceHints

GENCODE_PATTERN = re.compile(r"ENS[A-Z]*T\d[^|]*\|(ENS[^|]+)\|(?:[^|]*\|){3}([^|]*)")


def aggregate_to_genes(assay: Assay, table: Path | None, hints: SourceHints) -> Assay:
    """Sum the counts and the TPM by gene. The genes come from `table`, or else from GENCODE's long ids."""
    transcripts = list(assay.genes.index)
    if table:
        gene_entries = read_tx2gene(table, transcripts, hints.features)
    else:
        gene_entries = [
            (match[1], match[2]) if (match := GENCODE_PATTERN.match(name)) else None for name in transcripts
        ]
    if not any(gene_entries):
        note = "The features are transcripts. To sum them to genes, give a tx2gene table as `annotation`."
        return replace(assay, notes=[*assay.notes, note])
    if assay.tpm is None and hints.options.transcript_counts == "scaled_tpm":
        raise FoldwiseError(
            f"The files in {assay.path} have no TPM column, which corrects for isoform length.\n"
            "Use the quantifier's original files, or set `transcript_counts: sum` under `data`."
        )
    codes, genes = pd.factorize(
        pd.Series([entry[0] if entry else None for entry in gene_entries], dtype=object), sort=True
    )
    unmapped_fraction = assay.values[:, codes < 0].sum() / max(float(assay.values.sum()), 1)
    note = f"Summed {np.sum(codes >= 0):,} transcripts to {len(genes):,} genes."
    if (codes < 0).any():
        note += (
            f" Left out {np.sum(codes < 0):,} without a gene, "
            f"which have {unmapped_fraction:.1%} of the reads."
        )
    symbols = {entry[0]: entry[1] for entry in gene_entries if entry and entry[1]}
    return replace(
        assay,
        values=_sum_columns(assay.values, codes),
        tpm=None if assay.tpm is None else _sum_columns(assay.tpm, codes),
        genes=pd.DataFrame({"symbol": [symbols.get(gene, "") for gene in genes]}, index=genes),
        notes=[*assay.notes, note],
    )


def apply_scaled_tpm(assay: Assay) -> Assay:
    """Replace the counts with tximport's `scaledTPM`: each sample's TPM, scaled to its total count.

    Unlike `lengthScaledTPM`, it uses no average over samples, so no sample affects another's values.
    """
    if assay.tpm is None:
        return assay
    count_totals, tpm_totals = (
        np.nansum(matrix, axis=1, keepdims=True) for matrix in (assay.values, assay.tpm)
    )
    if len(invalid := np.flatnonzero((tpm_totals <= 0) & (count_totals > 0))):
        raise FoldwiseError(
            f"The sample {assay.samples.index[invalid[0]]!r} has reads, but its TPM column is 0 or empty.\n"
            "Quantify it again, or set `transcript_counts: sum` under `data`."
        )
    factors = np.divide(count_totals, tpm_totals, out=np.zeros_like(tpm_totals), where=tpm_totals > 0)
    note = (
        "The counts are each sample's TPM scaled to its total reads, as in tximport's scaledTPM. "
        "For 3'-tag libraries, set `transcript_counts: sum`."
    )
    return replace(assay, values=assay.tpm * factors, tpm=None, notes=[*assay.notes, note])


def _sum_columns(values: Floats, codes: Ints) -> Floats:
    """Sum the columns that share a code, and drop those with code -1."""
    return np.array([np.bincount(codes + 1, row)[1:] for row in values], float)
