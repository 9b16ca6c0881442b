"""Normalization of names and values for comparison, and the tokens that mean missing."""

import re
from collections.abc import Sequence

from foldwise.core.terms import TOOL_SUFFIX_PATTERN

# `None` is not among them: it is a real answer to "which treatment?".
MISSING_TOKENS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "#n/a", "#value!", "#div/0!", "#num!", "#ref!", "#null!"}
    | {"?", "--", "---", "'--", "missing", "unknown", "not available", "not recorded", "not reported"}
    # TCGA's
    | {"[not available]", "[not evaluated]", "[not applicable]", "[unknown]", "[discrepancy]", "[pending]"}
)
# For measurements and gene symbols. In a label, the additional tokens could be classes.
EXTENDED_MISSING_TOKENS = MISSING_TOKENS | {"-", "\N{EN DASH}", "\N{EM DASH}", ".", "nat"}
# YAML reads these alike, so a config cannot tell them apart.
BOOLEAN_ALIASES = {"true": "yes", "on": "yes", "false": "no", "off": "no"}
NUMBER_PATTERN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
ACCESSION_PATTERN = re.compile(r"(?<![a-z])(gsm|[sed]r[rxs]|sam[ned][ag]?)\d{3,}|^gsm\d+(?=[\W_])")
MAX_ID_LENGTH = 300  # the patterns below take quadratic time
INTENSITY_PREFIX_PATTERN = re.compile(r"^(lfq.)?intensity[ .]")  # of MaxQuant's columns


def normalize_text(text: str) -> str:
    """Fold letter case and runs of spaces, so that two spellings of a name compare equal."""
    return " ".join(text.split()).casefold()


def to_lowercase_words(name: str) -> str:
    """A column's name as lower-case words.

    >>> to_lowercase_words("scanDate_2")
    'scan date 2'
    """
    return normalize_text(" ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def normalize_value(value: object, is_measurement: bool = False) -> str:
    """Normalize a value for comparison. With `is_measurement`, 2.10 equals 2.1 and `off` is not `no`.

    >>> [normalize_value(text) for text in ("TRUE", "2.0", "2.10", "007")]
    ['yes', '2', '2.10', '007']
    >>> normalize_value("2.10", is_measurement=True)
    '2.1'
    """
    text = normalize_text(str(value)).replace("\N{MINUS SIGN}", "-")
    if not is_measurement:
        text = BOOLEAN_ALIASES.get(text, text)
    elif re.fullmatch(NUMBER_PATTERN, text):
        text = repr(float(text) + 0)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def normalize_class_name(name: str) -> str:
    """Normalize a class name: remove word separators and a final period, and use American spelling.

    >>> [normalize_class_name(name) for name in ("Non-Tumour.", "non tumor", "ER-", "stage 1.2", "TRUE")]
    ['nontumor', 'nontumor', 'er-', 'stage1.2', 'yes']
    """
    normalized = re.sub(r"(?<=[a-z]{3})our(?=s?\b|al)", "or", normalize_value(name))
    normalized = re.sub(r"ae(?=mi|m[ao]|di)|oe(?=so|de|st)", "e", normalized)
    return re.sub(r"(?<=[a-z])[ _.-]+(?=[a-z])|(?<=[a-z])[ _]+(?=\d)|(?<=[a-z])\.$", "", normalized)


def normalize_sample_id(name: str) -> str:
    """Undo what tools do to a sample id: R's X prefix and dots, file extensions, lost leading zeros.

    >>> [normalize_sample_id(name) for name in ("X007-b.bam", "raw/GSM123_a.CEL")]
    ['7.b', 'gsm123']
    """
    name = re.sub(
        r"(?:.*/)?([^/]*?)(\.(cel|bam|sam|fastq|fq|idat|gz))+$", r"\1", normalize_text(name[-MAX_ID_LENGTH:])
    )
    name = TOOL_SUFFIX_PATTERN.sub("", INTENSITY_PREFIX_PATTERN.sub("", name)) or name
    accession = ACCESSION_PATTERN.search(name)
    return accession[0] if accession else re.sub(r"[\W_]", ".", re.sub(r"^x?0*(?=\d)", "", name))


def normalize_feature_name(name: str) -> str:
    """A feature's name without case, spaces, underscores or Ensembl's version.

    >>> normalize_feature_name("Heart_Rate"), normalize_feature_name("ENSG01.7")
    ('heartrate', 'ensg01')
    """
    return re.sub(r"[ _]", "", re.sub(r"^(ens[a-z]*\d+)\.\d+$", r"\1", normalize_text(name)))


def get_missing_tokens(missing: Sequence[str]) -> frozenset[str]:
    """Return `MISSING_TOKENS` plus the study's `missing` tokens, normalized by `normalize_text`."""
    return MISSING_TOKENS | {normalize_text(str(token)) for token in missing}
