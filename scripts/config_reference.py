"""Prints docs/config.md from the config's schema: `python scripts/config_reference.py > docs/config.md`."""

import json
from collections.abc import Iterator
from typing import Any

from foldwise.config.schema import load_schema

INTRODUCTION = """# Config reference

<!-- Generated from workflow/schemas/config.schema.yaml by scripts/config_reference.py. -->

A study needs `data` and `label`; every other key has a default. Relative paths start at the working
directory. Column names match in any letter case. An unknown key is an error that names the nearest known one.
A config given with `--configfile` replaces the default studies. [Models](models.md) lists the models' names
and parameters.

`label`, `group` and `batch` take a column's name, or `{column: NAME, pattern: REGEX}` to use a part of it:
the pattern's first group, or else its whole match."""


def resolve_reference(node: dict[str, Any]) -> dict[str, Any]:
    return load_schema()["$defs"][node["$ref"].rpartition("/")[2]] | node if "$ref" in node else node


def get_properties(node: dict[str, Any]) -> dict[str, Any]:
    """Return the properties of `node`, of its list items or of its additional properties."""
    for candidate in (node, node.get("items"), node.get("additionalProperties")):
        if isinstance(candidate, dict) and (keys := resolve_reference(candidate).get("properties")):
            return {} if "column" in keys else keys
    return {}


def iter_section_lines(title: str, keys: dict[str, Any], seen_nodes: list[dict[str, Any]]) -> Iterator[str]:
    new_keys = {name: resolve_reference(node) for name, node in keys.items() if node not in seen_nodes}
    seen_nodes += keys.values()
    yield f"\n## {title}\n"
    if repeated_keys := [f"`{name}`" for name in keys if name not in new_keys]:
        yield f"As in a study: {', '.join(repeated_keys)}.\n"
    if new_keys:
        yield "| Key | Meaning |\n|---|---|"
    for name, node in new_keys.items():
        default = f" Default: `{json.dumps(node['default']).replace('"', '')}`." if "default" in node else ""
        choices = f" One of {', '.join(f'`{choice}`' for choice in node['enum'])}." if "enum" in node else ""
        yield f"| `{name}` | {node['description']}{choices}{default} |"
    for name, node in new_keys.items():
        if nested_keys := get_properties(node):
            yield from iter_section_lines(
                "A study" if name == "studies" else f"`{name}`", nested_keys, seen_nodes
            )


def render_reference() -> str:
    lines = [INTRODUCTION, *iter_section_lines("Top level", load_schema()["properties"], [])]
    return "\n".join(lines).replace("\n\n\n", "\n\n") + "\n"


if __name__ == "__main__":
    print(render_reference(), end="")
