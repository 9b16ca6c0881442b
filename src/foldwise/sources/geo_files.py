"""Parse GEO's text formats: series matrix, family SOFT, DataSet SOFT and platform tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.text import to_lowercase_words
from foldwise.sources.downloads.geo import choose_platform
from foldwise.sources.files import as_utf8
from foldwise.sources.geo_samples import SampleFields, build_sample_metadata
from foldwise.sources.matrix import map_gene_symbols
from foldwise.sources.names import find_duplicates
from foldwise.sources.tables import read_text_table
from foldwise.sources.text_table import TextTable, parse_rows

GEO_START_PATTERN = re.compile(
    rb"\W*(!Series_|!Sample_|\^(DATABASE|SERIES|DATASET|PLATFORM|SAMPLE|Annotation))", re.IGNORECASE
)
SYMBOL_HEADINGS = (
    *("genesymbol", "genesym", "hgncsymbol", "symbol", "ilmngene", "ucscrefgenename", "geneassignment"),
    *("mirnaid", "genename", "orf", "spotid"),
)
ENTREZ_HEADINGS = ("entrezgeneid", "orf")  # Brainarray has no symbols
# Clariom arrays give the gene symbol only inside the RefSeq description.
REFSEQ_SYMBOL_PATTERN = re.compile(
    r"\(([\w.-]+)\), (?:mRNA|transcript variant|(?:long )?non-coding|microRNA|small nucle)"
)


@dataclass(frozen=True)
class GeoSeries:
    """The contents of a GEO file.

    Attributes:
        accession: The series or DataSet accession, or "" if the file has none.
        samples: Sample metadata, indexed by GSM accession.
        table: One row per feature. It is empty if the values are in supplementary files.
        symbols: Gene symbols by probe id.
    """

    accession: str
    samples: pd.DataFrame
    table: TextTable
    symbols: dict[str, str] = field(default_factory=dict)


def is_geo(content: bytes) -> bool:
    return bool(GEO_START_PATTERN.match(content[:64].replace(b"\0", b"")))


def read_series(path: Path, content: bytes, platform: str | None = None) -> GeoSeries:
    """Parse a series matrix, DataSet or family file. `platform` selects among a family's platforms."""
    text = _normalize_line_endings(content)
    if not re.match(rb"\W*\^", text[:64]):
        return _parse_series_matrix(path, text)
    entries = list(_iter_entries(path, text))
    if any(entry.type == "DATASET" for entry in entries):
        return _parse_dataset(path, entries)
    return _parse_family(path, entries, platform)


def read_symbols(path: Path, content: bytes) -> dict[str, str]:
    """Read gene symbols by probe id from a platform table, an .annot file or NCBI's gene table."""
    if not is_geo(content):
        return _extract_symbols(read_text_table(path, content))
    return _read_platform_symbols(_iter_entries(path, _normalize_line_endings(content)))


def _normalize_line_endings(content: bytes) -> bytes:
    """Recode to UTF-8. If lines end in a line feed, replace lone carriage returns in fields by spaces."""
    text = as_utf8(content)
    if b"\r" not in text or text.count(b"\n", 0, 2**20) < text.count(b"\r", 0, 2**20) / 2:
        return text
    return re.sub(rb"\r(?!\r*\n)", b" ", text)


def _make_truncation_error(path: Path, reason: str) -> FoldwiseError:
    return FoldwiseError(f"{path} is cut off or damaged: {reason}. Download or copy it again.")


def _split_cells(line: bytes) -> list[str]:
    """Split a line at tabs and unquote the cells. GEO does not escape quotation marks inside a cell."""
    cells = (cell.strip() for cell in line.decode().split("\t"))
    return [cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells]


def _split_table(
    path: Path, text: bytes, *, in_matrix: bool = False, lenient: bool = False
) -> tuple[bytes, TextTable]:
    """Return the metadata lines above the table, and the table. `lenient` skips malformed rows."""
    prefix = b"series_matrix" if in_matrix else b""
    begin = re.search(prefix + rb"_table_begin[^\r\n]*\s+([^\r\n]*)[\r\n]*", text)
    if not begin:
        return text, TextTable(path, [], [])
    end = text.rfind(b"_table_end", begin.start())
    if end < 0:
        raise _make_truncation_error(path, "its table has no end")
    end = max(text.rfind(b"\n", begin.start(), end), text.rfind(b"\r", begin.start(), end)) + 1
    header = _split_cells(begin[1]) if end > begin.start(1) else []
    body = memoryview(text)[begin.end() : max(end, begin.end())]
    return text[: begin.start()], parse_rows(
        path, body, header, "\t", quoted=in_matrix, skip_invalid_rows=lenient
    )


