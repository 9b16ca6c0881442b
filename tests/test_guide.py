"""The guide's commands and configs, run verbatim on simulated data and with fewer folds."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from geo_mirror import GeoMirror, make_platform_table, make_series_matrix

from foldwise.tsv import read_tsv

GUIDE = (Path(__file__).parents[1] / "docs" / "guide.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", GUIDE))
TASKS = [["One cohort", "Using the model"], ["Several cohorts"], ["Your own RNA-seq"], ["A clinical table"]]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
QUICK_CONFIG = {"models": ["logistic"], "evaluation": {"repeats": 1, "inner_folds": 2}}
PROBES = [f"{index}_at" for index in range(600)]


def simulate_arrays(classes, seed):
    codes = np.arange(30) % len(classes)
    values = np.linspace(5, 12, 600) + np.random.default_rng(seed).normal(0, 0.5, (30, 600))
    return (values + (np.arange(600) % 20 == codes[:, None])).round(3), np.array(classes)[codes]


def write_input_files(directory, mirror):
    arthritis_classes = ["rheumatoid arthritis", "osteoarthritis", "healthy control"]
    series = {
        "GSE55235": ("disease state", arthritis_classes),
        "GSE55457": ("clinical status", arthritis_classes),
    }
    series |= dict.fromkeys(["GSE19439", "GSE42825", "GSE69581"], ("disease", ["tuberculosis", "control"]))
    for seed, (name, (key, classes)) in enumerate(series.items()):
        values, labels = simulate_arrays(classes, seed)
        mirror.add_file(
            f"{name}_series_matrix.txt.gz",
            make_series_matrix(values, {key: labels}, accession=name, first_sample_index=30 * seed),
        )
    mirror.add_file("GPL1.annot.gz", make_platform_table({probe: f"GENE{probe[:-3]}" for probe in PROBES}))
    pd.DataFrame(simulate_arrays(arthritis_classes, 9)[0], columns=PROBES).rename_axis("sample").to_csv(
        directory / "new_samples.csv"
    )
    (values, labels) = simulate_arrays(["ill", "well"], 8)
    rng = np.random.default_rng(0)
    (directory / "counts").mkdir()
    for index, row in enumerate(rng.poisson(2 ** (values - 4))):
        pd.Series(row).add_prefix("Gene").to_csv(directory / f"counts/S{index}.txt", sep="\t", header=False)
    pd.DataFrame({"sample": [f"S{index}" for index in range(30)], "diagnosis": labels}).to_csv(
        directory / "sheet.csv", index=False
    )
    is_case = np.arange(120) % 2
    table = {
        "sex": rng.choice(["f", "m"], 120),
        "marker": rng.normal(5 + is_case).round(2),
        "discharge ward": is_case,
    }
    pd.DataFrame(table).assign(diagnosis=np.where(is_case, "ill", "well")).to_csv(
        directory / "patients.csv", index=False
    )


def test_tasks_cover_every_section_with_commands():
    assert {name for name, text in SECTIONS.items() if "```" in text} == {
        name for task in TASKS for name in task
    }


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task[0])
def test_guide_task_produces_a_report(task, tmp_path):
    pytest.importorskip("rpy2", reason="limma needs R")
    config = tmp_path / "config" / "config.yaml"
    with GeoMirror() as mirror:
        write_input_files(tmp_path, mirror)
        for language, code in re.findall(r"(?s)```(\w+)\n(.*?)```", "".join(SECTIONS[name] for name in task)):
            if language == "yaml":
                config.write_text(code)
            if language != "sh":
                continue
            for command in code.splitlines():
                if command == "foldwise run":
                    ((name, study),) = yaml.safe_load(config.read_text())["studies"].items()
                    config.write_text(
                        yaml.safe_dump({"studies": {name: study | QUICK_CONFIG}}, sort_keys=False)
                    )
                environment = ENVIRONMENT | {"FOLDWISE_GEO_MIRROR": mirror.url}
                process = subprocess.run(
                    command,
                    shell=True,
                    cwd=tmp_path,
                    env=environment,
                    input="",
                    capture_output=True,
                    text=True,
                )
                assert process.returncode == 0, process.stderr
    assert "Signal found" in (tmp_path / "results" / name / "report.html").read_text(encoding="utf-8")
    if "Using the model" in task:
        assert list(read_tsv(tmp_path / "classes.tsv")["predicted"][:3]) == ["RA", "OA", "healthy"]
