"""The wrong sample gets no prediction from any saved model, and the right one keeps its own."""

import numpy as np
import pandas as pd
import pytest
from platforms import PLATFORMS, DiseaseSimulator, make_joined_dataset
from studies import make_dataset

from foldwise import evaluate, load
from foldwise.core.cohort import Cohort
from foldwise.inference.final_model import FORMULA_DOMAIN_REASON
from foldwise.inference.gene_profiles import (
    CONSTANT_REASON,
    LOG_RATIO_REASON,
    MISMATCH_REASON,
    WEAK_MATCH_REASON,
    check_gene_profiles,
    fit_gene_profiles,
)

CONFIG = {
    "label": "label",
    "models": "logistic",
    "signatures": {"listed": ["ZNF2", "ZNF3", "ZNF4"]},
    "clinical": ["age"],
    "evaluation": {"folds": 2, "repeats": 1, "inner_folds": 2},
}
GENE_MODELS = ("selected", "panel", "listed", "combined")


def add_age(frame):
    return frame.assign(age=np.random.default_rng(0).integers(30, 80, len(frame)))


@pytest.fixture(scope="module", params=["expression", "counts", "cohorts"])
def study(request, tmp_path_factory):
    """A reloaded model, its refusals, held-out samples of its own laboratory, and their genes."""
    simulator = DiseaseSimulator(0)
    platform = "counts" if request.param == "counts" else "log array"
    frame = add_age(simulator.simulate_cohort(platform, samples_per_class=30))
    source = {"data": frame[:40]}
    if request.param == "cohorts":
        others = {
            name: {"data": add_age(simulator.simulate_cohort(name))} for name in ("counts", "two colour")
        }
        source = {"cohorts": {"first": source, **{name.replace(" ", "_"): others[name] for name in others}}}
    result = evaluate(**source, **CONFIG)
    directory = tmp_path_factory.mktemp("study") / "model"
    result.model.save(directory)
    return load(directory), result.tables["refusals"], frame[40:], simulator.genes


def replace_genes(frame, genes, values):
    return pd.DataFrame(values, frame.index, genes).assign(age=frame["age"])


def make_cohort_dataset(values, symbols=None, **columns):
    samples = pd.DataFrame({"label": np.resize(["control", "case"], len(values)), **columns}, dtype=str)
    samples.index = [f"sample{row}" for row in range(len(values))]
    features = [f"probe{column}" for column in range(values.shape[1])]
    keys = {"group": "patient"} if "patient" in columns else {}
    return make_dataset(Cohort("expression", values, features, samples, symbols or {}), scale="as_is", **keys)


def fit_profiles(data):
    return fit_gene_profiles(data, np.arange(len(data.ids)))


@pytest.mark.parametrize("name", GENE_MODELS)
def test_only_the_wrong_samples_of_a_file_are_refused(study, name):
    model, _, frame, genes = study
    values = frame[genes].to_numpy().copy()
    rng = np.random.default_rng(0)
    values[0] = values[0].max()
    values[1] = rng.permutation(values[1])
    values[2] = np.roll(values[2], 1)
    values[3] = rng.integers(1, 15, len(genes))
    table = model.predict(replace_genes(frame, genes, values), model=name)

    assert table["reason"][:4].tolist() == [CONSTANT_REASON, *[MISMATCH_REASON] * 3]
    assert (table["predicted"][:4] == "").all()
    assert table["p_case"][:4].isna().all()
    assert (table["predicted"][4:] != "").all()
    pd.testing.assert_frame_equal(table[4:], model.predict(frame[4:], model=name))


def test_wrong_samples_do_not_affect_cohort_alignment(study):
    model, _, frame, genes = study
    values = frame[genes].to_numpy().copy()
    values[:6] = np.roll(values[:6], 1, axis=1)
    table = model.predict(replace_genes(frame, genes, values), as_cohort=True)
    assert (table["predicted"][:6] == "").all()
    pd.testing.assert_frame_equal(table[6:], model.predict(frame[6:], as_cohort=True))


def test_held_out_samples_are_not_refused(study):
    assert study[1]["refused"].sum() == 0


def test_clinical_model_ignores_the_genes(study):
    model, _, frame, genes = study
    table = model.predict(replace_genes(frame, genes, frame[genes].to_numpy()[:, ::-1]), model="clinical")
    assert (table["predicted"] != "").all()


@pytest.mark.parametrize("name", ["panel", "listed"])
def test_file_with_only_a_formulas_genes_is_classified(study, name):
    model, _, frame, _ = study
    genes = [model.model.input_schema.features[column] for column in model.model.formulas[name].columns]
    table = model.predict(frame[genes], model=name)
    assert (table["predicted"] != "").all()
    assert table["predicted"].equals(model.predict(frame, model=name)["predicted"])


