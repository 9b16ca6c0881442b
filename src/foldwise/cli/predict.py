"""`foldwise predict`: classes and probabilities for new samples, as TSV on standard output."""

import argparse
import re
import sys
from pathlib import Path

from foldwise.cli.init import make_local_source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a saved model, such as results/STUDY/model")
    parser.add_argument(
        "data", help="a file or directory in any form that training takes, or a GEO accession"
    )
    parser.add_argument("--samples", help="the sample sheet of a matrix")
    parser.add_argument("--annotation", help="gene symbols, or the tx2gene table of transcripts")
    parser.add_argument("--platform", help="the GPL to use, for a series on several platforms")
    parser.add_argument("--sheet", help="the sheet of a workbook")
    parser.add_argument(
        "--columns", type=lambda names: names.split(","), help="A,B,C for a file without a header"
    )
    parser.add_argument("--assay", help="the assay, layer or object in an R or .h5ad file")
    parser.add_argument("--supplementary", help="the supplementary file with a GEO series' values")
    parser.add_argument("--id", help="the column of sample ids")
    parser.add_argument(
        "--missing", action="append", default=[], help="a value that means missing; may be repeated"
    )
    parser.add_argument(
        "--min-coverage", type=float, help="the minimum coverage of the model's features (default 0.7)"
    )
    scales = ("linear", "log2", "log10", "ln", "ct", "as_is")
    parser.add_argument(
        "--scale", choices=scales, help="the values' scale, where it is not the training data's"
    )
    parser.add_argument(
        "--as-cohort", action="store_true", help="treat the file as one cohort that has every class"
    )
    parser.add_argument(
        "--model", dest="name", default="selected", help="panel, combined, clinical or a signature's name"
    )
    parser.add_argument(
        "--cut-off", type=float, help="the score above which this assay means the positive class"
    )
    parser.add_argument(
        "--explain", action="store_true", help="add each sample's main features, and their contributions"
    )
    parser.add_argument("--batch-name", help="the batch of all these samples, where no column gives it")


def run(args: argparse.Namespace) -> None:
    from foldwise.core.settings import CleaningConfig, ExternalCohortConfig, SourceConfig
    from foldwise.inference.new_samples import classify_samples, require_any_prediction
    from foldwise.inference.persistence import load_model
    from foldwise.tsv import encode_tsv

    is_accession = re.fullmatch(r"(GSE|GDS)\d+", args.data, re.IGNORECASE) and not Path(args.data).exists()
    data = ({"geo": args.data} if is_accession else make_local_source(args.data)) | {
        key: vars(args)[key]
        for key in ("samples", "annotation", "platform", "sheet", "columns", "assay", "supplementary")
    }
    source = SourceConfig(
        {key: value for key, value in data.items() if value}, id=args.id, missing=tuple(args.missing)
    )
    model = load_model(args.model)
    cohort_config = ExternalCohortConfig(
        source,
        CleaningConfig(scale=args.scale),
        min_coverage=args.min_coverage,
        batch_name=args.batch_name,
        as_cohort=args.as_cohort,
        model=args.name,
        cut_off=args.cut_off,
        explain=args.explain,
    )
    table = classify_samples(model, cohort_config)
    sys.stdout.buffer.write(encode_tsv(table))
    require_any_prediction(table)
