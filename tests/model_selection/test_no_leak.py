"""Every step that learns from data is fitted on training rows only."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
from msgspec.structs import astuple
from platforms import DiseaseSimulator, make_joined_dataset
from small_models import SMALL_MODEL_PARAMS
from studies import (
    get_metric_value,
    make_counts_cohort,
    make_expression_cohort,
    make_study,
    make_table_cohort,
    run_study,
)

from foldwise.core.settings import RESAMPLING_METHODS
from foldwise.core.storage import Serializable
from foldwise.data.cleaning import clean_cohort
from foldwise.data.dataset import Dataset
from foldwise.inference.fitting import fit_final_model
from foldwise.model_selection.candidate import CandidateResult, SplitContext
from foldwise.model_selection.planning import build_nested_split, plan_splits
from foldwise.model_selection.selection import assemble_ensemble
from foldwise.models.registry import MODELS
from foldwise.models.samples import SampleChecks
from foldwise.study.in_memory import cross_validate_in_memory

TWO_LABELS = {"label": ["type", "subtype"]}
FEW_FEATURES = {"features": {"top": [5, 20]}}
BATCHES = np.arange(30) % 3


def make_cohort_with_missing_values():
    cohort = make_expression_cohort()
    cohort.values[np.random.default_rng(0).random(cohort.values.shape) < 0.05] = np.nan
    return cohort


def make_cohort_with_zeros():
    cohort = make_expression_cohort()
    return replace(cohort, values=np.where(cohort.values < 6.5, 0, 2**cohort.values))


def make_cohort_with_sample_offsets():
    cohort = make_expression_cohort(feature_count=1200)
    cohort.values[:] += np.random.default_rng(0).normal(0, 0.5, (30, 1))
    return replace(cohort, values=np.where(cohort.values < 6.5, 0, 2**cohort.values))


def make_unequal_depth_cohort():
    cohort = make_counts_cohort()
    fractions = np.where(cohort.samples["label"] == "a", 0.3, 1)[:, None]
    counts = np.random.default_rng(0).binomial(cohort.values.astype(int), fractions)
    return replace(cohort, values=counts.astype(float))


def make_informative_missing_cohort():
    cohort = make_expression_cohort()
    fractions = np.where(cohort.samples["label"] == "a", 0.3, 0.02)[:, None]
    cohort.values[np.random.default_rng(0).random(cohort.values.shape) < fractions] = np.nan
    return cohort


CASES = {
    "biomarker keys": (
        lambda: make_expression_cohort(class_counts=(15, 15), feature_count=400, age=np.arange(30) % 7),
        FEW_FEATURES
        | {
            "operating_point": {"sensitivity": 0.8},
            "clinical": "age",
            "signatures": {"known": ["g1", "g12"]},
        },
    ),
    "portable": (lambda: make_expression_cohort(feature_count=400), FEW_FEATURES),
    "portable of counts": (
        lambda: make_counts_cohort(feature_count=400, run=BATCHES),
        FEW_FEATURES | {"batch": "run"},
    ),
    "cohorts": (lambda: make_joined_dataset(DiseaseSimulator(0).simulate_cohorts(4)), FEW_FEATURES),
    "two cohorts": (lambda: make_joined_dataset(DiseaseSimulator(0).simulate_cohorts(2)), FEW_FEATURES),
    "brightness": (make_cohort_with_sample_offsets, FEW_FEATURES),
    "a table's covariates": (make_table_cohort, {"label": "subtype", "drop": "type", "covariates": ["age"]}),
    "limma": (make_expression_cohort, FEW_FEATURES),
    "missing values": (make_cohort_with_missing_values, FEW_FEATURES),
    "p-value": (
        make_expression_cohort,
        {"features": {"p_value": 0.01, "contrast": ["a", "b"], "expressed": 0.8}},
    ),
    "zeros": (make_cohort_with_zeros, FEW_FEATURES),
    "counts": (make_counts_cohort, FEW_FEATURES),
    "unequal depth": (
        make_unequal_depth_cohort,
        FEW_FEATURES | {"normalise": True, "signatures": {"known": ["g1", "g12"]}},
    ),
    "reference features": (make_counts_cohort, FEW_FEATURES | {"reference_features": ["g100", "g101"]}),
    "informative missing values": (make_informative_missing_cohort, FEW_FEATURES),
    "covariates": (
        lambda: make_expression_cohort(age=np.arange(30) % 7),
        FEW_FEATURES | {"covariates": ["age"]},
    ),
    "groups": (lambda: make_expression_cohort(donor=np.arange(30) // 2), FEW_FEATURES | {"group": "donor"}),
    "batch": (lambda: make_expression_cohort(run=BATCHES), FEW_FEATURES | {"batch": "run"}),
    "unseen batch": (
        lambda: make_expression_cohort(run=BATCHES),
        FEW_FEATURES | {"batch": "run", "evaluation": {"leave_one_batch_out": True}},
    ),
    "concordance": (make_expression_cohort, {"features": {"method": "concordance"}, "outliers": True}),
    "search": (make_expression_cohort, {"features": {"top": 20, "search": 30}}),
    "tuning search": (
        make_expression_cohort,
        FEW_FEATURES | {"models": [{"model": "logistic", "search": {"space": {"C": [0.01, 9.0]}}}]},
    ),
    "a library's model": (
        make_expression_cohort,
        FEW_FEATURES | {"models": ["sklearn.tree.DecisionTreeClassifier"]},
    ),
    "table": (make_table_cohort, {"label": "subtype", "drop": "type"}),
    "hierarchical": (make_table_cohort, TWO_LABELS),
    "chain with etrf": (
        make_table_cohort,
        TWO_LABELS | {"two_level": "chain", "etrf": True, "features": {"method": "none"}},
    ),
    "blend": (
        make_expression_cohort,
        FEW_FEATURES | {"models": ["logistic", "naive_bayes"], "resampling": ["none", "up"]},
    ),
    **{name: (make_table_cohort, TWO_LABELS | {"resampling": name}) for name in RESAMPLING_METHODS},
    **{
        name: (
            make_expression_cohort,
            {"features": {"top": 8}, "models": [{"model": name, "params": SMALL_MODEL_PARAMS.get(name, {})}]},
        )
        for name in MODELS
    },
}


def extract_state(item):
    """Convert a fitted object to nested values that compare exactly."""
    if isinstance(item, np.ndarray):
        return item.shape, item.tobytes()
    if isinstance(item, list | tuple):
        return [extract_state(part) for part in item]
    if isinstance(item, dict):
        return {key: extract_state(part) for key, part in item.items()}
    if is_dataclass(item):
        return [extract_state(getattr(item, field.name)) for field in fields(item)]
    if isinstance(item, Serializable):
        return extract_state(astuple(item))
    return extract_state(vars(item)) if hasattr(item, "get_params") else repr(item)


def fit_fold(data, study, experiment, outer_split):
    """Run the stages on one fixed fold. Return its fitted state and `selected`'s probabilities."""
    design = experiment.recipe.design
    # As a site, the fold always keeps its portable model.
    split = replace(
        build_nested_split(
            data, design, study.seed, 1, 1, outer_split.train_indices, outer_split.test_indices
        ),
        site="held out",
    )
    plans = {design: [split]}
    result, cache = cross_validate_in_memory(replace(study, experiments=(experiment,)), data, plans)
    context = SplitContext(experiment, split, data.labels, cache, study.seed, data)
    selection = result.models.selections[split.name]
    fitted = assemble_ensemble(context, selection)
    if experiment.protocol == "leak_free":  # the final model must be the one that was scored
        fitted = fit_final_model(context, selection, result.models.formulas[split.name], {})
        samples = context.test_samples
        prediction = fitted.selected.predict(samples, SampleChecks.accept_all(len(samples)))
        np.testing.assert_allclose(
            prediction.probabilities[-1], result.held_out[0].probabilities[-1], atol=1e-6
        )
    tunings = [artifact.tuning for artifact in cache.values() if isinstance(artifact, CandidateResult)]
    assert tunings
    searches = [(tuning.trials, tuning.inner_probabilities) for tuning in tunings]
    return extract_state([fitted, searches]), result.held_out[0].probabilities[-1]


