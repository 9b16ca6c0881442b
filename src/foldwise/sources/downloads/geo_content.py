"""Validates downloaded GEO files, and reads the metadata in their headers."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from foldwise.core.errors import FoldwiseError
from foldwise.sources.files import iter_chunks, open_decompressed, read_head

TABLE_BEGIN_PATTERN = re.compile(rb"!(series_matrix|dataset|sample)_table_begin")
FIELD_PATTERN = re.compile(
    rb"(?i)!(s(?:ample|eries)_(?:platform_id|supplementary_file)|dataset_platform|sample_organism_ch1)(?:_\d+)?\s"
)
SUPPLEMENT_URL_PATTERN = re.compile(r"(?:(GSE\d+)/suppl)?/(\w[^/\0]{0,200})$")
TABLE_FILE_PATTERN = re.compile(
    r"(?i)\.(txt|[ct]sv|tab|xlsx?|gct|sf|counts?|rds|rda|rdata|h5ad)(\.(gz|bz2|xz|zip))?$"
)


@dataclass(frozen=True)
class SeriesMetadata:
    """The header fields of a series' files that determine what else to download."""

    platforms: list[str]
    series_platforms: list[str]  # all of the series' platforms, including those of its other files
    has_values: bool
    organisms: set[str]
    supplements: dict[str, str | None]  # file name -> accession of the series whose directory contains it
    samples_have_tables: bool

    @property
    def can_merge_platforms(self) -> bool:
        """Whether the series has gene counts of one species, which can be merged across sequencers."""
        return len(self.platforms) > 1 and not self.has_values and len(self.organisms) < 2


def read_series_metadata(*paths: Path) -> SeriesMetadata:
    """Parse the header fields of validated files, stopping at the first row of values."""
    fields: dict[str, list[str]] = defaultdict(list)
    has_values = False
    for path in paths:
        with open_decompressed(path) as file:
            for line in file:
                if field := FIELD_PATTERN.match(line):
                    cells = line[field.end() :].decode(errors="replace").split("\t")
                    fields[field[1].decode().lower()] += filter(
                        None, (cell.strip(' ="\r\n') for cell in cells)
                    )
                elif TABLE_BEGIN_PATTERN.match(line) and not any(
                    b"_table_end" in file.readline() for _ in range(2)
                ):
                    has_values = True  # it has a header and a row
                    break
    # A matrix's !Series_platform_id also lists the platforms of the series' other matrices.
    platform_ids = fields["sample_platform_id"] + fields["dataset_platform"]
    if "_series_matrix" not in paths[0].name:
        platform_ids += fields["series_platform_id"]
    url_matches = (SUPPLEMENT_URL_PATTERN.search(unquote(url)) for url in fields["series_supplementary_file"])
    return SeriesMetadata(
        sorted(set(re.findall(r"GPL\d+", " ".join(platform_ids)))),
        sorted(set(re.findall(r"GPL\d+", " ".join(fields["series_platform_id"])))),
        has_values,
        set(fields["sample_organism_ch1"]),
        {match[2]: match[1] for match in url_matches if match},
        any(map(TABLE_FILE_PATTERN.search, fields["sample_supplementary_file"])),
    )


def make_content_error(path: Path) -> FoldwiseError:
    if read_head(path, 200).lstrip().startswith(b"<"):
        return FoldwiseError(f"{path} is a web page, such as a CAPTCHA, and not data.")
    return FoldwiseError(f"{path} does not have the format of the expected GEO file.")


def validate_geo_file(path: Path) -> None:
    start = read_head(path, 200).lstrip(b"\xef\xbb\xbf \r\n").lower()
    if not start.startswith((b"!series_", b"!sample_", b"^")):
        raise make_content_error(path)
    is_table_open = start.startswith(b"!")  # a series matrix always has a table
    tail = b""
    for chunk in iter_chunks(path):  # reading to the end verifies gzip's checksum
        text = tail + chunk
        begin, end = text.rfind(b"_table_begin"), text.rfind(b"_table_end")
        if begin != end:
            is_table_open = begin > end
        tail = text[-20:]  # a marker may span two chunks
    if is_table_open:
        raise FoldwiseError(f"{path} is cut off before the end of its table.")


def validate_gene_table(path: Path) -> None:
    if not read_head(path, 7).startswith(b"GeneID\t"):
        raise make_content_error(path)
    for _ in iter_chunks(path):
        pass


def validate_supplement(path: Path) -> None:
    if re.match(rb"(?i)\s*(<!doctype|<html|$)", read_head(path, 200)):
        raise make_content_error(path)
    for _ in iter_chunks(path):
        pass