@pytest.mark.parametrize("name", ["selected", "panel"])
def test_partly_shuffled_samples_are_unlike_training(study, name):
    model, _, frame, genes = study
    values = frame[genes].to_numpy().copy()
    values[:, :200] = np.random.default_rng(0).permuted(values[:, :200], axis=1)
    table = model.predict(replace_genes(frame, genes, values), model=name)
    assert (table.query("predicted != ''")["unlike_training"] == "yes").any()
    assert (model.predict(frame, model=name)["unlike_training"] == "no").mean() > 0.7


def test_formula_warns_of_another_laboratory():
    simulator = DiseaseSimulator(1)
    model = evaluate(data=add_age(simulator.simulate_cohort()), **CONFIG).model
    table = model.predict(simulator.simulate_cohort(), model="panel")
    assert (table["predicted"] != "").all()
    assert (table["reason"] == FORMULA_DOMAIN_REASON).all()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_other_platforms_pass_and_another_tissue_is_flagged(platform):
    simulator = DiseaseSimulator(2, gene_count=2000)
    profiles = fit_profiles(make_joined_dataset(simulator.simulate_cohorts(4)))
    assert len(profiles) == 3  # the two-colour cohort has none

    def check_new_cohort():
        return check_gene_profiles(
            profiles, simulator.simulate_cohort(platform)[simulator.genes].to_numpy(float)
        )

    errors, warnings = check_new_cohort()
    assert set(errors) == {""}
    assert set(warnings) == {LOG_RATIO_REASON if platform == "two colour" else ""}
    simulator.gene_means[:1200] = simulator.rng.permutation(simulator.gene_means[:1200])
    errors, warnings = check_new_cohort()
    assert ((errors != "") | (warnings != "")).all()


def test_warning_precedes_refusal_as_more_genes_are_shuffled():
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, 5000) + rng.normal(0, 0.5, (80, 5000))
    profiles = fit_profiles(make_cohort_dataset(values[:30]))
    for index, sample in enumerate(values[30:]):
        rng.shuffle(sample[: 100 * index])
    errors, warnings = check_gene_profiles(profiles, values[30:])
    assert list(dict.fromkeys(errors + warnings)) == ["", WEAK_MATCH_REASON, MISMATCH_REASON]


@pytest.mark.parametrize("patient_count", [6, 40])
@pytest.mark.parametrize(("mean", "gene_std"), [(0, 0), (8, 0), (8, 0.3), (8, 0.7), (8, 1), (0, 1), (8, 3)])
def test_own_samples_pass_however_weak_the_profile(mean, gene_std, patient_count):
    rng = np.random.default_rng(0)
    values = rng.normal(mean, gene_std, 400) + rng.normal(size=(patient_count + 200, 400))
    profiles = fit_profiles(make_cohort_dataset(values[:patient_count]))
    assert (check_gene_profiles(profiles, values[patient_count:])[0] != "").mean() <= 0.01


def test_centred_values_with_a_sample_offset_get_a_warning():
    rng = np.random.default_rng(0)
    profiles = fit_profiles(make_cohort_dataset(rng.normal(8, 2, 1000) + rng.normal(0, 0.5, (20, 1000))))
    errors, warnings = check_gene_profiles(profiles, rng.normal([[0.9], [8]], 1, (2, 1000)))
    assert (errors.tolist(), warnings.tolist()) == (["", MISMATCH_REASON], [LOG_RATIO_REASON, ""])


def test_classes_of_different_tissues_both_pass():
    rng = np.random.default_rng(0)
    values = np.resize(rng.normal(8, 2, (2, 1000)), (80, 1000)) + rng.normal(0, 0.5, (80, 1000))
    errors, _ = check_gene_profiles(fit_profiles(make_cohort_dataset(values[:40])), values[40:])
    assert set(errors) == {""}


def test_only_the_highest_probe_of_a_gene_is_stored():
    rng = np.random.default_rng(0)
    means = np.concatenate([rng.normal(-9, 0.1, 300), rng.normal(9, 2, 300)]) + 12
    symbols = {f"probe{column}": f"GENE{column % 300}" for column in range(600)}
    (profile,) = fit_profiles(make_cohort_dataset(means + rng.normal(0, 0.3, (20, 600)), symbols))
    assert profile.columns.tolist() == list(range(300, 600))


def test_profile_rests_on_five_patients():
    rng = np.random.default_rng(0)
    values = rng.normal(8, 2, 400) + rng.normal(0, 0.5, (40, 400))
    values[8:, 0] = np.nan
    data = make_cohort_dataset(values, patient=[f"patient{row // 2}" for row in range(40)])
    (profile,) = fit_profiles(data)
    assert [data.cohort.features[column] for column in profile.columns[:2]] == ["probe1", "probe2"]
    assert len(fit_gene_profiles(data, np.arange(10))) == 1
    assert fit_gene_profiles(data, np.arange(8)) == []
