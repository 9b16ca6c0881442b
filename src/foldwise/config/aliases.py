"""Rejects a config that is too large with its YAML aliases expanded: a few lines can yield billions."""

from collections.abc import Mapping
from pathlib import Path

import yaml

from foldwise.core.errors import FoldwiseError

MAX_VALUES = 500_000
MAX_DEPTH = 50


def check_config_file(path: Path) -> None:
    """Check the size of the YAML node graph, since loading nested `<<` keys can take hours."""
    try:
        check_config_size(yaml.compose(path.read_bytes(), yaml.SafeLoader), str(path))
    except RecursionError:
        raise _make_too_large_error(str(path)) from None
    except yaml.YAMLError:
        pass  # Snakemake reports syntax errors


def check_config_size(config: object, name: str = "The config") -> None:
    value_counts: dict[int, int] = {}

    def count_values(node: object, depth: int) -> int:
        if isinstance(node, yaml.Node):
            node = node.value
        if not isinstance(node, Mapping | list | tuple):
            return 1
        if id(node) not in value_counts and depth < 2 * MAX_DEPTH:  # an alias may be recursive
            children = node.values() if isinstance(node, Mapping) else node
            value_counts[id(node)] = sum(count_values(child, depth + 1) for child in children) or 1
        if value_counts.get(id(node), MAX_VALUES) >= MAX_VALUES:
            raise _make_too_large_error(name)
        return value_counts[id(node)]

    count_values(config, 0)


def _make_too_large_error(name: str) -> FoldwiseError:
    return FoldwiseError(
        f"{name} is nested over {MAX_DEPTH} deep or comes to over {MAX_VALUES:,} values, with its aliases "
        "written out.\n"
        "Remove the aliases (`*name`) that refer to other aliases."
    )