def _parse_series_matrix(path: Path, text: bytes) -> GeoSeries:
    metadata_text, table = _split_table(path, text, in_matrix=True)
    if len(metadata_text) == len(text):
        raise _make_truncation_error(path, "it has no line !series_matrix_table_begin")
    lines = [
        [name[:2].upper() + name[2:].lower(), *cells]
        for name, *cells in map(_split_cells, metadata_text.splitlines())
    ]
    column_ids = [name for name in table.header[1:] if name]
    accessions = next((cells[1:] for cells in lines if cells[0] == "!Sample_geo_accession"), column_ids)
    accessions = [name for name in accessions if name]
    if (
        not accessions
        or find_duplicates(accessions)
        or (column_ids and sorted(column_ids) != sorted(accessions))
    ):
        raise _make_truncation_error(
            path, "its table and its !Sample_geo_accession line name different samples"
        )
    samples: dict[str, dict[str, list[str]]] = {name: defaultdict(list) for name in accessions}
    for name, *cells in lines:
        if name.startswith("!Sample_"):
            if len(cells) < len(accessions) or any(cells[len(accessions) :]):
                # Free text may contain a tab. Skip the line, unless it could hold the labels.
                if re.search("title|source|characteristics", name):
                    raise _make_truncation_error(
                        path, f"a {name} line has {len(cells)} cells for {len(accessions)} samples"
                    )
                continue
            for fields, cell in zip(samples.values(), cells, strict=False):
                fields[name.removeprefix("!Sample_")].append(cell)
    accession = next(("".join(cells[1:2]) for cells in lines if cells[0] == "!Series_geo_accession"), "")
    return GeoSeries(accession, build_sample_metadata(samples), table)


@dataclass(frozen=True)
class _SoftEntry:
    """One `^TYPE = name` section of a SOFT file.

    GEOparse parses only the metadata fields, because in a table it converts the id 001 to 1.
    """

    path: Path
    type: str
    name: str
    text: bytes

    def parse_fields(self) -> SampleFields:
        from GEOparse.GEOparse import parse_metadata

        return parse_metadata(self.text.partition(b"_table_begin")[0].decode().splitlines())

    def parse_table(self) -> TextTable:
        return _split_table(self.path, self.text)[1]


def _iter_entries(path: Path, text: bytes) -> Iterator[_SoftEntry]:
    text = b"\n" + text.replace(b"\r", b"\n").lstrip()
    starts = [match.start() + 1 for match in re.finditer(rb"\n\^", text)]
    for start, end in pairwise([*starts, len(text)]):
        line, _, body = text[start + 1 : end].partition(b"\n")
        entry_type, _, name = line.decode().partition("=")
        yield _SoftEntry(path, entry_type.strip().upper(), name.strip(), body)


def _parse_family(path: Path, entries: list[_SoftEntry], platform: str | None) -> GeoSeries:
    series = next((entry for entry in entries if entry.type == "SERIES"), None)
    sample_entries = {entry.name: entry for entry in entries if entry.type == "SAMPLE"}
    if missing_samples := set(series.parse_fields().get("sample_id", ()) if series else ()) - set(
        sample_entries
    ):
        raise _make_truncation_error(path, f"it lacks the samples {format_names(sorted(missing_samples))}")
    if not sample_entries:
        raise FoldwiseError(
            f"{path} describes no samples. If it is a platform's table, name it as `annotation`."
        )
    fields = {name: entry.parse_fields() for name, entry in sample_entries.items()}
    platform_by_sample = {name: "".join(fields[name].get("platform_id", ())) for name in sample_entries}
    # Samples without tables are sequenced, and may come from several platforms.
    if platform or any(b"_table_begin" in entry.text for entry in sample_entries.values()):
        platform = choose_platform(
            path, sorted(set(platform_by_sample.values())), platform.upper() if platform else platform
        )
        fields = {name: fields[name] for name in sample_entries if platform_by_sample[name] == platform}

    tables = {}
    for name in fields:
        table = sample_entries[name].parse_table()
        if table.row_count and "VALUE" in table.header:
            tables[name] = (table.get_array(0), table.columns[table.header.index("VALUE")])
        elif fields[name].get("data_row_count", ["0"]) != ["0"]:
            raise _make_truncation_error(path, f"{name} has no table with a VALUE column")
    symbols: dict[str, str] = {}
    with suppress(FoldwiseError):  # symbols are optional
        symbols = _read_platform_symbols(entry for entry in entries if entry.name == platform)
    return GeoSeries(
        series.name if series else "",
        build_sample_metadata(fields),
        _join_sample_tables(path, tables),
        symbols,
    )


