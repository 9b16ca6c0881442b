"""Patterns of the cells that report a result outside an assay's range without stating a number.

They are meant for `fullmatch` on stripped text. Their `pattern` is also valid RE2, flags included.
`ND` is not among them, since it also means "not done".
"""

import re

_LIMIT = (
    r"(?:the )?(?:lower |upper )?(?:[lu]?l\.?o\.?[dq]\.?|[lm]?dl|[lu]?ql|mdc|min|max|range|limits?"
    r"|(?:detection|quanti(?:fic|t)ation)(?: limits?| range| threshold)?"
    r"|limits? of (?:detection|quanti(?:fic|t)ation)|(?:standard |fit )?curve(?: range)?)"
)

BELOW_LIMIT = re.compile(
    rf"(?i:(?:<=?|≤|below|under|less than)[ _]*{_LIMIT}|b\.?d\.?l\.?|bl?lo[dq]|bl[dq]|bql|oor ?<|< ?oor"
    r"|not[ _]detect(?:ed|able)|(?:un|non-?)detect(?:ed|able)?)"
)
ABOVE_LIMIT = re.compile(rf"(?i:(?:>=?|≥|above|over|greater than)[ _]*{_LIMIT}|au?loq|alq|aql|oor ?>|> ?oor)")
# What qPCR software writes for a well whose signal never crossed the threshold.
UNDETERMINED = re.compile(r"(?i:undet(?:erm(?:ined)?)?\.?|no[ _-]?(?:c[tqp]|crt|amp(?:lification)?\.?))")
