"""Migrations of a saved model's state to the current format, from JSON to JSON.

Each `format_N` module converts format N to format N + 1. It spells out the stored tags and field names and
imports no stored class, so that refactoring those classes cannot break it.
"""

import json
from typing import Any

import msgspec

from foldwise.inference.migrations.format_1 import migrate_format_1
from foldwise.inference.migrations.format_2 import migrate_format_2


def migrate_state(
    format_version: int, state: bytes, arrays: dict[str, Any], manifest: dict[str, Any]
) -> tuple[bytes, dict[str, Any]]:
    """Apply every migration from `format_version` onward. The current format is returned unparsed.

    A model from format 1 also needs `simulated_importance.fill_placeholders` once it is deserialized.

    Args:
        format_version: The format that the model was saved in.
        state: The content of `state.json`.
        arrays: The content of `arrays.npz`, by key.
        manifest: The parsed `manifest.json`.

    Returns:
        The state in the current format, and the arrays that it refers to by key.
    """
    if format_version not in (1, 2):
        return state, arrays
    tree = json.loads(state)
    if format_version == 1:
        tree, arrays = migrate_format_1(tree, arrays, manifest)
    tree, arrays = migrate_format_2(tree, arrays)
    return msgspec.json.encode(tree), arrays