def fit_original_and_perturbed(name, protocol):
    make_cohort, keys = CASES[name]
    evaluation = {"inner_folds": 2, "repeats": 1} | keys.get("evaluation", {})
    study = make_study(**keys | {"evaluation": evaluation, "protocols": ["published"]})
    experiment = replace(next(entry for entry in study.experiments if entry.protocol == protocol), main=True)
    data = make_cohort()
    data = data if isinstance(data, Dataset) else clean_cohort(data, study.cleaning)
    outer_split = plan_splits(data, experiment.recipe.design, study.seed)[0]

    values = data.cohort.values.copy()
    targets = data.targets.copy()
    nuisance = data.nuisance.copy()
    rows = outer_split.test_indices
    values[rows] = values[rows[::-1]] if data.cohort.kind == "table" else values[rows, ::-1] * 2
    values[rows, 0] += 9
    targets[rows] = (targets[rows] + 1) % data.class_counts
    nuisance[rows] += 3
    cohort = replace(data.cohort, values=values)
    perturbed = replace(data, cohort=cohort, target=replace(data.target, codes=targets), nuisance=nuisance)
    return fit_fold(data, study, experiment, outer_split), fit_fold(perturbed, study, experiment, outer_split)


@pytest.mark.parametrize("name", CASES)
def test_held_out_rows_do_not_affect_fitted_state(name):
    (fitted, probabilities), (refitted, perturbed_probabilities) = fit_original_and_perturbed(
        name, "leak_free"
    )
    assert fitted == refitted
    assert not np.array_equal(probabilities, perturbed_probabilities)


