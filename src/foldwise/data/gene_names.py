"""Adds aliases to human genes, from HGNC's table."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError
from foldwise.core.text import normalize_feature_name
from foldwise.data.feature_matching import get_max_sequential_id
from foldwise.sources.names import COMMON_GENES

HGNC_COLUMNS = ["symbol", "ensembl_gene_id", "entrez_id", "prev_symbol"]


def has_human_gene_names(cohort: Cohort) -> bool:
    names = {*cohort.features, *cohort.symbols.values()}
    symbols = names & {symbol.upper() for symbol in COMMON_GENES}
    return (
        bool(symbols or cohort.aliases)
        or any(name.startswith("ENSG0") for name in names)
        or _has_entrez_like_ids(cohort)
    )


def _has_entrez_like_ids(cohort: Cohort) -> bool:
    """Whether most ids are numeric, and neither probe ids (which have symbols) nor row numbers."""
    numeric_count = sum(map(str.isdecimal, cohort.features))
    return (
        numeric_count > len(cohort.features) / 2
        and not cohort.symbols
        and not get_max_sequential_id(cohort.features)
    )


@cache
def read_hgnc(path: Path, checksum: str) -> dict[str, list[str]]:
    """Map each normalized gene name to all names of that gene, the current symbol first.

    A previous symbol is included only if it belonged to one gene and is not a current symbol.
    `checksum` is only part of the cache key.
    """
    try:
        table = pd.read_csv(path, sep="\t", usecols=HGNC_COLUMNS, dtype=str, keep_default_na=False)[
            HGNC_COLUMNS
        ]
    except (ValueError, OSError, EOFError) as error:
        raise FoldwiseError(f"{path} is damaged ({error}). Delete it to have it downloaded.") from None
    table = table[~table["symbol"].str.endswith("~withdrawn")]
    previous_symbols = table["prev_symbol"].str.split("|").explode()
    previous_symbols = previous_symbols[
        ~previous_symbols.duplicated(keep=False) & ~previous_symbols.isin(table["symbol"])
    ]
    names = {
        index: [name for name in gene_names if name]
        for index, *gene_names in table[HGNC_COLUMNS[:3]].itertuples()
    }
    for index, symbol in previous_symbols.items():
        if symbol:
            names[index].append(symbol)
    by_current_symbol = {normalize_feature_name(gene_names[0]): gene_names for gene_names in names.values()}
    return {
        normalize_feature_name(name): gene_names for gene_names in names.values() for name in gene_names
    } | by_current_symbol


def add_gene_aliases(cohort: Cohort, genes: dict[str, list[str]]) -> Cohort:
    """Set `aliases` from `genes` (see `read_hgnc`), and fill in missing `symbols`."""
    uses_entrez = (
        _has_entrez_like_ids(cohort)
        and sum(name in genes for name in cohort.features) > len(cohort.features) / 2
    )
    aliases = {}
    for feature in cohort.features:
        id_aliases = (
            None if feature.isdecimal() and not uses_entrez else genes.get(normalize_feature_name(feature))
        )
        symbol = cohort.symbols.get(feature) or "".join(cohort.aliases.get(feature, ()))
        if names := id_aliases or genes.get(normalize_feature_name(symbol)):
            aliases[feature] = names
    symbols = {feature: names[0] for feature, names in aliases.items() if names[0] != feature}
    return replace(cohort, aliases=aliases, symbols=symbols | cohort.symbols)
