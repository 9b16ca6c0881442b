"""Read an ExpressionSet from an installed R data package."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.core import r
from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError, format_names
from foldwise.sources.assay import Assay, from_assay
from foldwise.sources.names import SourceHints

LOAD_SETS_SCRIPT = """function(package) {
  datasets <- new.env()
  items <- utils::data(package = package)$results[, "Item"]  # "object", or "object (file)"
  utils::data(list = unique(sub(".*[(](.*)[)]", "\\\\1", items)), package = package, envir = datasets)
  suppressMessages(Filter(function(x) methods::is(x, "ExpressionSet"), as.list(datasets, sorted = TRUE)))
}"""
UNPACK_SCRIPT = """function(set) {
  text <- function(x) enc2utf8(ifelse(is.na(x), "", trimws(as.character(x))))
  probes <- Biobase::featureNames(set)
  metadata <- Biobase::fData(set)
  symbols <- unlist(head(metadata[grepl("symbol", names(metadata), ignore.case = TRUE)], c(NA, 1)))
  chip <- paste0(Biobase::annotation(set), ".db")
  if (is.null(symbols) && length(chip) == 1 && suppressMessages(requireNamespace(chip, quietly = TRUE))) {
    database <- getExportedValue(chip, chip)
    symbols <- suppressMessages(AnnotationDbi::mapIds(database, probes, "SYMBOL", "PROBEID"))
  }
  list(as.double(Biobase::exprs(set)), probes, Biobase::sampleNames(set),
       lapply(Biobase::pData(set), text), text(c("", as.character(symbols)))[-1])
}"""


def read_bioconductor(name: str, hints: SourceHints) -> Cohort:
    """Read the ExpressionSet `name`: a package, or `package/object` if the package has several."""
    package, _, requested = name.partition("/")
    r.load_package("Biobase")
    r.load_package(package)
    base = r.load_package("base")
    load_sets, unpack = (base.eval(base.parse(text=code)) for code in (LOAD_SETS_SCRIPT, UNPACK_SCRIPT))
    expression_sets = load_sets(package)
    set_names = list(expression_sets.names) if len(expression_sets) else []
    if not set_names:
        raise FoldwiseError(
            f"The R package {package!r} holds no ExpressionSet. Name a data package, such as ALL."
        )
    if requested not in set_names and (requested or len(set_names) > 1):
        raise FoldwiseError(
            f"The R package {package!r} holds {format_names(set_names)}. "
            f"Choose one, as in `{package}/{set_names[0]}`."
        )
    flat_values, probes, ids, columns, symbols = unpack(
        expression_sets[set_names.index(requested) if requested else 0]
    )
    values = np.array(flat_values.memoryview()).reshape(len(ids), len(probes))  # R is column-major
    samples = pd.DataFrame({key: list(cells) for key, cells in columns.items()}, index=list(ids))
    genes = pd.DataFrame({"symbol": list(symbols)} if len(symbols) else {}, index=list(probes))
    cohort = from_assay(Assay(Path(name), values, samples, genes), hints)
    origin = {
        "source": f"Bioconductor package {name}",
        "simulated": False,
        "version": r.load_package("utils").packageDescription(package, fields="Version")[0],
        "checksums": {name: hashlib.sha256(cohort.values.data).hexdigest()},
    }
    return replace(cohort, origin=origin)