@pytest.mark.parametrize("name", ["limma", "chain with etrf"])
def test_published_protocol_fitted_state_depends_on_held_out_rows(name):
    (fitted, _), (refitted, _) = fit_original_and_perturbed(name, "published")
    assert fitted != refitted


def test_noise_scores_at_chance_unless_protocol_is_published():
    tables = run_study(
        make_expression_cohort(class_counts=(40, 40), feature_count=4000, effect=0),
        features={"top": 40},
        models=[{"model": name, "params": SMALL_MODEL_PARAMS.get(name, {})} for name in MODELS],
        evaluation={"folds": 3, "repeats": 1, "inner_folds": 0},
        protocols=["published"],
    )
    for model in [*MODELS, "selected"]:
        assert 0.3 < get_metric_value(tables, "auc", model, protocol="leak_free") < 0.7, model
    for model in ["logistic", "elastic_net", "svm", "naive_bayes", "random_forest", "selected"]:
        assert get_metric_value(tables, model=model, protocol="published") > 0.8, model


@pytest.mark.parametrize("resampling", RESAMPLING_METHODS)
def test_tuned_and_resampled_noise_scores_at_chance(resampling):
    tables = run_study(
        make_expression_cohort(class_counts=(60, 30), feature_count=1500, effect=0, seed=3),
        features={"top": [10, 40]},
        resampling=resampling,
        evaluation={"folds": 3, "repeats": 1, "inner_folds": 3},
        protocols=["published"],
    )
    assert 0.33 < get_metric_value(tables, protocol="leak_free") < 0.67
    assert get_metric_value(tables, protocol="published") > 0.75


def test_replicates_leak_the_label_unless_grouped():
    cohort = make_expression_cohort(class_counts=(30, 30), effect=0, donor=np.arange(60) // 2)
    cohort.values[1::2] = cohort.values[::2] + np.random.default_rng(0).normal(0, 0.1, (30, 120))
    keys = {"features": {"top": 50}, "evaluation": {"repeats": 2}}
    assert get_metric_value(run_study(cohort, group="none", **keys)) > 0.8
    assert get_metric_value(run_study(cohort, **keys)) < 0.68
    assert get_metric_value(run_study(cohort, group="donor", **keys)) < 0.68
