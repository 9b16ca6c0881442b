"""Maps per-sample files to sample names."""

import re
from collections.abc import Sequence
from pathlib import Path

from foldwise.core.errors import FoldwiseError, format_names
from foldwise.core.terms import TOOL_SUFFIX_PATTERN
from foldwise.core.text import normalize_sample_id
from foldwise.sources.names import find_duplicates
from foldwise.sources.text_table import TextTable

GENERIC_FILE_PATTERN = re.compile(r"(quant|abundance|readspergene|counts?)\.[a-z.]+", re.IGNORECASE)


def infer_sample_names(paths: Sequence[Path], sheet: TextTable | None) -> list[str]:
    """Return each file's name in the best-matching column of `sheet`, or else one derived from its path."""
    path_names = _derive_names_from_paths(paths)
    sheet_names = match_sheet_names(paths, sheet)
    ids = [name or fallback for name, fallback in zip(sheet_names, path_names, strict=True)]
    if duplicates := find_duplicates(ids):
        files = (path for path, name in zip(paths, ids, strict=True) if name == duplicates[0])
        raise FoldwiseError(
            f"The sample {duplicates[0]!r} has several files: {format_names(files, 3)}.\n"
            "Narrow `files` to one for each sample, or give each its own row in the sheet."
        )
    return ids


def match_sheet_names(paths: Sequence[Path], sheet: TextTable | None) -> list[str]:
    """Return each file's sample name in `sheet`, or "" if there is no match."""
    columns = [sheet.get_texts(index) for index in range(len(sheet.header))] if sheet else []
    candidates = [_list_name_candidates(path) for path in paths]
    matches = (_match_column(candidates, cells) for cells in columns if len(set(cells)) > len(cells) / 2)
    return max(matches, key=lambda names: len(set(names) - {""}), default=[""] * len(paths))


def _derive_names_from_paths(paths: Sequence[Path]) -> list[str]:
    """Return the last path component that is unique across `paths`, without tool suffixes."""
    parts = [
        path.absolute().parts[: -1 if GENERIC_FILE_PATTERN.fullmatch(path.name) else None] for path in paths
    ]
    stems = [
        [TOOL_SUFFIX_PATTERN.sub("", part) or part for part in reversed(path_parts)] for path_parts in parts
    ]
    levels = list(zip(*stems, strict=False))
    return list(next((level for level in levels if not find_duplicates(level)), levels[0]))


def _list_name_candidates(path: Path) -> list[str]:
    """List the prefixes of the file and directory names that end at a word boundary, longest first."""
    return [
        normalize_sample_id(part[: end.start()])
        for part in reversed(path.parts[-3:])
        for end in reversed(list(re.finditer(r"[\W_]|$|(?<=\d)(?=ReadsPerGene|Aligned)", part)))
    ]


def _match_column(candidates: Sequence[list[str]], cells: Sequence[str]) -> list[str]:
    """Return, for each file, the cell that matches its first matching candidate, or ""."""
    keys = {
        cell: normalize_sample_id(Path(cell).name if "/" in cell and "." in Path(cell).name else cell)
        for cell in cells
        if cell
    }
    ambiguous_keys = set(find_duplicates(keys.values()))
    cell_by_key = {key: cell for cell, key in keys.items() if key not in ambiguous_keys}
    return [
        next((cell_by_key[key] for key in file_candidates if key in cell_by_key), "")
        for file_candidates in candidates
    ]
