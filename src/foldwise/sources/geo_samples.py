"""Convert GEO's sample metadata to a DataFrame."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from foldwise.core.text import normalize_text

SampleFields = Mapping[str, Sequence[str]]  # one sample's lines, by the name that follows `!Sample_`

RETAINED_FIELDS = (
    *("title", "source_name_ch1", "source_name_ch2", "description", "platform_id", "organism_ch1"),
    *("molecule_ch1", "library_strategy", "instrument_model", "submission_date"),
)
MAX_KEY_LENGTH = 80  # a later colon is part of a sentence


def build_sample_metadata(samples: Mapping[str, SampleFields]) -> pd.DataFrame:
    """Build a column per retained field and characteristic key, matching keys in any order and case."""
    canonical_keys: dict[str, str] = {}
    rows = []
    for fields in samples.values():
        row = {
            name.removesuffix("_ch1"): "; ".join(filter(None, fields[name]))
            for name in RETAINED_FIELDS
            if name in fields
        }
        for key, value in _parse_characteristics(fields):
            key = canonical_keys.setdefault(normalize_text(key), key)
            row[key] = "; ".join(filter(None, [row.get(key), value]))
        rows.append(row)
    index = pd.Index(list(samples), name="sample", dtype=str)
    table = pd.DataFrame(rows, index=index, dtype=object).fillna("").astype(str)
    return table.loc[:, (table != "").any()].apply(lambda cells: cells.str.normalize("NFC"))


def _parse_characteristics(fields: SampleFields) -> list[tuple[str, str]]:
    reserved = {"sample", *(name.removesuffix("_ch1") for name in RETAINED_FIELDS)}
    characteristics = []
    for channel, suffix in (("ch1", ""), ("ch2", "_ch2")):
        keyless_count = 0
        for text in filter(None, fields.get(f"characteristics_{channel}", ())):
            for key, value in _split_key_value_pairs(text):
                if not key:
                    keyless_count += 1
                    key = "characteristics" if keyless_count == 1 else f"characteristics_{keyless_count}"
                elif normalize_text(key) in reserved:
                    key = f"{key} (characteristic)"
                characteristics.append((key + suffix, value))
    return characteristics


def _split_key_value_pairs(text: str) -> list[tuple[str, str]]:
    """Split at the first colon. Older series pack several `key: value` pairs into one line."""
    parts = re.split(r"[;,] *(?=[A-Za-z][^:;,]*: )", text.rstrip("; "))
    if not all(re.match(r"[A-Za-z][^:]*: ", part) for part in parts):
        parts = [text]
    pairs = []
    for part in parts:
        key, colon, value = part.partition(":")
        has_key = bool(colon) and len(key) <= MAX_KEY_LENGTH
        pairs.append((" ".join(key.split()), value.strip()) if has_key else ("", part))
    return pairs