def _join_sample_tables(path: Path, tables: dict[str, tuple[pa.Array, pa.Array]]) -> TextTable:
    """Align each sample's (probe ids, values) by probe id, sorted as in a series matrix."""
    if not tables:
        return TextTable(path, [], [])
    probes = pc.unique(pa.chunked_array([ids for ids, _ in tables.values()])).sort()
    columns = [probes]
    for name, (ids, values) in tables.items():
        if len(pc.unique(ids)) < len(ids):
            raise _make_truncation_error(
                path, f"{name} repeats the probes {format_names(find_duplicates(ids.to_pylist()))}"
            )
        columns.append(values.take(pc.index_in(probes, ids)).fill_null(""))
    return TextTable(path, ["ID_REF", *tables], columns)


def _parse_dataset(path: Path, entries: list[_SoftEntry]) -> GeoSeries:
    dataset_entries = [entry for entry in entries if entry.type == "DATASET"]
    metadata_text, table = _split_table(path, dataset_entries[-1].text)
    if not table.row_count:
        raise _make_truncation_error(path, "it has no table")
    descriptions = dict(
        re.findall(r"(?m)^#(GSM\d+) = (?:Value for GSM\d+: )?(.*?)\s*$", metadata_text.decode())
    )
    samples: dict[str, dict[str, list[str]]] = {}
    for name in table.header:
        if name.startswith("GSM"):
            title, _, source = descriptions.get(name, "").partition("; src: ")
            samples[name] = {"title": [title], "source_name_ch1": [source], "characteristics_ch1": []}
    platform = dataset_entries[0].parse_fields().get("platform", [])
    for subset in (entry.parse_fields() for entry in entries if entry.type == "SUBSET"):
        key, value, sample_ids = (
            "".join(subset.get(name, ())) for name in ("type", "description", "sample_id")
        )
        for name in samples.keys() & sample_ids.split(","):
            samples[name]["characteristics_ch1"].append(f"{key}: {value}")
    metadata = build_sample_metadata(
        {name: {**fields, "platform_id": platform} for name, fields in samples.items()}
    )
    return GeoSeries(dataset_entries[0].name, metadata, table)


def _read_platform_symbols(entries: Iterable[_SoftEntry]) -> dict[str, str]:
    tables = (
        _split_table(entry.path, entry.text, lenient=True)[1]
        for entry in entries
        if entry.type in ("PLATFORM", "ANNOTATION")
    )
    return {probe: symbol for table in tables for probe, symbol in _extract_symbols(table).items()}


def _extract_symbols(table: TextTable) -> dict[str, str]:
    """Map probe ids to the first column of `SYMBOL_HEADINGS` that holds symbols, or else to Entrez ids.

    The content is checked because such a column may hold numbers or long gene names.
    """
    headings = [re.sub(r"[ \d]", "", to_lowercase_words(name)) for name in table.header]
    for heading in SYMBOL_HEADINGS:
        for column in [index for index, name in enumerate(headings) if index and name == heading]:
            symbols = map_gene_symbols(
                table.get_texts(0), [_parse_gene_symbols(cell, heading) for cell in table.get_texts(column)]
            )
            symbol_count = sum(
                " " not in name and not name.replace("/", "").isdecimal() for name in symbols.values()
            )
            if symbol_count > len(symbols) / 2:
                return symbols
    for column in [index for index, name in enumerate(headings) if index and name in ENTREZ_HEADINGS]:
        entrez_ids = map_gene_symbols(table.get_texts(0), table.get_texts(column))
        if sum(map(str.isdecimal, entrez_ids.values())) > len(entrez_ids) / 2:
            return {probe: number for probe, number in entrez_ids.items() if number.isdecimal()}
    return {}


def _parse_gene_symbols(cell: str, heading: str) -> str:
    """Return the distinct gene symbols in `cell`, joined by `///`."""
    if heading == "spotid":
        genes = REFSEQ_SYMBOL_PATTERN.findall(cell)
    elif heading == "geneassignment":  # accession // symbol // description /// next gene
        genes = ["".join(part.split(" // ")[1:2]) for part in cell.split(" /// ")]
    else:
        genes = re.split(r"///|;", cell)
    return "///".join(dict.fromkeys(filter(None, map(str.strip, genes))))
