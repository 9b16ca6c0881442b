"""Checks of a study's input files and R requirements that run before any job starts."""

from collections.abc import Iterable
from pathlib import Path

from foldwise.config.study import Study
from foldwise.core import r
from foldwise.core.errors import FoldwiseError
from foldwise.core.files import find_sample_files
from foldwise.core.settings import FILE_KEYS, SourceConfig


def list_local_files(source: SourceConfig) -> list[str]:
    paths = [Path(source.data[key]).expanduser() for key in FILE_KEYS if key in source.data]
    return list(map(str, [*paths, *(find_sample_files(source.data) if "files" in source.data else ())]))


def list_gene_set_files(study: Study) -> list[str]:
    return [str(Path(study.gene_sets).expanduser())] if study.gene_sets else []


def check_files(studies: Iterable[Study]) -> None:
    for study in studies:
        files = [file for source in study.sources.values() for file in list_local_files(source)]
        for file in [*files, *list_gene_set_files(study)]:
            if not Path(file).is_file():
                raise FoldwiseError(
                    f"{study.name}: there is no file {file!r}.\n"
                    f"Relative paths start at the working directory, {Path.cwd()}."
                )


def check_limma(studies: Iterable[Study]) -> None:
    if problem := r.find_missing_requirement("limma"):
        from foldwise.sources.read import guess_kind

        for study in studies:
            kinds = {source.kind or guess_kind(source.data) for source in study.training_sources.values()}
            if kinds & {"expression", "counts"}:
                raise FoldwiseError(f"{study.name}: {problem}")
