"""GenePattern's and GSEA's CLS files, which give each sample's class by position."""

import re
from dataclasses import replace
from pathlib import Path

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.sources.files import as_utf8

CLS_MAGIC = rb"(\xef\xbb\xbf)?\s*\d+[ \t]+\d+[ \t]+1\s+#"


def add_cls_labels(cohort: Cohort, path: Path, content: bytes) -> Cohort:
    """Return `cohort` with the labels of the CLS file in the sample column `class`."""
    _, heading, *label_lines = [*filter(str.strip, as_utf8(content).decode().splitlines()), ""]
    class_names = heading.strip("# \t").split()
    labels = " ".join(label_lines).split()
    if len(labels) != len(cohort.samples):
        raise FoldwiseError(
            f"The CLS file {path} has {len(labels)} labels, and the matrix {len(cohort.samples)} samples.\n"
            "It needs one label per sample, in the matrix's order."
        )
    unique_labels = list(dict.fromkeys(labels))
    if set(unique_labels) <= set(class_names):
        class_names = unique_labels
    elif len(unique_labels) != len(class_names) or (
        all(re.fullmatch("[0-9]{1,9}", label) for label in unique_labels)
        and unique_labels != sorted(unique_labels, key=int)
    ):
        # GenePattern indexes the class names from 0, whereas GSEA assigns them in order of first appearance.
        raise FoldwiseError(
            f"In the CLS file {path}, it is unclear which of the labels {format_names(unique_labels)} "
            f"is which of the classes {format_names(class_names)}.\n"
            "Write the classes' names in its third line."
        )
    class_by_label = dict(zip(unique_labels, class_names, strict=True))
    return replace(
        cohort, samples=cohort.samples.assign(**{"class": [class_by_label[label] for label in labels]})
    )
