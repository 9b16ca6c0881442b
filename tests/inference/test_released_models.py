"""Models that released versions saved from real data keep their predictions, and read files as they did."""

import numpy as np
import pandas as pd
import pytest
from studies import as_frame, make_expression_cohort

from foldwise import evaluate, load
from foldwise.tsv import read_tsv

RELEASED = [
    *(f"format1/{name}/answers" for name in ("array", "counts", "table")),
    *(
        f"format2/{name}/answers{suffix}"
        for name in ("array", "cohorts", "counts", "table")
        for suffix in ("", "_panel")
    ),
    "format2/cohorts/answers_as_cohort",
    "format2/table/answers_combined",
]
OPTIONS = {
    "answers": {},
    "answers_as_cohort": {"as_cohort": True},
    "answers_panel": {"model": "panel"},
    "answers_combined": {"model": "combined"},
}


@pytest.mark.parametrize("name", RELEASED)
def test_released_model_gives_its_stored_predictions(name, real_data, tmp_path):
    path = real_data.parent / "released" / f"{name}.tsv"
    if not path.exists():
        pytest.skip("the released models are not beside the real data")
    expected = read_tsv(path)
    probabilities = [column for column in expected if column.startswith("p_")]
    load(path.parent / "model").save(tmp_path)
    for directory in (path.parent / "model", tmp_path):
        actual = load(directory).predict(path.parent / "new.csv.gz", **OPTIONS[path.stem])
        assert actual["predicted"].tolist() == expected["predicted"].tolist()
        np.testing.assert_allclose(actual[probabilities], expected[probabilities], atol=1e-5)


@pytest.mark.parametrize("feature_count", [120, 1200])
def test_linear_sample_with_most_values_at_its_floor_is_not_taken_for_log2(feature_count):
    cohort = make_expression_cohort(feature_count=feature_count)
    keys = {"features": {"method": "none"}, "evaluation": {"holdout": 0.2, "inner_folds": 2}}
    model = evaluate(data=as_frame(cohort), label="label", kind="expression", models="logistic", **keys).model
    linear = pd.DataFrame(2 ** cohort.values[:3], ["x", "y", "z"], cohort.features)
    linear.iloc[:, feature_count // 3 :] = 8.0
    pd.testing.assert_frame_equal(model.predict(linear), model.predict(linear, scale="linear"))
