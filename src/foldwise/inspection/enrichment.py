"""Gene set enrichment of each contrast, by limma's `camera`. It is descriptive: no model uses it."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from foldwise.core import r
from foldwise.core.errors import FoldwiseError
from foldwise.core.r_values import get_r_field, to_r
from foldwise.core.text import normalize_feature_name
from foldwise.data.dataset import Dataset
from foldwise.data.genes import index_features_by_gene
from foldwise.inspection.differential import adjust_p_values

COLUMNS = ["contrast", "gene_set", "direction", "p_value", "adj_p_value", "features"]
MIN_GENE_SET_SIZE = 2


def read_gmt(path: str) -> dict[str, set[str]]:
    """Return the genes by set name. Each line has a name, a description and genes, separated by tabs."""
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise FoldwiseError(f"{path} cannot be read: {error.strerror}.") from None
    lines = [line.split("\t") for line in text.splitlines() if line.strip()]
    sets = {
        cells[0].strip(): set(map(normalize_feature_name, cells[2:])) - {""}
        for cells in lines
        if len(cells) > 2
    }
    if not sets:
        raise FoldwiseError(
            f"{path} is not a GMT file: expected lines with a name, a description and genes, "
            "separated by tabs."
        )
    return sets


def compute_enrichment(data: Dataset, differential: pd.DataFrame, gene_sets: str | None) -> pd.DataFrame:
    """`camera` (Wu and Smyth 2012) in its pre-ranked form, on the normal scores of the table's tests."""
    if gene_sets is None:
        return pd.DataFrame(columns=COLUMNS)
    if data.cohort.kind == "table":
        raise FoldwiseError("`gene_sets` are lists of genes, and this is a table. Remove it, or set `kind`.")
    indices_by_gene = index_features_by_gene(data)
    sets = read_gmt(gene_sets)
    tables = []
    features_by_set = {
        name: {data.cohort.features[index] for gene in genes for index in indices_by_gene.get(gene, ())}
        for name, genes in sets.items()
    }
    for contrast, rows in differential.dropna(subset="p_value").groupby("contrast", sort=False):
        tested_features = pd.Index(rows["feature"])
        r_indices = {
            name: np.flatnonzero(tested_features.isin(set_members)) + 1.0
            for name, set_members in features_by_set.items()
        }
        r_indices = {
            name: indices for name, indices in r_indices.items() if len(indices) >= MIN_GENE_SET_SIZE
        }
        if not r_indices:
            raise FoldwiseError(
                f"No set of {gene_sets} has {MIN_GENE_SET_SIZE} of the study's genes.\n"
                "Sets are matched by symbol. For probes, give the platform's file as `annotation`."
            )
        scores = -np.sign(rows["t"]) * special.ndtri(np.maximum(rows["p_value"] / 2, 1e-300))
        camera_result = r.load_package("limma").cameraPR(
            to_r(scores.to_numpy()), r.load_package("base").list(*map(to_r, r_indices.values())), sort=False
        )
        p_values = get_r_field(camera_result, "PValue")
        columns = [
            contrast,
            list(r_indices),
            [direction.lower() for direction in camera_result.rx2("Direction")],
            p_values,
            adjust_p_values(p_values),
            [*map(len, r_indices.values())],
        ]
        tables.append(
            pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))).sort_values("p_value", kind="stable")
        )
    return pd.concat(tables, ignore_index=True)
