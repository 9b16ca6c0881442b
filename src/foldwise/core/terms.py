"""Words that the readers, the audit and `init` must all recognise alike, as regular expressions."""

import re

# Whole words, which may also stand inside a title, as in "patient 12".
PERSON_WORDS = "patient|subject|donor|individual|participant|person|volunteer|animal|mouse"
# Only as a column's name.
PERSON_ABBREVIATIONS = "u?subjid|subj|mrn|pt?id"
DISEASE_PATTERN = re.compile(
    r"cancer|tumou?r|malignan|disease|syndrome|metasta|relaps|recurr|infect|\w+(oma|itis|emia)\b|cases?\b",
    re.IGNORECASE,
)
# What aligners, counters and file formats append to a sample's name.
TOOL_SUFFIX_PATTERN = re.compile(
    r"([._-]?aligned[._](sortedbycoord|totranscriptome|out).*|[._-]?readspergene.*"
    r"|[._-](sorted|markdup|dedup|avg.signal|htseq|featurecounts?|(raw_?)?counts?|quant|abundance|genes|results"
    r"|bam|out|txt|tsv|csv|tab|sf|gz|bz2|xz))+$",
    re.IGNORECASE,
)
