"""Finds a published signature's genes among a study's features."""

from dataclasses import dataclass

import numpy as np

from foldwise.core.arrays import Ints
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.privacy import find_disclosive_columns
from foldwise.core.settings import BiomarkerConfig
from foldwise.core.text import normalize_feature_name
from foldwise.data.dataset import Dataset
from foldwise.data.genes import index_features_by_gene


@dataclass(frozen=True)
class GeneList:
    genes: list[Ints]  # the columns of each gene's probes
    signs: Ints  # 1 for up, -1 for down, and 0 where the list does not say
    missing: list[str]
    positive: int | None  # the class in which `up` is higher; None without signs, or with over two classes


def resolve_gene_lists(data: Dataset, biomarker: BiomarkerConfig) -> dict[str, GeneList]:
    signatures = biomarker.signatures
    if signatures and data.cohort.kind == "table":
        raise FoldwiseError("`signatures` are lists of genes, and this is a table. Remove it, or set `kind`.")
    columns_by_gene = index_features_by_gene(data) if signatures else {}
    gene_lists = {}
    for name, signature in signatures.items():
        signs = (
            dict.fromkeys(signature.genes, 0)
            | dict.fromkeys(signature.up, 1)
            | dict.fromkeys(signature.down, -1)
        )
        probes = {
            gene: _find_usable_probes(data, columns_by_gene.get(normalize_feature_name(gene), []))
            for gene in signs
        }
        matched_signs = {gene: sign for gene, sign in signs.items() if len(probes[gene])}
        if not matched_signs:
            raise FoldwiseError(
                f"No gene of the signature {name!r} ({format_names(signs)}) is among the features, such as "
                f"{format_names(data.cohort.features, 3)}.\n"
                "For probes, give the platform's file as `annotation`."
            )
        gene_lists[name] = GeneList(
            [probes[gene] for gene in matched_signs],
            np.array(list(matched_signs.values())),
            [gene for gene in signs if gene not in matched_signs],
            data.get_positive_codes(biomarker.positive)[0] if any(matched_signs.values()) else None,
        )
    return gene_lists


def _find_usable_probes(data: Dataset, columns: list[int]) -> Ints:
    """Exclude probes measured in too few patients, since the formula would disclose their mean."""
    indices = np.array(columns, dtype=int)
    return indices[~find_disclosive_columns(data.cohort.values[:, indices], data.groups)]
