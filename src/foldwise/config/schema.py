"""Loads the config schema, validates against it with readable errors, and applies its defaults."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cache
from numbers import Integral
from pathlib import PurePath
from typing import Any

import yaml
from jsonschema import Draft202012Validator, FormatChecker, ValidationError, validators

from foldwise.core.errors import FoldwiseError, format_names, suggest_name
from foldwise.core.package_paths import WORKFLOW

SCHEMA_FILE = WORKFLOW / "schemas" / "config.schema.yaml"
TYPE_DESCRIPTIONS = {
    "string": "text",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "null": "null",
    "array": "a list",
    "object": "a mapping of keys to values",
}
# YAML 1.1 reads 1e-4 as text, because it has no decimal point.
SCIENTIFIC_NOTATION_PATTERN = re.compile(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+")
NUMERIC_KEYS = {"p_value", "params", "grid", "space", "features.p_value"}
# JSON Schema accepts 5.0 as an integer, but counts and indices need a Python int.
Validator = validators.extend(
    Draft202012Validator,
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int),
)


@cache
def load_schema() -> dict[str, Any]:
    return yaml.load(SCHEMA_FILE.read_text(encoding="utf-8"), Loader=yaml.CSafeLoader)


def get_study_schema() -> dict[str, Any]:
    return load_schema()["$defs"]["study"]


def as_text(value: object) -> str:
    """Undo YAML's reading of a bare yes, no or 1 where a name was meant."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)


def coerce_yaml_types(node: Any, numeric: bool = False) -> Any:
    """Convert keys, dates and paths to strings, and numbers to built-in types.

    If `numeric`, or under `NUMERIC_KEYS`, strings in scientific notation become floats.
    """
    if isinstance(node, Mapping):
        return {
            as_text(key): coerce_yaml_types(value, numeric or key in NUMERIC_KEYS)
            for key, value in node.items()
        }
    if isinstance(node, list | tuple):
        return [coerce_yaml_types(item, numeric) for item in node]
    if numeric and isinstance(node, str) and SCIENTIFIC_NOTATION_PATTERN.fullmatch(node):
        return float(node)
    if isinstance(node, date | PurePath):
        return str(node)
    if isinstance(node, Integral) and not isinstance(node, bool):  # NumPy integers, from the Python API
        return int(node)
    if isinstance(node, float):
        return float(node)
    return node


def validate_config(
    config: Mapping[str, Any], node: Mapping[str, Any] | None = None, name: str = "the config"
) -> None:
    """Validate a full config, or a part of one against the schema `node`. Errors refer to it as `name`."""
    schema = {**(node or load_schema()), "$defs": load_schema()["$defs"]}
    validator = Validator(schema, format_checker=FormatChecker(["regex"]))
    # A mistyped key also makes a required one missing; the typo is the cause, so it comes first.
    errors = sorted(
        validator.iter_errors(config), key=lambda error: error.validator != "additionalProperties"
    )
    if errors:
        key_path = ".".join(map(str, errors[0].absolute_path))
        raise FoldwiseError(
            f"In {name}{f', at {key_path}' if key_path else ''}: {_format_validation_error(errors[0])}"
        )


def _format_validation_error(error: ValidationError) -> str:
    rule: Any = error.validator_value
    node: Any = error.schema
    value: Any = error.instance
    match error.validator:
        case "additionalProperties":
            unknown = next(key for key in value if key not in node["properties"])
            return f"unknown key {unknown!r}. {suggest_name(unknown, node['properties'])}"
        case "required":
            return f"the key {next(key for key in rule if key not in value)!r} is missing."
        case "enum":
            return f"{value!r} is not one of {format_names(rule, 20)}. {suggest_name(str(value), rule)}"
        case "type":
            type_names = [TYPE_DESCRIPTIONS[name] for name in ([rule] if isinstance(rule, str) else rule)]
            return f"expected {' or '.join(type_names)}, not {'nothing' if value is None else repr(value)}."
        case "format":
            return (
                f"{value!r} is not a valid regular expression ({error.cause}). Put \\ before ( ) [ + * or ?."
            )
        case "pattern" | "not":
            return f"expected {node['title']}, not {value!r}."
    return f"{error.message}."


def with_defaults(config: Mapping[str, Any], node: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the schema's defaults, in nested blocks too."""
    result = dict(config)
    for key, child in node["properties"].items():
        is_block = child.get("type") == "object" and "properties" in child
        if "default" in child:
            result.setdefault(key, child["default"])
        elif is_block and (key in result or "required" not in child):
            result[key] = with_defaults(result.get(key, {}), child)
    return result
