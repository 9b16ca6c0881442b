"""Simulated studies with and without repeated patients, under ids that no name gives away."""

import numpy as np
import pandas as pd

from foldwise.core.cohort import Cohort

KINDS = ("table", "expression", "counts")


def build_cohort(kind, scores, classes, columns, ids, rng):
    """Express standardised `scores`, with shape (rows, features), as a cohort of `kind`."""
    samples = pd.DataFrame({"label": np.array(["control", "case", "other"])[classes], **columns})
    samples.index = pd.Index(ids, name="sample", dtype=str)
    features = [f"g{index}" for index in range(scores.shape[1])]
    if kind == "table":
        values = pd.DataFrame((50 + 10 * scores).round(1), samples.index, features)
        values[features[::3]] = values[features[::3]].round().astype(int)
        return Cohort(kind, np.empty((len(samples), 0)), [], samples.join(values).astype(str))
    values = rng.normal(8, 1.5, len(features)) + 0.5 * scores
    if kind == "counts":
        values = rng.poisson(2**values * rng.lognormal(0, 0.2, (len(values), 1))).astype(float)
    return Cohort(kind, values, features, samples.astype(str))


def simulate_scores(kind, classes, effect, rng):
    """One row per patient, with three shared factors and a class effect in ten features."""
    feature_count = 20 if kind == "table" else 400
    scores = rng.normal(size=(len(classes), feature_count))
    scores += rng.normal(size=(len(classes), 3)) @ rng.normal(0, 0.3, (3, feature_count))
    scores[:, :10] += effect * rng.choice([-1, 1], (3, 10))[classes] / 2
    return scores


def simulate_independent_study(seed):
    """One row per patient, with serial ids and an ordinary sheet whose subtypes and batches have effects."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % 3]
    row_count = rng.choice([60, 120, 300, 600] if kind == "table" else [16, 24, 40, 60, 120])
    rows = np.arange(row_count)
    classes = rng.choice([[0, 1, 0, 1, 0, 1], [0, 0, 1, 0, 0, 1], [0, 1, 2, 0, 1, 2]])[rows % 6]
    classes = np.sort(classes) if rng.random() < 0.5 else rng.permutation(classes)
    scores = simulate_scores(kind, classes, rng.choice([0, 1, 2]), rng)
    subtypes = 3 * classes + rng.integers(0, rng.integers(1, 4), row_count)
    freezers = rng.integers(0, rng.integers(2, 7), row_count)
    for codes in (subtypes, freezers):
        scores += rng.normal(0, rng.choice([0, 0.3, 0.6]), (9, scores.shape[1]))[codes]
    columns = {
        "age": rng.integers(30, 80, row_count),
        "freezer": np.char.add("F", freezers.astype(str)),
        "town": np.char.add("town ", rng.integers(0, 25, row_count).astype(str)),
        "weight": (75 + 8 * scores[:, 0] + rng.normal(0, 4, row_count)).astype(int),
        "stay": rng.geometric(0.15, row_count),
    }
    if rng.random() < 0.5:
        columns["sex"] = rng.choice(["F", "M"], row_count)
    if kind != "table":
        numbers = pd.Series(classes).groupby(classes).cumcount() + 1
        template = rng.choice(["{}_rep{}", "{} {}", "blood, {}, sample {}", "{}{}"])
        columns |= {
            "title": list(
                map(template.format, np.array(["ctl", "dis", "oth"])[classes], numbers, strict=True)
            ),
            "histology": np.char.add("type ", subtypes.astype(str)),
            "replicate": numbers.to_numpy(),
            "score": np.where(classes == 1, rng.integers(5, 30, row_count), 0),
            "box": rows // 12,
        }
    template = rng.choice(["S{}", "GSM10{:04}", "{}", "2021-{:03}", "s_{:03}_L001"])
    return build_cohort(kind, scores, classes, columns, list(map(template.format, rows + 1)), rng)


def simulate_repeated_study(
    seed, kind, template, column=None, *, patient_count=30, row_count=3, noise=1.0, trend=0.0, effect=0.0
):
    """Return a cohort with `row_count` shuffled rows per patient, and each row's patient.

    `template` formats the fields `number`, `name` and `visit`, into `column` or else into the sample id.
    """
    rng = np.random.default_rng(seed)
    classes = rng.permutation(patient_count) % 2
    patients, visits = np.divmod(rng.permutation(patient_count * row_count), row_count)
    scores = simulate_scores(kind, classes, effect, rng)[patients]
    scores += rng.normal(0, noise, scores.shape)
    scores += np.outer(np.linspace(-trend, trend, row_count)[visits], rng.normal(0, 1, scores.shape[1]))
    numbers = rng.choice(np.arange(100, 9000), patient_count, replace=False)
    names = ["".join(letters) for letters in rng.choice(list("bcdfghklmprstvz"), (patient_count, 5))]
    texts = [
        template.format(number=numbers[patient], name=names[patient], visit=visit + 1)
        for patient, visit in zip(patients, visits, strict=True)
    ]
    columns, ids = ({column: texts}, [f"S{row}" for row in range(len(texts))]) if column else ({}, texts)
    return build_cohort(kind, scores / np.hypot(1, noise), classes[patients], columns, ids, rng), patients
