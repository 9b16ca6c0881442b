"""Migrations go from JSON to JSON, independently of the current classes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from foldwise.core.storage import read_state
from foldwise.inference.migrations.format_1 import migrate_format_1

SAVED_DIRECTORY = Path(__file__).with_name("saved")


def collect_fields_by_tag(tree):
    fields_by_tag = {}

    def record_fields(node):
        if "tag" in node:
            fields_by_tag[node["tag"]] = set(node)
        return node

    json.loads(json.dumps(tree), object_hook=record_fields)
    return fields_by_tag


@pytest.mark.parametrize(
    "directory", sorted(SAVED_DIRECTORY.glob("format-1-*")), ids=lambda directory: directory.name
)
def test_format_1_migrates_to_the_tags_and_fields_of_format_2(directory):
    format_2_trees = [
        json.loads(path.read_text("utf-8")) for path in SAVED_DIRECTORY.glob("format-2-*/state.json")
    ]
    expected = collect_fields_by_tag(format_2_trees)
    state, arrays = read_state(directory)
    tree, _ = migrate_format_1(json.loads(state), arrays, {})
    actual = collect_fields_by_tag(tree)
    assert actual == {tag: expected[tag] for tag in actual}


def test_migrations_import_no_stored_class():
    code = "import sys, foldwise.inference.migrations; assert 'foldwise.core.storage' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
