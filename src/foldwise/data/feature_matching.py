"""Finds the training features in a new cohort, by id or by gene symbol."""

from collections import defaultdict

import numpy as np

from foldwise.core.arrays import Floats, divide_or_default
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError
from foldwise.core.moments import iter_block_slices
from foldwise.core.text import EXTENDED_MISSING_TOKENS, normalize_feature_name, normalize_text

# Relative to the matches by symbol. If only a few probes are absent, other probes are poor substitutes.
MIN_ID_MATCH_FRACTION = 0.8

SourceColumns = list[list[int]]  # for each training feature, the new cohort's columns that measure it


def match_features(
    features: list[str], symbols: dict[str, str], new: Cohort, aliases: dict[str, list[str]]
) -> tuple[SourceColumns, str]:
    """Match the training `features` to columns of `new`: by id, and across platforms also by gene symbol.

    Returns:
        The matching columns of each feature, and the method: "id" or "symbol".
    """
    id_matches = _match_by_id(features, new.features)
    if _has_id_collision(features, symbols, new, id_matches):
        id_matches = [[] for _ in features]
    if all(id_matches):
        return id_matches, "id"
    alias_matches = _match_by_alias(features, aliases, new)
    id_match_count = sum(map(bool, id_matches))
    if id_match_count < MIN_ID_MATCH_FRACTION * len(features):
        candidates = zip(id_matches, _match_by_symbol(features, symbols, new), alias_matches, strict=True)
        matches = [by_id or by_symbol or by_alias for by_id, by_symbol, by_alias in candidates]
        if id_match_count < MIN_ID_MATCH_FRACTION * sum(map(bool, matches)):
            return matches, "symbol"
    # If the id is itself a gene name, an alias denotes the same feature, not another probe of the gene.
    matches = []
    for name, by_id, by_alias in zip(features, id_matches, alias_matches, strict=True):
        is_gene_name = normalize_feature_name(name) in map(normalize_feature_name, aliases.get(name, ()))
        matches.append(by_alias if is_gene_name and not by_id else by_id)
    return matches, "id"


def _match_by_alias(features: list[str], aliases: dict[str, list[str]], new: Cohort) -> SourceColumns:
    """Match by the first alias that `new` has. Numeric ids count only if they can be Entrez ids."""
    if not aliases:
        return [[] for _ in features]
    allow_entrez = not new.symbols and not get_max_sequential_id(new.features)
    columns = defaultdict(list)
    for column, name in enumerate(new.features):
        usable_id = name if allow_entrez or not name.isdecimal() else ""
        for gene_name in {usable_id, new.symbols.get(name, "")} - {""}:
            columns[normalize_feature_name(gene_name)].append(column)
    alias_keys = (map(normalize_feature_name, aliases.get(name, ())) for name in features)
    return [next((columns[key] for key in keys if key in columns), []) for keys in alias_keys]


def _match_by_id(features: list[str], new_features: list[str]) -> SourceColumns:
    exact = {name: [column] for column, name in enumerate(new_features)}
    if all(name in exact for name in features):
        return [exact[name] for name in features]
    normalized = defaultdict(list)
    training_ids = set(features)
    for column, name in enumerate(new_features):
        if name not in training_ids:
            normalized[normalize_feature_name(name)].append(column)
    return [exact.get(name) or normalized.get(normalize_feature_name(name), []) for name in features]


def _parse_genes(symbol: str) -> frozenset[str]:
    return frozenset(map(normalize_text, symbol.split("///"))) - EXTENDED_MISSING_TOKENS


def _has_id_collision(
    features: list[str], symbols: dict[str, str], new: Cohort, sources: SourceColumns
) -> bool:
    """Whether equal ids name different things, as they do when two platforms both number their probes."""
    pairs = [
        (name, new.features[columns[0]]) for name, columns in zip(features, sources, strict=True) if columns
    ]
    symbol_pairs = [
        (symbols[training_name], new.symbols[new_name])
        for training_name, new_name in pairs
        if training_name in symbols and new_name in new.symbols
    ]
    agreements = [
        training_name == new_name or bool(_parse_genes(training_name) & _parse_genes(new_name))
        for training_name, new_name in symbol_pairs
    ]
    if agreements:
        return sum(agreements) < len(agreements) / 2
    max_ids = get_max_sequential_id(features), get_max_sequential_id(new.features)
    if 0 < min(max_ids) < 0.9 * max(max_ids):
        raise FoldwiseError(
            f"The training features are numbered up to {max_ids[0]:,} and the new ones up to {max_ids[1]:,}, "
            "so equal numbers need not be the same gene.\n"
            "Name the features of both by gene symbol, or use data from the same platform."
        )
    return False


def get_max_sequential_id(names: list[str]) -> int:
    """The last id if the ids are little more than row numbers, else 0."""
    if not all(name.isdecimal() for name in names):
        return 0
    last = max(map(int, names), default=0)
    return last if len(names) > 0.9 * last else 0


def _match_by_symbol(features: list[str], symbols: dict[str, str], new: Cohort) -> SourceColumns:
    """Prefer probes with the same gene set, then with one of its genes only, then with any overlap."""
    columns_by_gene_set, columns_by_gene = defaultdict(list), defaultdict(list)
    for column, genes in enumerate(_get_feature_genes(new.features, new.symbols)):
        columns_by_gene_set[genes].append(column)
        for gene in genes:
            columns_by_gene[gene].append(column)

    def find_probes(genes: frozenset[str]) -> list[int]:
        return (
            columns_by_gene_set.get(genes)
            or sorted(column for gene in genes for column in columns_by_gene_set.get(frozenset([gene]), []))
            or sorted({column for gene in genes for column in columns_by_gene.get(gene, [])})
        )

    return [find_probes(genes) if genes else [] for genes in _get_feature_genes(features, symbols)]


def _get_feature_genes(features: list[str], symbols: dict[str, str]) -> list[frozenset[str]]:
    """Return each feature's gene set. A non-numeric id without a symbol is treated as a symbol."""
    return [_parse_genes(symbols.get(name) or ("" if name.isdecimal() else name)) for name in features]


def gather_features(values: Floats, sources: SourceColumns) -> Floats:
    """New samples x training features: the mean of a feature's columns, or NaN where it has none."""
    gathered = np.full((len(values), len(sources)), np.nan, dtype=np.result_type(values, np.float32))
    column_counts = np.array([len(columns) for columns in sources], dtype=int)
    matched = np.flatnonzero(column_counts)
    columns = np.array([column for feature_columns in sources for column in feature_columns], dtype=int)
    starts = (column_counts.cumsum() - column_counts)[matched]
    for rows in iter_block_slices(len(values), len(columns)):
        block = values[rows][:, columns]
        if len(columns) > len(matched):
            is_finite = np.isfinite(block)
            maxima = np.fmax.reduceat(block, starts, axis=1)
            sums = np.add.reduceat(np.where(is_finite, block, 0), starts, axis=1)
            block = divide_or_default(sums, np.add.reduceat(is_finite, starts, axis=1, dtype=float))
            block = np.where(np.isnan(block), maxima, block)  # -inf if all are below the limit
        gathered[rows, matched] = block
    return gathered
