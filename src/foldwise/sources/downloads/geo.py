"""Locates and downloads a GEO series or DataSet, its annotation and its counts."""

import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.files import write_text
from foldwise.sources.downloads.geo_content import (
    TABLE_FILE_PATTERN,
    SeriesMetadata,
    make_content_error,
    read_series_metadata,
    validate_gene_table,
    validate_geo_file,
    validate_supplement,
)
from foldwise.sources.downloads.http import (
    RETRY_HINT,
    DownloadError,
    FileValidator,
    NotFoundError,
    download,
    get_cached_record,
)
from foldwise.sources.files import TooLargeError, read_head

FILES_URL = "https://ftp.ncbi.nlm.nih.gov/geo"
PAGES_URL = "https://www.ncbi.nlm.nih.gov/geo"
COUNTS_FILE_TEMPLATE = "{}_raw_counts_GRCh38.p13_NCBI.tsv.gz"
GENE_ANNOTATION_FILE = "Human.GRCh38.p13.annot.tsv.gz"
NON_DATA_FILE_PATTERN = re.compile(r"(?i)filelist|readme")
MAX_EMPTY_MATRIX_BYTES = 2**21  # compressed size of a series matrix that has metadata but no values
HUMAN = "Homo sapiens"

DownloadRecord = dict[str, Any]


@dataclass(frozen=True)
class _GeoCache:
    """The cache directory, and the GEO URLs from which it is filled."""

    resources: Path
    mirror: str

    def find(self, names: list[str], validate: FileValidator) -> DownloadRecord | None:
        """Return the first cached file of `names`. A user's file may be in `resources`, or decompressed."""
        for name in names:
            for directory in (self.resources / "geo", self.resources):
                for path in (directory / name, directory / name.removesuffix(".gz")):
                    if record := get_cached_record(path, validate):
                        return record
        return None

    def get_failure_marker(self, name: str) -> Path:
        """Return the path of the marker that GEO has no file `name`, so that later jobs skip the request."""
        return self.resources / "geo" / f"{name}.failed"

    def get_directory_url(self, kind: str, accession: str) -> str:
        return f"{self.mirror or FILES_URL}/{kind}/{accession[:3]}{accession[3:-3]}nnn/{accession}"

    def get_page_url(self, relative_url: str) -> str:
        return f"{self.mirror or PAGES_URL}/{relative_url}"

    def fetch(self, url: str, name: str, validate: FileValidator) -> DownloadRecord:
        return self.find([name], validate) or download(url, self.resources / "geo" / name, validate)

    def fetch_from_directory(self, directory_url: str, name: str) -> DownloadRecord:
        return self.fetch(f"{directory_url}/{name}", name, validate_geo_file)


def fetch_geo(data: Mapping[str, Any], resources: Path) -> DownloadRecord:
    """Download the GEO source `data` into `resources`, and return its record (see `fetch_source`)."""
    accession, platform = (str(data.get(key) or "").strip().upper() for key in ("geo", "platform"))
    if not re.fullmatch(r"G(SE|DS)[0-9]{1,9}", accession):
        raise FoldwiseError(
            f"{data['geo']!r} is not a GEO series or DataSet. Write it as in GSE20257 or GDS507."
        )
    if not re.fullmatch(r"(GPL[0-9]{1,9})?", platform):
        raise FoldwiseError(f"{data['platform']!r} is not a GEO platform. Write it as in GPL570.")
    mirror = str(data.get("mirror") or os.environ.get("FOLDWISE_GEO_MIRROR", "")).rstrip("/")
    if mirror and not mirror.startswith(("https://", "http://")):
        raise FoldwiseError(f"The GEO mirror {mirror!r} must start with https:// or http://.")
    cache = _GeoCache(resources, mirror)

    try:
        if accession.startswith("GDS"):
            metadata_records = [
                cache.fetch_from_directory(
                    f"{cache.get_directory_url('datasets', accession)}/soft", f"{accession}.soft.gz"
                )
            ]
        else:
            metadata_records = _fetch_series_files(cache, accession, platform)
    except NotFoundError:
        raise FoldwiseError(
            f"GEO has no files for {accession}{f' on the mirror {mirror}' if mirror else ''}.\n"
            "Check the accession. A series that is still private cannot be downloaded."
        ) from None
    metadata = read_series_metadata(*(Path(file["path"]) for file in metadata_records))
    if platform or not metadata.can_merge_platforms:
        platform = choose_platform(accession, metadata.platforms, platform)
    record: DownloadRecord = {
        "source": f"GEO {accession}",
        "accession": accession,
        "platform": platform,
        "notes": [],
    }
    if metadata.has_values and not data.get("supplementary"):
        files = {"path": metadata_records[0]}
        # DataSets and family files include their gene symbols.
        needs_annotation = bool(platform and "_series_matrix" in metadata_records[0]["path"])
    else:
        files = {"path": _fetch_values(cache, accession, metadata, data.get("supplementary"))}
        files |= {f"samples{index or ''}": file for index, file in enumerate(metadata_records)}
        name = Path(files["path"]["path"]).name
        needs_annotation = COUNTS_FILE_TEMPLATE.format(accession).startswith(name)
        record["source"] += ", with NCBI's counts" if needs_annotation else f", with {name}"
        record["kind"] = "counts" if needs_annotation else None
    if needs_annotation and not data.get("annotation"):
        # A user-supplied file has no address, and suggests that the machine is offline.
        annotation = _fetch_annotation(
            cache, platform if metadata.has_values else None, allow_download=bool(files["path"]["address"])
        )
        if isinstance(annotation, str):
            record["notes"].append(annotation)
        else:
            files["annotation"] = annotation
    return record | {"files": files}


