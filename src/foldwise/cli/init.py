"""`foldwise init`: generates a runnable config from an accession or a file."""

import argparse
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foldwise.core.errors import FoldwiseError

DEFAULT_OUTPUT = Path("config/config.yaml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="a file, a directory or pattern of one file per sample, GSE… or GDS…, a Kaggle owner/slug, "
        "or bioconductor:PACKAGE; several are cohorts",
    )
    add("--samples", metavar="SHEET", help="the sample sheet, if SOURCE is a matrix")
    add("--label", metavar="COLUMN", help="the column to predict (default: the most likely; a terminal asks)")
    add(
        "--group",
        metavar="COLUMN",
        help="the column that names the patient (default: the most likely, if any)",
    )
    add("--id", metavar="COLUMN", help="the column of sample ids (default: inferred)")
    add("--kind", choices=["expression", "counts", "table"], help="what the values are (default: inferred)")
    add(
        "--missing",
        metavar="VALUE",
        action="append",
        default=[],
        help="a value that means missing; repeatable",
    )
    add("--platform", metavar="GPL", help="the platform, for a GEO series on several")
    add("--sheet", metavar="NAME", help="the sheet of a workbook (default: the first large one)")
    add("--columns", metavar="A,B,C", help="the columns' names, for a file without a header")
    add("--assay", metavar="NAME", help="the assay, layer or object in an R or .h5ad file")
    add("--supplementary", metavar="NAME", help="the supplementary file with a GEO series' values")
    add("--annotation", metavar="FILE", help="gene symbols, or the tx2gene table of transcripts")
    add("--file", metavar="NAME", help="the file, for a Kaggle data set")
    add(
        "-o", "--output", type=Path, default=DEFAULT_OUTPUT, help="the config to write (default: %(default)s)"
    )


def run(args: argparse.Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name not in ("command", "sources")}
    init(*args.sources, **options)


def init(
    *sources: str,
    samples: str | None = None,
    label: str | None = None,
    output: Path = DEFAULT_OUTPUT,
    group: str | None = None,
    id: str | None = None,
    kind: str | None = None,
    missing: Sequence[str] = (),
    platform: str | None = None,
    file: str | None = None,
    sheet: str | None = None,
    columns: str | None = None,
    assay: str | None = None,
    supplementary: str | None = None,
    annotation: str | None = None,
) -> None:
    """Describe the sources on standard output and write their study. An existing file is never replaced."""
    output_exists_error = FoldwiseError(
        f"{output} exists, and is left as it is. Name a new file with --output."
    )
    if output.exists():
        raise output_exists_error
    from foldwise.cli.init_cohorts import generate_cohorts_config
    from foldwise.cli.init_study import generate_config
    from foldwise.sources.names import make_unique

    if samples and len(sources) > 1:
        raise FoldwiseError(
            "--samples is the sheet of one source. Run init for each, and list them under `cohorts`."
        )
    data_blocks = [
        _drop_empty(
            **_parse_source(source, file),
            samples=samples,
            platform=platform,
            sheet=sheet,
            assay=assay,
            supplementary=supplementary,
            annotation=annotation,
            columns=columns.split(",") if columns else None,
        )
        for source in sources
    ]
    names = make_unique(
        [
            _derive_study_name(file or data_block.get("geo") or source)
            for data_block, source in zip(data_blocks, sources, strict=True)
        ]
    )
    user_settings = _drop_empty(label=label, group=group, id=id, kind=kind, missing=list(missing))
    text = (
        generate_config(names[0], data_blocks[0], user_settings)
        if len(data_blocks) == 1
        else generate_cohorts_config(dict(zip(names, data_blocks, strict=True)), user_settings)
    )
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except OSError as error:
        if output.exists() and isinstance(error, FileExistsError):
            raise output_exists_error from None
        raise FoldwiseError(
            f"{output} cannot be written: {error.strerror}. Name another with --output."
        ) from None
    option = "" if output == DEFAULT_OUTPUT else f" --configfile {shlex.quote(str(output))}"
    print(f"\nWrote {output}. Check it, then run:\n  foldwise run --cores all{option}")


def _drop_empty(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value}


def _parse_source(source: str, file: str | None) -> dict[str, str]:
    if Path(source).exists():
        return make_local_source(source)
    if re.fullmatch(r"G(SE|DS|SM|PL)\d+", source, re.IGNORECASE):
        return {"geo": source.upper()}
    scheme, _, name = source.partition(":")
    if scheme in ("bioconductor", "simulated"):
        return {scheme: name}
    if file:
        return {"kaggle": source, "file": file}
    if re.fullmatch(r"[\w-]+/[\w-]+(/versions/\d+)?", source) and not Path(source).exists():
        raise FoldwiseError(
            f"There is no file {source}. If it is a Kaggle data set, name its file with --file."
        )
    return make_local_source(source)


def make_local_source(name: str) -> dict[str, str]:
    """Return a `data` block: `files` for a directory or a glob pattern, otherwise `path`."""
    is_multi_file = Path(name).is_dir() or (not Path(name).exists() and re.search(r"[*?[]", name))
    return {"files" if is_multi_file else "path": name}


def _derive_study_name(source: str) -> str:
    base_path = re.sub(r"/[^/]*[*?[].*", "", source)  # a glob pattern is named after its directory
    stem = re.sub(r"^\w+:|(_series_matrix|_family)?\..*", "", Path(base_path).name)
    return re.sub(r"\W+", "_", stem).strip("_")[:60] or "study"
