"""Times reading a generated, gzipped series matrix against GEOquery, and the largest shapes of table.

Usage: python benchmarks/read_series_matrix.py [--large]

Each figure is the median of three new processes. Times are CPU seconds, after packages are loaded.
"""

import gzip
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from foldwise.sources.files import TooLargeError
from foldwise.sources.read import read_source

GEOQUERY = """suppressMessages(library(GEOquery))
used <- system.time(set <- suppressMessages(getGEO(filename = commandArgs(TRUE), getGPL = FALSE)))
cat(used[["user.self"]] + used[["sys.self"]], format(sum(exprs(set)), digits = 15))"""


def write_rows(file, ids, column_count, separator):
    rng = np.random.default_rng(1)
    chunk_size = 10**7 // column_count
    for start in range(0, len(ids), chunk_size):
        chunk_ids = ids[start : start + chunk_size]
        values = rng.lognormal(5, 1.5, (column_count, len(chunk_ids))).round(4)
        table = pa.table([chunk_ids, *values], names=list(map(str, range(column_count + 1))))
        csv.write_csv(table, file, csv.WriteOptions(include_header=False, delimiter=separator))


def write_series(path, samples, probes=54_675):
    ids = "\t".join(f'"GSM{i}"' for i in range(samples))
    fields = {"title": ids, "geo_accession": ids, "platform_id": "\t".join(['"GPL570"'] * samples)}
    fields["characteristics_ch1"] = "\t".join(f'"state: {i % 2}"' for i in range(samples))
    header = '!Series_title\t"Generated"\n!Series_geo_accession\t"GSE1"\n\n'
    header += "".join(f"!Sample_{name}\t{cells}\n" for name, cells in fields.items())
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(f'{header}!series_matrix_table_begin\n"ID_REF"\t{ids}\n'.encode())
        write_rows(file, [f"{i}_at" for i in range(probes)], samples, "\t")
        file.write(b"!series_matrix_table_end\n")


def write_table(path, rows, columns):
    with path.open("wb") as file:
        file.write(",".join(["sample", *(f"V{i}" for i in range(columns))]).encode() + b"\n")
        write_rows(file, [f"s{i}" for i in range(rows)], columns, ",")


def read_in_process(path):
    start = time.process_time()
    try:
        total = read_source({"path": path}).values.sum()
    except TooLargeError:
        total = np.nan
    print(time.process_time() - start, total, get_peak_gb())


def get_peak_gb():
    """Return peak memory in GB. Prefer /proc, since on Linux `ru_maxrss` is inherited from the parent."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def measure_median(*command):
    runs = [subprocess.check_output(command, text=True).split() for _ in range(3)]
    return np.median(np.array(runs, float), axis=0)


def report_read_cost(title, path):
    seconds, total, memory = measure_median(sys.executable, __file__, "--read", path)
    print(f"{title}: {seconds:.2f} s, {memory:.2f} GB")
    return seconds, total


def main(directory):
    series = directory / "GSE1_series_matrix.txt.gz"
    table = directory / "table.csv"
    write_series(series, 135)
    seconds, total = report_read_cost("series matrix, 135 x 54,675", series)
    geoquery_seconds, geoquery_total = measure_median("Rscript", "-e", GEOQUERY, series)
    assert np.isclose(total, geoquery_total, rtol=1e-12), f"Expected sum {geoquery_total}, got {total}"
    print(f"  GEOquery: {geoquery_seconds:.2f} s, {geoquery_seconds / seconds:.1f} times as long")
    for shape in ((64, 22_284), (200_000, 45)):
        write_table(table, *shape)
        report_read_cost("CSV with a row per sample, {:,} x {:,}".format(*shape), table)
    if "--large" in sys.argv:
        write_series(series, 1350)
        report_read_cost("series matrix, 1,350 x 54,675", series)
        series.write_bytes(gzip.compress(b"1,2\n" * 2**22) * 1000)
        report_read_cost("refusing a gzip that unpacks to 17 GB", series)


if __name__ == "__main__":
    if "--read" in sys.argv:
        read_in_process(sys.argv[-1])
    else:
        with tempfile.TemporaryDirectory() as name:
            main(Path(name))
