"""Simulate a table with the columns, quirks and classes of the "Of Genomes and Genetics" contest.

Nine binary findings are summed, with weights and noise, to a burden score, and each subclass is an
interval of that score. No other column carries signal. All names and addresses are synthetic.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

from foldwise.core.arrays import Floats, Ints

MITOCHONDRIAL = "Mitochondrial genetic inheritance disorders"
MULTIFACTORIAL = "Multifactorial genetic inheritance disorders"
SINGLE_GENE = "Single-gene inheritance diseases"
SUBCLASSES = {  # (disorder, class prior), in order of increasing burden
    "Cancer": (MULTIFACTORIAL, 0.005),
    "Hemochromatosis": (SINGLE_GENE, 0.068),
    "Tay-Sachs": (SINGLE_GENE, 0.142),
    "Mitochondrial myopathy": (MITOCHONDRIAL, 0.222),
    "Leigh syndrome": (MITOCHONDRIAL, 0.258),
    "Cystic fibrosis": (SINGLE_GENE, 0.173),
    "Diabetes": (MULTIFACTORIAL, 0.092),
    "Leber's hereditary optic neuropathy": (MITOCHONDRIAL, 0.032),
    "Alzheimer's": (MULTIFACTORIAL, 0.008),
}
# Four inheritance flags, then five symptoms.
FINDING_PREVALENCES = np.array([0.6, 0.4, 0.55, 0.43, 0.59, 0.55, 0.54, 0.5, 0.46])
FINDING_WEIGHTS = np.array([0.4, 0.4, 0.35, 0.35, 0.55, 0.7, 0.8, 0.9, 1.0])
BURDEN_NOISE = 0.53
DEFAULT_MISSING_FRACTION = 0.095  # of the cells in most columns
NO_YES = ("No", "Yes")
EXPOSURE = ("No", "Yes", "Not applicable", "-")

SYLLABLES = (
    "ba",
    "dre",
    "fi",
    "go",
    "ju",
    "ke",
    "lor",
    "mu",
    "nev",
    "pa",
    "quo",
    "ri",
    "sul",
    "tev",
    "vo",
    "zi",
)
N_INSTITUTES = 26


def simulate_genomes_table(rng: np.random.Generator, row_count: int) -> pd.DataFrame:
    """Return `row_count` rows of text, with "" for missing values, indexed by `Patient Id`."""

    def draw_column(
        texts: Sequence[object], codes: Ints | None = None, missing_fraction: float = DEFAULT_MISSING_FRACTION
    ) -> pd.Series:
        indices = rng.integers(len(texts), size=row_count) if codes is None else codes.astype(int)
        choices = pd.array([*map(str, texts), ""], dtype="str")
        return pd.Series(
            choices.take(np.where(rng.random(row_count) < missing_fraction, len(texts), indices))
        )

    def format_measurements(values: Floats, missing_fraction: float) -> pd.Series:
        return draw_column(
            [f"{value:.10g}" for value in values.tolist()], np.arange(row_count), missing_fraction
        )

    findings = (rng.random((row_count, len(FINDING_PREVALENCES))) < FINDING_PREVALENCES).astype(int)
    subclass = _assign_subclasses(rng, findings)
    names = ["".join(parts).capitalize() for parts in product(SYLLABLES, repeat=3)]
    towns = names[:: len(names) // N_INSTITUTES][:N_INSTITUTES]
    hospitals = [f"{town} Hospital" for town in towns]
    addresses = [
        f"{7 * index + 1} {town.upper()} ST\nSIMTOWN, ZZ {index:05d}\n(0.0, 0.0)"
        for index, town in enumerate(towns)
    ]
    in_institute, deceased = rng.integers(2, size=(2, row_count))
    institute = in_institute * rng.integers(1, N_INSTITUTES + 1, size=row_count)
    autopsy = deceased * rng.integers(1, 4, size=row_count)

    table = pd.DataFrame(
        {
            "Patient Age": draw_column(range(15), missing_fraction=0.065),
            "Genes in mother's side": draw_column(NO_YES, findings[:, 0], missing_fraction=0),
            "Inherited from father": draw_column(NO_YES, findings[:, 1], missing_fraction=0.014),
            "Maternal gene": draw_column(NO_YES, findings[:, 2], missing_fraction=0.128),
            "Paternal gene": draw_column(NO_YES, findings[:, 3], missing_fraction=0),
            "Blood cell count (mcL)": format_measurements(
                rng.normal(4.9, 0.2, row_count), missing_fraction=0
            ),
            "Patient First Name": draw_column(names[::2], missing_fraction=0),
            "Family Name": draw_column([f"{name}son" for name in names], missing_fraction=0.44),
            "Father's name": draw_column(names, missing_fraction=0),
            "Mother's age": draw_column(range(18, 52), missing_fraction=0.27),
            "Father's age": draw_column(range(20, 65), missing_fraction=0.27),
            "Institute Name": draw_column(["Not applicable", *hospitals], institute, missing_fraction=0.23),
            "Location of Institute": draw_column(["-", *addresses], institute, missing_fraction=0),
            "Status": draw_column(("Alive", "Deceased"), deceased, missing_fraction=0),
            "Respiratory Rate (breaths/min)": draw_column(("Normal (30-60)", "Tachypnea")),
            "Heart Rate (rates/min": draw_column(("Normal", "Tachycardia")),
            **{f"Test {number}": draw_column([int(number == 4)]) for number in range(1, 6)},
            "Parental consent": draw_column(["Yes"]),
            "Follow-up": draw_column(("Low", "High")),
            "Gender": draw_column(("Male", "Female", "Ambiguous")),
            "Birth asphyxia": draw_column((*NO_YES, "No record", "Not available")),
            "Autopsy shows birth defect (if applicable)": draw_column(
                ("Not applicable", "None", *NO_YES), autopsy, 0.046
            ),
            "Place of birth": draw_column(("Home", "Institute"), in_institute),
            "Folic acid details (peri-conceptional)": draw_column(NO_YES),
            "H/O serious maternal illness": draw_column(NO_YES),
            "H/O radiation exposure (x-ray)": draw_column(EXPOSURE),
            "H/O substance abuse": draw_column(EXPOSURE),
            "Assisted conception IVF/ART": draw_column(NO_YES),
            "History of anomalies in previous pregnancies": draw_column(NO_YES),
            "No. of previous abortion": draw_column(range(5)),
            "Birth defects": draw_column(("Singular", "Multiple")),
            "White Blood cell count (thousand per microliter)": format_measurements(
                rng.normal(7.5, 3, row_count).clip(3, 12), DEFAULT_MISSING_FRACTION
            ),
            "Blood test result": draw_column(("normal", "slightly abnormal", "abnormal", "inconclusive")),
            **{f"Symptom {number}": draw_column((0, 1), findings[:, 3 + number]) for number in range(1, 6)},
            "Genetic Disorder": draw_column([disorder for disorder, _ in SUBCLASSES.values()], subclass),
            "Disorder Subclass": draw_column(list(SUBCLASSES), subclass),
        }
    )
    # Drawn from a wide range, so that two simulated cohorts do not seem to share patients.
    numbers = rng.choice(16**10, size=row_count, replace=False)
    return table.set_axis(pd.Index([f"SIM0x{number:x}" for number in numbers.tolist()], name="Patient Id"))


def _assign_subclasses(rng: np.random.Generator, findings: Ints) -> Ints:
    burden = (findings - FINDING_PREVALENCES) @ FINDING_WEIGHTS + rng.normal(0, BURDEN_NOISE, len(findings))
    burden_std = np.sqrt(
        FINDING_WEIGHTS**2 @ (FINDING_PREVALENCES * (1 - FINDING_PREVALENCES)) + BURDEN_NOISE**2
    )
    class_priors = [prior for _, prior in SUBCLASSES.values()]
    return np.searchsorted(burden_std * ndtri(np.cumsum(class_priors[:-1])), burden)
