"""Source digests depend on the syntax tree only, and imports are parsed from it."""

import pytest

from foldwise.runner import source_analysis
from foldwise.runner.source_analysis import save_summary_cache, summarize_file, summarize_source

SOURCE = b'''"""Module."""
class Model:
    """Class."""
    def fit(self):
        """Method."""
        return "# text", 1  # comment
'''
IMPORTING_SOURCE = b'''"""
import in_docstring
"""
import first, second.child as alias
from parent import (
    child,  # not (this)
    other,
)
from . import sibling
def load():
    try:
        pass
    except ImportError:
        if True: import nested
'''


@pytest.mark.parametrize(
    ("old", "new", "is_equal"),
    [
        (b"# comment", b"# reworded\n\n", True),
        (b"Module.", b"Reworded.\n", True),
        (b'"""Class."""', b"", True),
        (b"Method.", b"Reworded.", True),
        (b'"# text", 1', b"('# text',\n1)", True),
        (b"# text", b"# reworded", False),
        (b", 1", b", 1.0", False),
    ],
)
def test_digest_changes_only_with_code(old, new, is_equal):
    assert (summarize_source(SOURCE.replace(old, new)).digest == summarize_source(SOURCE).digest) == is_equal


def test_imports_are_found_at_any_depth():
    expected = [".", ".sibling", "first", "nested", "parent", "parent.child", "parent.other", "second.child"]
    assert summarize_source(IMPORTING_SOURCE).imports == expected


def test_invalid_source_is_hashed_by_content():
    assert summarize_source(b"def (").digest != summarize_source(b"def ((").digest


def test_saved_cache_avoids_parsing(tmp_path, monkeypatch):
    def reset_process_state():
        monkeypatch.setattr(source_analysis, "_used_summaries", {})
        source_analysis._load_cache.cache_clear()

    monkeypatch.chdir(tmp_path)
    path = tmp_path / "module.py"
    path.write_bytes(IMPORTING_SOURCE)
    reset_process_state()
    expected = summarize_file(path)
    save_summary_cache()
    reset_process_state()
    monkeypatch.setattr(source_analysis, "summarize_source", lambda source: "parsed")
    assert summarize_file(path) == expected
    path.write_bytes(SOURCE)
    assert summarize_file(path) == "parsed"
