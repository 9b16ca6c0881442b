"""The syntax digest and the imports of a Python source file, cached by the file's content."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from foldwise.core.files import write_text
from foldwise.runner.job_records import JOB_RECORDS_DIRECTORY

CACHE_FILE = JOB_RECORDS_DIRECTORY / "source_summaries.json"
_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")
_DOCUMENTED_NODES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class SourceSummary(NamedTuple):
    """What a fingerprint needs from one source file.

    Attributes:
        digest: A digest of the syntax tree, which ignores comments, docstrings and formatting.
        imports: The imported names, at any nesting depth. `from a import b` gives `a` and `a.b`, because `b`
            may be a module. Relative names keep their leading dots.
    """

    digest: str
    imports: list[str]


_used_summaries: dict[str, SourceSummary] = {}  # by cache key


def summarize_file(path: Path) -> SourceSummary:
    source = path.read_bytes()
    key = hashlib.sha256(_get_cache_salt() + source).hexdigest()
    if key not in _used_summaries:
        cached = _load_cache().get(key)
        _used_summaries[key] = SourceSummary(*cached) if cached else summarize_source(source)
    return _used_summaries[key]


def summarize_source(source: bytes) -> SourceSummary:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # only the jobs that import this file should fail
        return SourceSummary(hashlib.sha256(source).hexdigest(), [])
    imports: set[str] = set()
    for node in _walk_statements(tree):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = "." * node.level + (node.module or "")
            prefix = f"{parent}." if node.module else parent
            imports.update([parent, *(prefix + alias.name for alias in node.names)])
        elif isinstance(node, _DOCUMENTED_NODES) and ast.get_docstring(node, clean=False) is not None:
            del node.body[0]
    return SourceSummary(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), sorted(imports))


def list_top_level_imports(source: str) -> list[str]:
    """List the modules that `source` imports unconditionally, in order."""
    modules = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return modules


def save_summary_cache() -> None:
    """Save the summaries for the next start-up. It is a separate step, because a dry run must not write."""
    if _used_summaries.keys() - _load_cache().keys():
        with suppress(OSError):
            write_text(json.dumps(_load_cache() | _used_summaries), CACHE_FILE)


@cache
def _load_cache() -> dict[str, Any]:
    try:
        return json.loads(CACHE_FILE.read_bytes())
    except OSError, ValueError:
        return {}


@cache
def _get_cache_salt() -> bytes:
    """A summary also depends on Python's parser and on this module."""
    return hashlib.sha256(sys.version.encode() + Path(__file__).read_bytes()).digest()


def _walk_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Like `ast.walk`, but skip expressions, which are most of the nodes and contain no import."""
    yield node
    for field_name in _BLOCK_FIELDS:
        for child in getattr(node, field_name, ()):
            yield from _walk_statements(child)
