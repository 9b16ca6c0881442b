"""Parses a transcript-to-gene table, whose columns are identified by heading or by content."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.text import NUMBER_PATTERN, to_lowercase_words
from foldwise.sources.files import read_bytes
from foldwise.sources.names import SYMBOL_COLUMN_PATTERN
from foldwise.sources.tables import read_text_table

TRANSCRIPT_ID_PATTERN = re.compile(r"ENS[A-Z]*T\d|[NX][MR]_\d")
GENE_ID_PATTERN = re.compile(r"(ENS[A-Z]*G|FBgn|WBGene)\d+(\.\d+)?(_\w+)?|AT[1-5CM]G\d{5}")
# Transcript and protein ids, transcript names such as TP53-201, biotypes, chromosomes and strands.
NON_GENE_VALUE_PATTERN = re.compile(
    r"(ENS[A-Z]*[TP]|[NX][MRP]_)\d.*|.+-[02]\d\d|chr(\d+|[XYM]|MT)|[+*-]"
    r"|(?i:.*(coding|pseudogene|_transcript|_intron|_decay)|(m|r|t|nc|li?nc|mi|sno?|misc_)RNA|antisense)"
)
# These match a heading's `to_lowercase_words`. The gene headings are in order of preference.
GENE_HEADING_PATTERNS = (
    re.compile(r"(ens(embl)? ?)?gene ?(stable )?ids?( version)?|ens(embl)? ?gene|ensembl|ensg"),
    re.compile(r"genes?|locus( tag| id)?"),
    re.compile(r"(entrez|ncbi) ?(gene)? ?(id)?"),
)
NON_GENE_HEADING_PATTERN = re.compile(
    r".*(type|length|start|end|strand|description|version|source|status)"
    r"|(tx|transcript|protein) ?(stable )?(id|name)?|chr|chrom.*|seq ?names?|row.*|index|unnamed 0"
)
# Case-sensitive, because `na` and `nan` are Drosophila genes.
MISSING_VALUES = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "NULL", "null", "None", "-", "."})
MAX_TRANSCRIPTS_PER_GENE = 20  # on average; the human annotation has under 7
MAX_INSPECTED_CELLS = 1000
MIN_ONE_TO_ONE_FRACTION = 0.9


@dataclass(frozen=True)
class Tx2GeneColumn:
    heading: str  # the first row's value, if the table has no header
    cells: list[str]  # one for each quantified transcript in the table

    @cached_property
    def values(self) -> set[str]:
        return set(self.cells) - MISSING_VALUES - {""}

    def matches(self, pattern: re.Pattern[str] | str) -> bool:
        """Whether most cells that are not missing match `pattern`."""
        filled = [
            cell for cell in self.cells[:: len(self.cells) // MAX_INSPECTED_CELLS + 1] if cell in self.values
        ]
        return sum(bool(re.fullmatch(pattern, cell)) for cell in filled) > len(filled) / 2


def read_tx2gene(
    path: Path, transcripts: Sequence[str], model_features: Collection[str] = ()
) -> list[tuple[str, str] | None]:
    """Return each transcript's gene id and symbol, or None for a transcript without a gene."""
    keys = list(map(strip_version, transcripts))
    row_keys, columns = _read_columns(path, set(keys))
    if not row_keys:
        raise FoldwiseError(
            f"{path} gives no gene for the transcripts, such as {transcripts[0]!r}.\n"
            "It needs a column of them, and one of their genes."
        )
    candidates = [column for column in columns if _can_identify_genes(column)]
    genes = _select_gene_column(path, candidates)
    if genes.values.isdisjoint(model_features) and not candidates[0].values.isdisjoint(model_features):
        genes = candidates[0]  # the model was trained on the table's other gene identifier
    symbols = _select_symbols([column for column in candidates if column is not genes], genes)
    mapping = {
        key: (gene, symbol)
        for key, gene, symbol in zip(row_keys, genes.cells, symbols, strict=True)
        if gene in genes.values or gene in model_features
    }
    return [mapping.get(key) for key in keys]


def strip_version(transcript: str) -> str:
    """Remove the version of an Ensembl or RefSeq id. In Arabidopsis ids, the suffix is an isoform number."""
    name = transcript.partition("|")[0]
    return name.partition(".")[0] if TRANSCRIPT_ID_PATTERN.match(name) else name


