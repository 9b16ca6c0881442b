"""Runs a study in memory, and lays out its results as the workflow does."""

import numpy as np
import pandas as pd

from foldwise.config.study import load_studies
from foldwise.study.in_memory import run_study_in_memory


def write_results(directory, **keys):
    """Write all results of a study, and return its entry in the index."""
    study = load_studies({"seed": 1, "studies": {directory.name: keys}})[directory.name]
    return run_study_in_memory(study, download_genes=False).write_results(directory)


# Names that need escaping or wrapping in HTML, figures, file names or spreadsheets.
SPECIAL_NAMES = [
    "<img src=x onerror=alert(1)>",
    'say "no" & it\'s',
    "=SUM(A1:A9)",
    "$x^$ or ../up",
    "急性淋巴细胞白血病伴有费城染色体阳性",
    "_acute myeloid leukaemia with myelodysplasia-related changes, therapy-related, type 1",
    "_acute myeloid leukaemia with myelodysplasia-related changes, therapy-related, type 2",
    "WWWW MMMM CAPITAL LETTERS ARE BROAD",
    "NA/value",
]
LABEL = "</title><b>诊断 $"


def write_special_names_table(path, sample_count=270):
    """Write a nine-class table whose classes and columns use `SPECIAL_NAMES`, and return its config."""
    rng = np.random.default_rng(0)
    codes = np.arange(sample_count) % len(SPECIAL_NAMES)
    table = pd.DataFrame(
        {"id": [f"=P{row}<i>" for row in range(sample_count)], LABEL: np.array(SPECIAL_NAMES)[codes]}
    )
    for index, name in enumerate(SPECIAL_NAMES[:6]):
        values = rng.normal(size=sample_count) + 2 * (codes == index)
        table[f"{name} level"] = np.where(rng.random(sample_count) < 0.05, np.nan, values.round(2))
    table["@ward"] = np.array(SPECIAL_NAMES)[(codes + rng.integers(3, size=sample_count)) % 4]
    table.to_csv(path, index=False)
    return {"data": {"path": str(path)}, "label": LABEL, "id": "id", "kind": "table"}


def write_expression_files(directory, classes, sample_count=48, feature_count=300, shift=0.0, seed=0):
    """Write a matrix and sample sheet in which each class upregulates a few features."""
    directory.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    codes = np.arange(sample_count) % len(classes)
    values = np.linspace(5, 11, feature_count) + rng.normal(size=(sample_count, feature_count))
    values += 1.5 * (np.arange(feature_count) % 30 == codes[:, None]) + shift * rng.normal(size=feature_count)
    ids = [f"=S{seed}<{row}>" for row in range(sample_count)]
    names = [*SPECIAL_NAMES, *(f"probe_{index}" for index in range(len(SPECIAL_NAMES), feature_count))]
    pd.DataFrame(values.T, pd.Index(names, name="probe"), ids).round(3).to_csv(directory / "matrix.csv")
    sheet = {
        "sample": ids,
        LABEL: np.array(classes)[codes],
        "run": [f"+day {row // 13}" for row in range(sample_count)],
    }
    pd.DataFrame(sheet).to_csv(directory / "sheet.csv", index=False)
    return {"path": str(directory / "matrix.csv"), "samples": str(directory / "sheet.csv")}
