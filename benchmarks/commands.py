"""Measures complete commands, including start-up and all child processes."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

FOLDWISE = Path(sys.executable).with_name("foldwise")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float  # of the largest process

    def __str__(self):
        return f"{self.cpu:7.1f} CPU s {self.wall:7.1f} s {self.megabytes:6.0f} MB"


def measure_command(directory, *command):
    with (Path(directory) / "output.txt").open("w+") as output:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=directory, stdout=output, stderr=output, env=os.environ | ONE_THREAD
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-3000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def run_study(directory, study, *targets, cores=2):
    """Run a study, named `study`, through the workflow."""
    (Path(directory) / "study.yaml").write_text(
        yaml.safe_dump({"studies": {"study": study}}, sort_keys=False)
    )
    paths = [f"results/study/{target}" for target in targets]
    return measure_command(
        directory, FOLDWISE, "run", *paths, "--configfile", "study.yaml", "--cores", str(cores)
    )
