"""Classify columns, samples and genes by their names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from foldwise.core.cohort import DataKind
from foldwise.core.errors import format_names
from foldwise.core.reader_options import ReaderOptions
from foldwise.core.terms import PERSON_ABBREVIATIONS, PERSON_WORDS
from foldwise.core.text import normalize_text

PERSON_PATTERN = f"{PERSON_WORDS}|{PERSON_ABBREVIATIONS}|case"  # as the whole name of a column
ID_COLUMN_PATTERN = re.compile(
    rf"id|gsm|geo.?accession|barcode|(sample|specimen|record)s?[ ._-]?(id|name|no\.?|number|code)?"
    rf"|({PERSON_PATTERN})[ ._-]?(id|no\.?|number|code)?",
    re.IGNORECASE,
)
GENE_COLUMN_PATTERN = re.compile(
    r"#?(gene|probe|transcript|feature|ensembl|entrez|mirna|symbol|id_ref|tracking|hugo|hgnc|protein(?=.ids))s?"
    r"([ ._-]?(gene|set|ids?|names?|symbol|description|accession|number))*",
    re.IGNORECASE,
)
SYMBOL_COLUMN_PATTERN = re.compile(
    r"(.*[ ._])?(gene.?)?symbols?|(external.)?gene(.?names?)?|identifier", re.IGNORECASE
)
# Numbers that describe a gene, as featureCounts and annotation tables add them beside the samples.
GENE_ANNOTATION_PATTERN = re.compile(
    r"(gene.?|transcript.?|effective.?)?(chr|chrom|chromosome|start|end|strand|length|width|gc|description)",
    re.IGNORECASE,
)
SAMPLE_ANNOTATION_PATTERN = re.compile(
    r"(age|sex|gender|bmi|batch|plate|rin|pmi|label|class|target|group|status|outcome|diagnosis|stage|grade"
    r"|time|event|survival|year|weight|height|dose|visit|replicate|index|row|unnamed:|y)([ ._(].*)?",
    re.IGNORECASE,
)
# The name of a row or column that holds the samples' classes.
CLASS_NAME = re.compile(
    r"(sample[ ._-]?)?(label|class|group|condition|phenotype|diagnosis|outcome|status|disease|treatment)"
    r"(e?s)?([ ._-]?(id|code|label|status|state|group))?",
    re.IGNORECASE,
)
CYCLE_HEADING = re.compile(r"(?<![^\W_])(?<!delta[ ._])(?<![Δ∆] )c(t|q|rt)(?![^\W_])", re.IGNORECASE)
# A word and a member's number or letter, as in `Septin 1` and `Cyclin D1`, but not `Week 12`.
SPACED_SYMBOL = re.compile(
    r"(?!(?i:age|batch|plate|visit|day|week|month|year|time(point)?|score|stage|grade|group|class|dose|site"
    r"|run|lane|pc|factor|component|cluster|item|question|column|unnamed|replicate|sample|patient|marker"
    r"|treatment|response|bmi|sex|weight|height|event|survival|rin|pmi|row|index|target"
    r"|outcome|label|status|covariate|follow-?up|baseline) )"
    r"[A-Z][A-Za-z\d-]* ([A-Z]{0,3}\d{1,3}[A-Za-z]?\d?|[IVX]{1,4}|RNA|alpha|beta|gamma|delta)"
)
PROBE_PATTERN = re.compile(
    r".*_[as]t|ENS[A-Z]*[GT]\d+.*|ILMN_\d+|A_\d+_P\d+|[NX][MR]_\d+.*|cg\d{8}|[a-z]{3}-(miR|let).*"
)
# Systematic ids: probes, UniProt accessions, and names such as gene_17 or X17.
NUMBERED_ID_PATTERN = re.compile(
    rf"{PROBE_PATTERN.pattern}|[A-Z]\d[A-Z\d]{{3}}\d([A-Z\d]{{4}})?([-;].*)?|X?\d+"
    r"|(?i:[fgmptvx]|gene|probe|prot(ein)?|feat(ure)?|met(abolite)?|mir(na)?|otu|asv|peak|cpg|rs|snp)"
    r"[ ._-]?\d+"
    r"|(seq\.|X)\d+\.\d+|\d{4,5}-\d{1,3}"  # SomaScan's aptamers
)
ASSAY_FEATURE_PATTERN = re.compile(
    rf"{NUMBERED_ID_PATTERN.pattern}|[A-Z][A-Z\d]*(orf\d+)?([-._/]+[A-Za-z\d]+)*|[A-Z][a-z]+\d\w*"
    r"|(?!.*[a-z]{3})\S*\d\S*"
)
PHRASE_PATTERN = re.compile(r"[A-Za-z][a-z]+([ ._][A-Za-z]+)*|(?!.*///).*([a-z]{2} |[(\[%]).*|_.*")
COMMON_GENES = frozenset({"actb", "gapdh", "tp53", "trp53", "b2m", "egfr", "myc", "a1bg", "a2m", "stat1"})
MONTH_PATTERN = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mär|mrz|okt|dez"
DATE_PATTERN = re.compile(
    rf"\d\d?[-. ]+({MONTH_PATTERN})([- ]\d+)?|({MONTH_PATTERN})-\d\d"
    rf"|\d{{4}}-\d\d-\d\d( .*)?|\d\d?[/.]\d\d?[/.]\d{{2,4}}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SourceHints:
    """The study settings that guide how a source is parsed.

    Attributes:
        kind: The data kind, or None to infer it.
        id: The name of the sample id column, or None to infer it.
        annotations: Columns that hold sample metadata and are never features.
        missing: Additional tokens that mean a missing value.
        features: In prediction, the trained model's feature ids and symbols.
        keep: Columns that are features regardless of their names and values.
        ungrouped: Whether the study declares each row to be a different patient.
        options: The reader options, which are saved with a model.
    """

    kind: DataKind | None = None
    id: str | None = None
    annotations: Sequence[str] = ()
    missing: Sequence[str] = ()
    features: Collection[str] = ()
    keep: Collection[str] = ()
    ungrouped: bool = False
    options: ReaderOptions = field(default_factory=ReaderOptions)

    @cached_property
    def _annotations(self) -> frozenset[str]:
        return frozenset(map(normalize_text, self.annotations))

    @cached_property
    def _features(self) -> frozenset[str]:
        return frozenset(map(normalize_text, self.features))

    @property
    def overrides_missing(self) -> bool:
        """Whether `Undetermined` and `<LOD` are low values even if `missing` lists them.

        A model that was saved before readers applied what a file declares learnt them as missing.
        """
        return self.options.use_declared_scale

    def is_annotation(self, name: str) -> bool:
        return bool(self.annotations) and normalize_text(name) in self._annotations

    def should_keep(self, name: str) -> bool:
        return normalize_text(name) in map(normalize_text, self.keep)

    def count_model_features(self, names: Iterable[str], exactly: bool) -> int:
        """Count the distinct `names` that are model features, normalizing the text unless `exactly`."""
        return (
            len(set(names).intersection(self.features))
            if exactly
            else sum(map(self.is_model_feature, set(names)))
        )

    def is_model_feature(self, name: str) -> bool:
        return bool(self.features) and (name in self.features or normalize_text(name) in self._features)


def are_gene_names(names: Sequence[str]) -> bool:
    """Whether these are evidently probe ids or gene symbols."""
    subset = names[:: len(names) // 200 + 1]
    if sum(bool(PROBE_PATTERN.fullmatch(name)) for name in subset) > len(subset) / 2:
        return True
    return len(COMMON_GENES.intersection(map(str.lower, names))) >= 2


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Whether the cells are the rows' numbers, from 0 or from 1."""
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))


