"""The tags and field names that a saved model uses, whatever the Python classes are called.

A difference means that the format changed: raise its version and add a migration. While a format is
unreleased, rewrite the snapshot instead by running this file.
"""

import json
from pathlib import Path

import foldwise.inference.persistence  # noqa: F401 - imports every stored class
from foldwise.core.storage import Serializable

SNAPSHOT = Path(__file__).with_name("stored_schema.json")


def collect_fields(base=Serializable):
    fields = {}
    for subclass in base.__subclasses__():
        if subclass.__struct_fields__:
            fields[subclass.__struct_config__.tag] = list(subclass.__struct_encode_fields__)
        fields |= collect_fields(subclass)
    return dict(sorted(fields.items()))


def test_stored_tags_and_fields_match_the_snapshot():
    assert collect_fields() == json.loads(SNAPSHOT.read_text())


if __name__ == "__main__":
    lines = [f" {json.dumps(tag)}: {json.dumps(names)}" for tag, names in collect_fields().items()]
    SNAPSHOT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
