"""Serialization of fitted state as JSON plus arrays. Loading executes no code and checks every type."""

from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
import numpy as np
from numpy.typing import NDArray

from foldwise.core.arrays import Ints

STATE_FILE, ARRAYS_FILE = "state.json", "arrays.npz"
ALLOWED_DTYPES = (np.float32, np.float64, np.int32, np.int64, np.bool_)


class Serializable(msgspec.Struct, eq=False, forbid_unknown_fields=True, tag_field="tag"):
    """Base class of a saved model's components.

    The tag and field names are the file format; the class name and module may change. A subclass's `check`
    raises ValueError for invalid shapes or indices, since compiled code does no bounds checks.
    """


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def require_shape(shape: tuple[int, ...], *arrays: NDArray[Any]) -> None:
    for array in arrays:
        require(array.shape == shape, f"Expected an array of shape {shape}, got {array.shape}")


def require_indices(indices: Ints, size: int) -> int:
    """Check that `indices` is one-dimensional and within [0, size), and return its length."""
    require(indices.ndim == 1, f"Expected one-dimensional indices, got shape {indices.shape}")
    invalid = indices[(indices < 0) | (indices >= size)]
    if len(invalid):
        raise ValueError(f"Index {invalid[0]} is out of range [0, {size})")
    return len(indices)


def serialize_state(value: Any) -> tuple[bytes, dict[str, Any]]:
    """Return `value` as JSON, and the arrays that the JSON refers to by key."""
    arrays: dict[str, Any] = {}

    def encode_item(item: object) -> object:
        if not isinstance(item, np.ndarray):
            return item.item() if isinstance(item, np.generic) else str(item)
        arrays[key := f"a{len(arrays)}"] = item
        return key

    return msgspec.json.encode(value, enc_hook=encode_item), arrays


def deserialize_state(state: bytes, arrays: dict[str, Any], state_type: Any) -> Any:
    def decode_array(annotation: Any, key: str) -> NDArray[Any]:
        array = arrays[key]
        (scalar,) = get_args(get_args(annotation)[1])
        has_valid_dtype = array.dtype in ALLOWED_DTYPES and np.issubdtype(
            array.dtype, get_origin(scalar) or scalar
        )
        if not has_valid_dtype:
            raise ValueError(f"Expected dtype {scalar} for array {key}, got {array.dtype}")
        require(np.isfinite(array).all(), f"Expected finite values in array {key}, got NaN or infinity")
        return array

    return msgspec.json.decode(state, type=state_type, dec_hook=decode_array)


def write_state(value: Any, directory: Path) -> None:
    state, arrays = serialize_state(value)
    (directory / STATE_FILE).write_bytes(state)
    np.savez_compressed(directory / ARRAYS_FILE, allow_pickle=False, **arrays)


def read_state(directory: Path) -> tuple[bytes, dict[str, Any]]:
    with (directory / ARRAYS_FILE).open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
        return (directory / STATE_FILE).read_bytes(), dict(arrays)