def find_duplicates(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def make_unique(names: Sequence[str]) -> list[str]:
    """Make names unique.

    >>> make_unique(["a", "a", "a_2"])
    ['a', 'a_3', 'a_2']
    """
    used_names = set(names)
    last_suffix: dict[str, int] = {}
    unique_names = []
    for name in names:
        unique = name
        if name in last_suffix:
            while unique in used_names:
                last_suffix[name] += 1
                unique = f"{name}_{last_suffix[name]}"
            used_names.add(unique)
        last_suffix.setdefault(name, 1)
        unique_names.append(unique)
    return unique_names


def make_feature_ids(names: Sequence[str]) -> tuple[list[str], dict[str, str], list[str]]:
    """Return unique ids, a mapping from each renamed id to its original name, and notes."""
    ids = list(names)
    notes = []
    if duplicates := find_duplicates(names):
        ids = make_unique(names)
        notes.append(
            f"Kept every copy of the repeated feature ids {format_names(duplicates)}, "
            "adding _2, _3 and so on."
        )
    if dates := list(filter(DATE_PATTERN.fullmatch, names)):
        notes.append(
            f"{len(dates)} feature id(s) look like gene symbols that a spreadsheet turned into dates: "
            f"{format_names(dates)}. They are kept under those names, and will not match other data."
        )
    return ids, {new: old for new, old in zip(ids, names, strict=True) if new != old}, notes
