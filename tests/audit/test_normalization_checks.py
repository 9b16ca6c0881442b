"""Missingness, depth and the overall level give no score, and a true signal is preserved."""

import numpy as np
import pytest
from measurement_flaws import (
    MEASUREMENT_FLAWS,
    REFERENCE_FEATURES,
    simulate_missing_numbers,
    simulate_shifted_panel,
    simulate_sparse_taxa,
    simulate_unequal_depth,
)
from studies import get_metric_value

import foldwise
from foldwise import FoldwiseError

RNG = np.random.default_rng
KINDS = ["counts", "expression"]


def evaluate_frame(frame, **config):
    defaults = {"models": "logistic", "evaluation": {"repeats": 1, "folds": 3, "inner_folds": 0}}
    return foldwise.evaluate(data=frame, label="label", **defaults | config)


@pytest.mark.parametrize(
    "name",
    [
        "missing_numbers",
        "missing_categories",
        "censored_intensities",
        "depth_voom",
        "sparse_taxa",
        "panel_counts_references",
        "panel_counts_unnormalized",
        "panel_expression_references",
        "panel_expression_unnormalized",
    ],
)
def test_score_reflects_signal_not_measurement(name):
    simulate, config = MEASUREMENT_FLAWS[name]
    null_tables, signal_tables = (
        evaluate_frame(simulate(RNG(0), signal), models="random_forest", **config).tables
        for signal in (False, True)
    )
    for model in ("selected", "panel"):
        assert get_metric_value(null_tables, model=model) < 0.65
        assert get_metric_value(signal_tables, model=model) > 0.75


def test_explicit_fill_is_not_replaced_by_draws():
    frame = simulate_missing_numbers(RNG(0), False)
    assert get_metric_value(evaluate_frame(frame, encoding={"fill": 0}).tables) > 0.85


def test_signature_omits_genes_near_the_detection_limit():
    frame = simulate_unequal_depth(RNG(0), False)
    low_genes = list(frame.drop(columns="label").mean().nsmallest(30).index.union(["GENE0"]))
    result = evaluate_frame(frame, kind="counts", signatures={"low": {"up": low_genes}})
    model = result.model.model
    used_genes = {model.input_schema.features[column] for column in model.formulas["low"].columns}
    assert used_genes & set(low_genes) == {"GENE0"}
    details = result.tables["audit"].set_index("check")["detail"]
    assert "times as high in 'control' as in 'case'" in details["normalization"]
    assert "detection limit" in details["depth"]


@pytest.mark.parametrize("kind", KINDS)
def test_panel_with_unequal_totals_needs_a_decision(kind):
    frame = simulate_shifted_panel(RNG(0), False, kind)
    with pytest.raises(
        FoldwiseError, match=r"(?s)`reference_features: .*`normalise: false`.*`normalise: true`"
    ):
        evaluate_frame(frame, kind=kind)
    assert get_metric_value(evaluate_frame(frame, kind=kind, normalise=True).tables) < 0.65


def test_microbiome_with_unequal_depth_does_not_raise():
    frame = simulate_sparse_taxa(RNG(0), False, depth_ratio=4)
    assert "depth" in set(evaluate_frame(frame, kind="counts").tables["audit"]["check"])


@pytest.mark.parametrize("kind", KINDS)
def test_saved_model_needs_the_reference_features(kind, tmp_path):
    frame = simulate_shifted_panel(RNG(0), True, kind)
    evaluate_frame(frame, kind=kind, reference_features=REFERENCE_FEATURES).model.save(tmp_path)
    model = foldwise.load(tmp_path)
    samples = simulate_shifted_panel(RNG(1), True, kind, loading_ratio=0.4)
    labels = samples.pop("label").to_numpy()
    assert np.mean(model.predict(samples)["predicted"].to_numpy() == labels) > 0.9
    samples = samples.astype(float)
    samples.loc[samples.index[0], REFERENCE_FEATURES] = np.nan
    first_row = model.predict(samples).iloc[0]
    assert first_row["predicted"] == ""
    assert "GENE0" in first_row["reason"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"reference_features": ["ACTB"]}, "names 'ACTB'"),
        ({"reference_features": ["GENE0"], "normalise": False}, "contradicts"),
        ({"reference_features": ["GENE0"], "kind": "table"}, "this is a table"),
    ],
)
def test_invalid_reference_features_raise(config, message):
    with pytest.raises(FoldwiseError, match=message):
        evaluate_frame(simulate_shifted_panel(RNG(0), False, loading_ratio=1), **{"kind": "counts"} | config)
