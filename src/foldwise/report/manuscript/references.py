"""The works that the methods cite, numbered in the order of their first mention."""

import re
from pathlib import Path

REFERENCES_PATH = Path(__file__).parents[1] / "assets" / "references.tsv"
REFERENCES = dict(line.split("\t") for line in REFERENCES_PATH.read_text(encoding="utf-8").splitlines())
CITATION_PATTERN = re.compile(rf"\[@({'|'.join(REFERENCES)})\]")


def resolve_citations(paragraphs: list[str]) -> tuple[list[str], list[str]]:
    """Replace each `[@key]` by its number, and return the paragraphs and the ordered references.

    >>> resolve_citations(["A [@holm], b [@svm].", "C [@holm]."])[0]
    ['A [1], b [2].', 'C [1].']
    """
    keys = list(dict.fromkeys(CITATION_PATTERN.findall(" ".join(paragraphs))))
    texts = [CITATION_PATTERN.sub(lambda match: f"[{keys.index(match[1]) + 1}]", text) for text in paragraphs]
    return texts, [REFERENCES[key] for key in keys]