def choose_platform(subject: object, platforms: list[str], requested: str | None) -> str:
    """Return `requested`, or else the only platform. `subject` names the source in the error message."""
    if requested in platforms or not platforms or (not requested and len(platforms) == 1):
        return requested or "".join(platforms)
    mismatch = f", not on {requested}" if requested else ""
    raise FoldwiseError(
        f"{subject} has samples on {format_names(platforms, 20)}{mismatch}.\n"
        f"A study uses one platform. Choose it with `platform: {platforms[0]}` under `data`, "
        "or with `--platform` for `foldwise init`."
    )


def _fetch_series_files(cache: _GeoCache, accession: str, platform: str) -> list[DownloadRecord]:
    """Fetch the files with the series' metadata: a single file, or one per sequencing platform."""

    def get_matrix_name(platform: str) -> str:
        suffix = f"-{platform}" if platform else ""
        return f"{accession}{suffix}_series_matrix.txt.gz"

    def fetch_matrix(platform: str) -> DownloadRecord:
        return cache.fetch_from_directory(f"{series_url}/matrix", get_matrix_name(platform))

    def has_values(platform: str) -> bool:
        name = get_matrix_name(platform)
        try:
            record = cache.find([name], validate_geo_file) or download(
                f"{series_url}/matrix/{name}",
                cache.resources / "geo" / name,
                validate_geo_file,
                max_bytes=MAX_EMPTY_MATRIX_BYTES,
            )
        except TooLargeError:
            return True
        return read_series_metadata(Path(record["path"])).has_values

    series_url = cache.get_directory_url("series", accession)
    family_name = f"{accession}_family.soft.gz"
    if record := cache.find([get_matrix_name(platform), get_matrix_name(""), family_name], validate_geo_file):
        return [record]
    cached_matrices = [] if platform else sorted((cache.resources / "geo").glob(get_matrix_name("GPL*")))
    platforms = read_series_metadata(cached_matrices[0]).series_platforms if cached_matrices else []
    if not platforms:
        try:
            return [fetch_matrix(platform)]
        except NotFoundError:
            platforms = _list_matrix_platforms(f"{series_url}/matrix/", accession)
    if not platforms:
        return [cache.fetch_from_directory(f"{series_url}/soft", family_name)]
    if "" in platforms:
        return [fetch_matrix("")]
    if platform or has_values(platforms[0]):
        platforms = [choose_platform(accession, platforms, platform)]
    return list(map(fetch_matrix, platforms))


def _list_matrix_platforms(url: str, accession: str) -> list[str]:
    """List the platforms with a matrix in the directory at `url`. A single-platform series gives [""]."""

    def validate_listing(path: Path) -> None:
        if not re.search(rb"(?i)index of|_series_matrix", read_head(path)):
            raise make_content_error(path)

    with tempfile.TemporaryDirectory() as directory:
        listing_path = Path(directory, "listing")
        try:
            download(url, listing_path, validate_listing)
        except NotFoundError:
            return []
        except DownloadError as error:
            raise DownloadError(
                f"{str(error).splitlines()[0]}\nTry again later, or name the `platform`."
            ) from None
        platforms = re.findall(
            rf"{accession}(?:-(GPL\d+))?_series_matrix", read_head(listing_path).decode("latin-1")
        )
    return sorted(set(platforms))


