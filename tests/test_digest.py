import datetime
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from foldwise.core.digest import compute_digest
from foldwise.sources.frames import NamedFrame


@dataclass
class Settings:
    value: object
    ignored: object = field(default=None, repr=False)


@dataclass
class OtherSettings:
    value: object


class Record(msgspec.Struct):
    value: object


def make_array(middle_value):
    array = np.zeros(5000)  # long enough for repr to omit the middle
    array[2500] = middle_value
    return array


def make_named_frame(middle_value, column="a"):
    name = NamedFrame("the DataFrame")
    name.frame = pd.DataFrame({column: make_array(middle_value), "label": "x"})
    return name


def make_distinct_values():
    return [
        *(None, True, 1, 1.0, "1", b"1", float("nan"), float("inf"), "a", Path("a")),
        *(datetime.date(2020, 1, 31), "2020-01-31", [1, 2], [2, 1], {1, 2}, [["a", 1]]),
        *({"a": 1}, {1: 1}, {"1": 1}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"path": "a"}),
        *(Settings(1), Settings(2), OtherSettings(1), Record(1), Record(2)),
        *(make_array(0), make_array(1), make_array(0).reshape(2, -1), make_array(0).astype(np.int64)),
        *(np.array([[1], "a"], dtype=object), np.array([[2], "a"], dtype=object)),
        *("the DataFrame", make_named_frame(0), make_named_frame(1), make_named_frame(0, column="b")),
    ]


def test_distinct_values_have_distinct_digests():
    values = make_distinct_values()
    assert len(set(map(compute_digest, values))) == len(values)


def test_copies_have_equal_digests():
    assert compute_digest(make_distinct_values()) == compute_digest(make_distinct_values())


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Settings(1, ignored=object()), Settings(1)),
        ({0, 8}, frozenset([8, 0])),  # these collide, so they iterate in insertion order
        ((1, 2), [1, 2]),
        ([np.float64(0.5), np.int32(1), np.str_("a"), np.True_], [0.5, 1, "a", True]),
        (np.asfortranarray(np.eye(2, 3)), np.eye(2, 3)),
    ],
)
def test_equivalent_values_have_equal_digests(first, second):
    assert compute_digest(first) == compute_digest(second)


def test_digest_is_sha256_of_canonical_json():
    text = b'[{"record":["Settings",{"value":{"mapping":[["a",[1,null]]]}}]}]'
    assert compute_digest(Settings({"a": (1, None)})) == hashlib.sha256(text).hexdigest()[:16]


@pytest.mark.parametrize("value", [object(), len, Settings, Record])
def test_unknown_type_raises(value):
    with pytest.raises(TypeError, match="Cannot compute a digest of type"):
        compute_digest({"key": [value]})
