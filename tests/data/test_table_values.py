"""Parsing of detection limits and long identifiers in clinical tables."""

import numpy as np
import pandas as pd
import pytest

from foldwise.data.labels import score_control_name
from foldwise.data.table import infer_table_schema


def infer_reader(keep=(), **columns):
    table = pd.DataFrame({"age": np.resize(np.arange(40, 60), 40), **columns}).astype(str)
    return infer_table_schema(table, [], [], {}, {}, keep)[0], table


@pytest.mark.parametrize("token", ["<LOD", "< loq", "BDL", "below detection limit", "not detected"])
@pytest.mark.parametrize("censored_count", [3, 32])
def test_value_below_the_limit_reads_as_the_low_end(token, censored_count):
    measured = np.linspace(0.37, 5.2, 40 - censored_count).round(2)
    reader, table = infer_reader(troponin=[*measured, *[token] * censored_count])
    np.testing.assert_allclose(reader.read(table)[:, 1], [*measured, *[0.3] * censored_count])


def test_limits_apply_to_new_rows_when_training_had_none():
    reader, _ = infer_reader(crp=np.linspace(2, 64, 40).round(1))
    values = reader.read(pd.DataFrame({"age": "50", "crp": ["<LOD", ">ULOQ"]}))
    assert values[:, 1].tolist() == [1, 70]


@pytest.mark.parametrize(
    ("name", "template"),
    [("phone", "999{:07d}"), ("x7", "999{:07d}"), ("Telefon", "4{:07d}"), ("mobile", "+49 170 {:07d}")],
)
def test_phone_numbers_are_not_features(name, template):
    numbers = np.random.default_rng(0).integers(10**7, size=20).repeat(2)
    assert infer_reader(**{name: list(map(template.format, numbers))})[0].features == ["age"]


def test_slide_numbers_are_a_feature_only_under_keep():
    slides = np.resize([258495800101, 258495800117, 258495800342], 40)
    assert infer_reader(chip=slides)[0].features == ["age"]
    assert infer_reader(keep=["chip"], chip=slides)[0].features == ["age", "chip"]


def test_large_measurements_stay_features():
    rng = np.random.default_rng(0)
    columns = {
        "platelets": rng.integers(150, 450, 40) * 10**9,
        "copies": rng.lognormal(20, 2, 40).astype(int),
    }
    assert infer_reader(**columns)[0].features == ["age", "platelets", "copies"]


def test_german_word_for_healthy_is_the_control_class():
    assert score_control_name("gesund", ["gesund", "krank"]) > score_control_name(
        "krank", ["gesund", "krank"]
    )
