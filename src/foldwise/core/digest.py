"""Digests of settings, computed from canonical JSON, for cache keys and job states.

Scalars, lists and tuples map to their JSON counterparts. Every other value maps to a JSON object whose only
key names its type, so values of different types cannot collide.
"""

import dataclasses
import datetime
import hashlib
import json
import sys
from collections.abc import Mapping, Set
from enum import Enum
from functools import cache
from pathlib import PurePath
from typing import Any

DIGEST_LENGTH = 16  # hexadecimal digits
_SCALAR_TYPES = frozenset({type(None), bool, int, float, str})
_encode_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def compute_digest(*values: object) -> str:
    """Return a digest of `values` that is the same in every process.

    The order of a mapping's items counts, because it is meaningful in `classes`, `cohorts` and grids. The
    order of a set does not. A list equals a tuple; 1, 1.0 and True all differ. Dataclass fields declared
    with `repr=False` are excluded.

    Args:
        *values: Scalars, bytes, dates, paths, enums, sequences, mappings, sets, dataclasses, msgspec Structs,
            NumPy arrays and scalars, DataFrames and subclasses of str, nested to any depth.

    Returns:
        The first `DIGEST_LENGTH` hexadecimal digits of the SHA-256 of the canonical JSON.

    Raises:
        TypeError: If a value has any other type.
    """
    return hashlib.sha256(_encode_json(_canonicalize(values)).encode()).hexdigest()[:DIGEST_LENGTH]


def _canonicalize(value: Any) -> Any:
    value_type: type = type(value)
    if value_type in _SCALAR_TYPES:
        return value
    if (field_names := _get_field_names(value_type)) is not None:
        fields = {name: _canonicalize(getattr(value, name)) for name in field_names}
        return {"record": [value_type.__qualname__, fields]}
    if isinstance(value, list | tuple):
        return [_canonicalize(item) for item in value]
    if isinstance(value, Mapping):
        return {"mapping": [[_canonicalize(key), _canonicalize(item)] for key, item in value.items()]}
    if isinstance(value, Set):
        return {"set": sorted(_encode_json(_canonicalize(item)) for item in value)}
    if isinstance(value, PurePath):
        return {"path": value.as_posix()}
    if isinstance(value, Enum):
        return {"enum": [value_type.__qualname__, _canonicalize(value.value)]}
    if isinstance(value, datetime.date):  # YAML parses an unquoted 2020-01-31 as a date
        return {"date": value.isoformat()}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if _is_instance(value, "numpy", "generic") and not isinstance(value.item(), value_type):
        return _canonicalize(value.item())
    if _is_instance(value, "numpy", "ndarray"):
        return {"array": _canonicalize_array(value)}
    if _is_instance(value, "pandas", "DataFrame"):
        return {"frame": _canonicalize_frame(value)}
    if isinstance(value, str):  # a subclass, such as NamedFrame, whose attributes hold the data
        return {"str": [str(value), _canonicalize(getattr(value, "__dict__", {}))]}
    raise TypeError(f"Cannot compute a digest of type {value_type.__module__}.{value_type.__qualname__}")


@cache
def _get_field_names(value_type: type) -> tuple[str, ...] | None:
    """Return the hashed fields of a dataclass or msgspec Struct, or None for any other type."""
    if dataclasses.is_dataclass(value_type):
        return tuple(field.name for field in dataclasses.fields(value_type) if field.repr)
    struct_fields = getattr(value_type, "__struct_fields__", None)
    return struct_fields if isinstance(struct_fields, tuple) else None


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Check the type without importing its library, which would slow Snakemake's start-up."""
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, getattr(module, class_name))


def _canonicalize_array(array: Any) -> list[Any]:
    if array.dtype.hasobject:  # the buffer holds pointers
        content = _canonicalize(array.tolist())
    else:
        content = hashlib.sha256(array.tobytes()).hexdigest()
    return [str(array.dtype), array.shape, content]


def _canonicalize_frame(frame: Any) -> list[Any]:
    from pandas.util import hash_pandas_object

    column_hashes = hash_pandas_object(frame.columns).to_numpy()
    row_hashes = hash_pandas_object(frame, index=True).to_numpy()
    dtypes = [str(dtype) for dtype in frame.dtypes]
    return [dtypes, _canonicalize_array(column_hashes), _canonicalize_array(row_hashes)]