def _fetch_values(
    cache: _GeoCache, accession: str, metadata: SeriesMetadata, requested_name: str | None
) -> DownloadRecord:
    """Fetch the supplementary file `requested_name`, or NCBI's counts (human only), or the authors' table."""
    tables = [
        name
        for name in metadata.supplements
        if TABLE_FILE_PATTERN.search(name) and not NON_DATA_FILE_PATTERN.search(name)
    ]
    tables = tables or [
        name for name in metadata.supplements if name.endswith(".tar") and metadata.samples_have_tables
    ]
    counts_name = COUNTS_FILE_TEMPLATE.format(accession)
    if requested_name:
        tables = [name for name in metadata.supplements if requested_name.casefold() in name.casefold()]
        tables = [requested_name] if requested_name in tables else tables
    elif record := cache.find([counts_name], validate_gene_table):
        return record
    elif metadata.organisms <= {HUMAN} and not cache.get_failure_marker(counts_name).exists():
        try:
            return cache.fetch(
                cache.get_page_url(
                    f"download/?type=rnaseq_counts&acc={accession}&format=file&file={counts_name}"
                ),
                counts_name,
                validate_gene_table,
            )
        except NotFoundError as error:
            if tables:
                write_text(f"{error}\n", cache.get_failure_marker(counts_name))
        except DownloadError as error:
            alternative = f", or take the authors' table with `supplementary: {tables[0]}`" if tables else ""
            raise FoldwiseError(
                f"{accession} has an empty table of values, and NCBI's counts could not be downloaded.\n"
                f"{str(error).splitlines()[0]}\nTry again later{alternative}."
            ) from None
    if len(tables) == 1:
        series_url = cache.get_directory_url("series", metadata.supplements[tables[0]] or accession)
        return cache.fetch(f"{series_url}/suppl/{quote(tables[0])}", tables[0], validate_supplement)
    if not (choices := tables or list(metadata.supplements)):
        raise FoldwiseError(
            f"{accession} has an empty table of values, no counts by NCBI and no supplementary file.\n"
            "Count its reads yourself, and give the counts as `path` or `files`."
        )
    raise FoldwiseError(
        f"{accession} has the supplementary files {format_names(choices, 30)}.\n"
        f"Choose the one that holds the values, as in `supplementary: {choices[0]}` under `data`, "
        "or with `--supplementary` for `foldwise init`."
    )


def _fetch_annotation(
    cache: _GeoCache, platform: str | None, *, allow_download: bool
) -> DownloadRecord | str:
    """Return the record of `platform`'s annotation (NCBI's gene table if None), or a note if unavailable."""
    urls = {
        GENE_ANNOTATION_FILE: cache.get_page_url(
            f"download/?type=rnaseq_counts&format=file&file={GENE_ANNOTATION_FILE}"
        )
    }
    if platform:
        platform_url = cache.get_directory_url("platforms", platform)
        urls = {
            f"{platform}.annot.gz": f"{platform_url}/annot/{platform}.annot.gz",
            f"{platform}.txt": cache.get_page_url(
                f"query/acc.cgi?targ=self&acc={platform}&form=text&view=full"
            ),
        }
    validate = validate_geo_file if platform else validate_gene_table
    preferred_path = cache.resources / "geo" / next(iter(urls))
    failure_marker = cache.get_failure_marker(preferred_path.name)
    try:
        if record := cache.find([name.removesuffix(".gz") + ".gz" for name in urls], validate):
            return record
    except FoldwiseError as error:
        return f"There are no gene symbols. {error}".replace("\n", " ")
    if not allow_download:
        return f"There are no gene symbols. To get them, save GEO's annotation as {preferred_path}."
    if not failure_marker.exists():
        errors = []
        for name, url in urls.items():
            try:
                return cache.fetch(url, name, validate)
            except FoldwiseError as error:
                errors.append(error)
        if not all(isinstance(error, NotFoundError) for error in errors):
            return (
                f"There are no gene symbols, since the annotation did not come. {RETRY_HINT.format('fetch')}"
            )
        write_text("\n".join(map(str, errors)), failure_marker)
    return f"There are no gene symbols, since GEO has no annotation. Delete {failure_marker} to ask again."