def _read_columns(path: Path, keys: set[str]) -> tuple[list[str], list[Tx2GeneColumn]]:
    """Return the transcripts of the rows that list one of `keys`, and those rows' other columns."""
    text_table = read_text_table(path, read_bytes(path), None)
    # `read_text_table` can take a first row of data for the header, or generate names above the real header.
    is_generated = all(re.fullmatch(r"(column \d+)?", heading) for heading in text_table.header)
    table = [
        text_table.get_texts(index) if is_generated else [name, *text_table.get_texts(index)]
        for index, name in enumerate(text_table.header)
    ]
    overlaps = [len(keys.intersection(map(strip_version, cells))) for cells in table]
    transcripts = table.pop(overlaps.index(max(overlaps)))
    rows = {row: key for row, key in enumerate(map(strip_version, transcripts)) if key in keys}
    return list(rows.values()), [Tx2GeneColumn(cells[0], [cells[row] for row in rows]) for cells in table]


def _get_heading_rank(column: Tx2GeneColumn) -> int | None:
    """Return 0 for the best gene heading, the highest rank for a symbol heading, and None for any other."""
    heading = to_lowercase_words(column.heading)
    matches = [
        *(pattern.fullmatch(heading) for pattern in GENE_HEADING_PATTERNS),
        SYMBOL_COLUMN_PATTERN.fullmatch(heading),
    ]
    return next((rank for rank, match in enumerate(matches) if match), None)


def _can_identify_genes(column: Tx2GeneColumn) -> bool:
    if not column.values or column.matches(NON_GENE_VALUE_PATTERN):
        return False
    if _get_heading_rank(column) is not None or column.matches(GENE_ID_PATTERN):
        return True
    is_row_number = len(column.values) == len(column.cells) and column.matches(NUMBER_PATTERN)
    is_category = len(column.values) * MAX_TRANSCRIPTS_PER_GENE < sum(map(bool, column.cells))
    return not (
        is_row_number or is_category or NON_GENE_HEADING_PATTERN.fullmatch(to_lowercase_words(column.heading))
    )


def _select_gene_column(path: Path, candidates: Sequence[Tx2GeneColumn]) -> Tx2GeneColumn:
    ranks = [
        (rank, index)
        for index, column in enumerate(candidates)
        if (rank := _get_heading_rank(column)) is not None
    ]
    rank, index = min(ranks, default=(len(GENE_HEADING_PATTERNS), None))
    if rank > 0 and (
        by_content := next((column for column in candidates if column.matches(GENE_ID_PATTERN)), None)
    ):
        return by_content
    if index is not None and (rank < len(GENE_HEADING_PATTERNS) or len(candidates) == 1):
        return candidates[index]
    # An id and its symbol group the transcripts identically, and the ids have fewer formats.
    if candidates and all(_have_same_groups(candidates[0], column) for column in candidates[1:]):
        return min(candidates, key=lambda column: len({re.sub(r"\d+", "0", cell) for cell in column.values}))
    if index is not None:
        return candidates[index]
    if candidates:
        headings = format_names(column.heading for column in candidates)
        cause = f"the columns that start with {headings} could each be the genes"
    else:
        cause = "no column beside the transcripts holds gene ids"
    raise FoldwiseError(
        f"In the tx2gene table {path}, {cause}.\n"
        "Give it a header that names the genes' column `gene_id`, and any symbols' column `gene_name`."
    )


def _select_symbols(candidates: Sequence[Tx2GeneColumn], genes: Tx2GeneColumn) -> list[str]:
    by_heading = (
        column for column in candidates if SYMBOL_COLUMN_PATTERN.fullmatch(to_lowercase_words(column.heading))
    )
    by_content = (
        column
        for column in candidates
        if column.matches(r"[A-Za-z][^\s:]*") and _have_same_groups(genes, column)
    )
    for column in (*by_heading, *by_content):
        if not column.matches(GENE_ID_PATTERN):
            return [cell if cell in column.values else "" for cell in column.cells]
    return [""] * len(genes.cells)


def _have_same_groups(first: Tx2GeneColumn, second: Tx2GeneColumn) -> bool:
    """Whether the values map nearly one to one. A few gene ids share a symbol, such as Y_RNA."""
    pairs = {
        pair
        for pair in zip(first.cells, second.cells, strict=True)
        if pair[0] in first.values and pair[1] in second.values
    }
    return bool(pairs) and all(
        len(set(side)) > MIN_ONE_TO_ONE_FRACTION * len(pairs) for side in zip(*pairs, strict=True)
    )
