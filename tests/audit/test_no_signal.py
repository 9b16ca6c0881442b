"""With default settings, an artifact scores at chance or raises, and a true signal is preserved."""

import numpy as np
import pandas as pd
import pytest
from flawed_studies import (
    FLAW_SIMULATORS,
    simulate_intensity_bias,
    simulate_numeric_ids,
    simulate_plate_effect,
    simulate_site_effect,
    simulate_unnamed_replicates,
)
from studies import get_metric_value

from foldwise import FoldwiseError, evaluate

RNG = np.random.default_rng
QUICK_CONFIG = {
    "label": "label",
    "models": "logistic",
    "evaluation": {"repeats": 1, "folds": 4, "inner_folds": 2},
}


def compute_score(frame, **config):
    return get_metric_value(evaluate(data=frame, **QUICK_CONFIG | config).tables)


@pytest.mark.parametrize("flaw", FLAW_SIMULATORS)
def test_score_reflects_true_signal_not_artifact(flaw):
    tables = [evaluate(data=flaw(RNG(seed), 0), **QUICK_CONFIG).tables for seed in range(3)]
    for model in ("selected", "panel"):
        assert np.mean([get_metric_value(seed_tables, model=model) for seed_tables in tables]) < 0.6
    assert compute_score(flaw(RNG(2), 1.8)) > 0.85


@pytest.mark.parametrize(
    ("flaw", "config"),
    [
        (simulate_numeric_ids, {"group": "none", "models": "knn"}),
        (simulate_unnamed_replicates, {"group": "none"}),
        (simulate_intensity_bias, {"normalise": False}),
        (simulate_plate_effect, {"batch": "none"}),
    ],
)
def test_disabling_a_correction_inflates_the_score(flaw, config):
    assert compute_score(flaw(RNG(0), 0), **config) > 0.8


@pytest.mark.parametrize("name", ["RID", "SEQN", "hospital number"])
def test_numeric_id_becomes_group_instead_of_feature(name):
    frame = simulate_numeric_ids(RNG(0), 0, name)
    result = evaluate(data=frame, **QUICK_CONFIG)
    folds = result.tables["predictions"].query("model == 'selected'")
    patients = frame[name].to_numpy()[folds["sample"].astype(int) - 1]
    assert (folds.groupby(patients)["fold"].nunique() == 1).all()
    assert name not in result.model.model.input_schema.features
    assert "The folds follow them" in result.tables["audit"].set_index("subject").loc[name, "detail"]


def test_configured_overlap_weights_scores_and_permutations():
    tables = evaluate(
        data=simulate_site_effect(RNG(0), 0), batch="site", permutations=5, **QUICK_CONFIG
    ).tables
    assert tables["permutations"]["value"].max() < 0.63
    rows = (
        tables["predictions"]
        .query("model == 'selected' and variant == ''")
        .set_index("sample")
        .join(simulate_site_effect(RNG(0), 0)["site"])
    )
    weight_totals = rows.pivot_table("weight", "site", "truth", "sum")
    np.testing.assert_allclose(weight_totals["case"], weight_totals["control"], rtol=1e-4)


def test_overlap_weights_widen_the_confidence_interval():
    def compute_interval_width(**config):
        rows = evaluate(
            data=simulate_site_effect(RNG(0), 0).iloc[:, [0, 1, 2, 3, -2, -1]], **QUICK_CONFIG | config
        ).tables["metrics"]
        row = rows.query("model == 'selected' and metric == 'balanced_accuracy'").iloc[0]
        return row["ci_high"] - row["ci_low"]

    assert compute_interval_width() > 1.4 * compute_interval_width(batch="none", drop="site")


@pytest.mark.parametrize("config", [{}, {"batch": "plate"}])
def test_fully_confounded_batch_raises(config):
    frame = simulate_plate_effect(RNG(0), 2).assign(
        plate=lambda frame: frame["label"].map({"case": "A", "control": "B"})
    )
    with pytest.raises(FoldwiseError, match="No score can be honest: 'plate'"):
        compute_score(frame, **config)


def test_follow_up_time_feature_requires_keep_or_drop():
    rng = RNG(0)
    event_times = rng.exponential(900, 300)
    censoring_times = rng.uniform(500, 1500, 300)
    frame = pd.DataFrame(rng.normal(size=(300, 5))).add_prefix("test ")
    frame = frame.assign(
        time=np.minimum(event_times, censoring_times).round(),
        DEATH_EVENT=(event_times < censoring_times).astype(int),
    )
    with pytest.raises(FoldwiseError, match=r"`keep: \[time\]`.*`drop: \[time\]`.*censored"):
        compute_score(frame, label="DEATH_EVENT")
    assert compute_score(frame, label="DEATH_EVENT", drop="time") < 0.6
    assert compute_score(frame, label="DEATH_EVENT", keep="time") > 0.7


def test_uncorrected_finding_appears_in_headline_and_manifest(tmp_path):
    frame = simulate_intensity_bias(RNG(0), 0).sort_values("label", kind="stable")
    frame.iloc[:, :300] *= 2 ** np.outer(np.linspace(0, 2, 80), [1, -1] * 150)
    result = evaluate(data=frame, **QUICK_CONFIG)
    result.model.save(tmp_path)
    assert result.tables["audit"].loc[0, ["check", "severity"]].tolist() == ["drift", "high"]
    assert "sorted by class while" in result.headline
    assert "sorted by class while" in (tmp_path / "manifest.json").read_text()
