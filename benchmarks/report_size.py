"""A report's size, time and memory, for a wide simulated study and for a long one.

python benchmarks/report_size.py
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from foldwise.sources.simulated import simulate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from report.studies import write_results

MAX_MB = 10
MAX_SECONDS = 20
# Runs in a separate process, as in the workflow: import time is included, and the study's memory is not.
BUILD_SCRIPT = """
import sys, time
from pathlib import Path
from foldwise.report.study_page import write_report
write_report(Path(sys.argv[1]))
print(time.process_time(), Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def make_wide_study(_: Path) -> dict:
    """135 samples by 54,675 probes, in three classes."""
    return {
        "data": {"simulated": "expression"},
        "evaluation": {"repeats": 1, "inner_folds": 2},
        "label": "label",
    }


def make_long_study(temporary_directory: Path) -> dict:
    """30,000 rows with two labels, in 20 variants."""
    simulate("genomes", rows=30_000).samples.to_csv(temporary_directory / "table.csv", index=False)
    return {
        "data": {"path": str(temporary_directory / "table.csv")},
        "label": ["Genetic Disorder", "Disorder Subclass"],
        "models": ["nearest_centroid", "naive_bayes"],
        "resampling": ["none", "down", "class_weight"],
        "evaluation": {"inner_folds": 0},
        "sweep": {"evaluation.holdout": [0.25, 0.3, 0.35, 0.4, 0.45], "features.top": [5, 10, 15, 20]},
    }


def main() -> None:
    for make_study in (make_wide_study, make_long_study):
        with TemporaryDirectory() as temporary_directory:
            results_directory = write_results(
                Path(temporary_directory, make_study.__name__), **make_study(Path(temporary_directory))
            )
            with (results_directory / "predictions.tsv").open("rb") as stream:
                prediction_count = sum(1 for _ in stream) - 1
            output = subprocess.check_output(
                [sys.executable, "-c", BUILD_SCRIPT, results_directory], text=True
            )
            seconds, kilobytes = map(float, output.split())
            megabytes = (results_directory / "report.html").stat().st_size / 1e6
            print(
                f"{make_study.__doc__} {prediction_count:,} predictions, "
                f"{len(list(results_directory.glob('figures/*.svg')))} figures\n"
                f"  {megabytes:.1f} MB ({megabytes / MAX_MB:.0%} of {MAX_MB}), "
                f"{seconds:.1f} CPU-s ({seconds / MAX_SECONDS:.0%} of {MAX_SECONDS}), "
                f"{kilobytes / 1024:.0f} MB of memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
