import runpy
from pathlib import Path

import numpy as np
import pytest
import yaml
from studies import make_study

from foldwise.config.study import load_studies
from foldwise.core.digest import compute_digest
from foldwise.core.errors import FoldwiseError


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"modles": []}, "at studies.test: unknown key 'modles'. Did you mean 'models'"),
        ({"evaluation": {"fold": 3}}, "studies.test.evaluation: unknown key 'fold'. Did you mean 'folds'"),
        ({"data": {"pth": "x"}}, "Did you mean 'path'"),
        ({"data": {"path": "x", "geo": "GSE1"}}, "exactly one"),
        ({"data": {"geo": "GSE1", "file": "x"}}, "'file' does not go with 'geo'"),
        ({"models": ["randomforest"]}, "Did you mean 'random_forest'"),
        ({"models": [{"model": "svm", "parms": {}}]}, "Did you mean 'params'"),
        ({"models": ["svm", "svm"]}, "'svm' is taken"),
        ({"models": [{"model": "svm", "name": "selected"}]}, "'selected' is taken"),
        ({"models": ["../x.y"]}, "not an import path"),
        ({"resampling": "smot"}, "Did you mean 'smote'"),
        ({"protocols": "publish"}, "Did you mean 'published'"),
        ({"metric": "f1"}, "Did you mean 'macro_f1'"),
        ({"evaluation": {"folds": "five"}}, "expected an integer, not 'five'"),
        ({"evaluation": {"inner_folds": 1}}, "0, or 2 or more"),
        ({"evaluation": {"folds": 5, "holdout": 0.2}}, "exclude each other"),
        ({"evaluation": {"leave_one_batch_out": True}}, "batch: COLUMN"),
        ({"classes": {"a": "(x"}}, "not a valid regular expression"),
        ({"label": None}, "not nothing"),
        ({"sweep": {"evaluation.holdot": [0.2]}}, "Did you mean 'holdout'"),
        ({"sweep": {"features.top": [0]}}, "studies.test: In `sweep`, at features.top: 0 is less"),
        ({"evaluation": {"folds": 5.0}}, "expected an integer, not 5.0"),
        ({"features": {"method": "none", "top": 5}}, "no use for `top`"),
        ({"validate": {"cv": {"data": {"path": "x"}}}}, "'cv' stands for"),
        ({"validate": {"../up": {"data": {"path": "x"}}}}, "a name of letters"),
    ],
)
def test_invalid_config_error_names_cause_and_fix(keys, message):
    with pytest.raises(FoldwiseError, match=message):
        make_study(**keys)


def test_unknown_key_is_reported_before_missing_key():
    with pytest.raises(FoldwiseError, match=r"'lable'\. Did you mean 'label'"):
        load_studies({"studies": {"a": {"data": {"path": "x"}, "lable": "y"}}})


def test_implicit_yaml_types_are_coerced():
    text = """
    studies:
      2024:
        data: {path: x.csv}
        label: ill
        classes: {yes: 1, no: 0}
        positive: yes
        missing: -99
        features: {p_value: 1e-4}
        models: [{model: logistic, grid: {C: [1e-3, 1]}}]
    """
    study = load_studies(yaml.safe_load(text))["2024"]
    assert study.cleaning.classes == {"yes": "1", "no": "0"}
    assert (study.scoring.positive, study.cleaning.missing) == ("yes", ("-99",))
    assert study.main_experiment.recipe.p_value == (0.0001,)
    assert study.main_experiment.models[0].grid == {"C": [0.001, 1]}


def test_variants_sweeps_and_protocols_expand_to_experiments():
    study = make_study(
        evaluation={"folds": 4, "inner_folds": 2},
        variants={
            "plain": {},
            "paper": {"protocols": ["published"], "sweep": {"evaluation.holdout": [0.2, 0.3]}},
        },
        learning_curve=[0.5],
    )
    assert [
        (experiment.variant, experiment.protocol, experiment.main) for experiment in study.experiments
    ] == [
        ("plain", "leak_free", True),
        ("paper, holdout=0.2", "leak_free", False),
        ("paper, holdout=0.2", "published", False),
        ("paper, holdout=0.3", "leak_free", False),
        ("paper, holdout=0.3", "published", False),
        ("train_share=0.5", "leak_free", False),
    ]
    design = study.experiments[3].recipe.design
    assert (design.folds, design.holdout, design.inner_folds) == (None, 0.3, 2)


def test_validation_cohort_inherits_label_and_classes():
    study = make_study(
        classes={"A": "a", "B": "b"}, validate={"other": {"data": {"geo": "GSE1"}, "label": "status"}}
    )
    assert study.validate["other"].cleaning.labels == ("status",)
    assert study.validate["other"].cleaning.classes == {"A": "a", "B": "b"}


def test_config_reference_matches_schema():
    root = Path(__file__).parents[2]
    render_reference = runpy.run_path(str(root / "scripts" / "config_reference.py"))["render_reference"]
    assert (root / "docs" / "config.md").read_text(encoding="utf-8") == render_reference()


def test_dates_paths_and_numpy_numbers_are_accepted():
    where = yaml.safe_load("{scanned: 2020-01-31, smoker: yes}")
    study = make_study(data={"path": Path("x.csv")}, where=where, features={"top": np.int64(5)})
    assert study.cleaning.where == {"scanned": ("2020-01-31",), "smoker": ("yes",)}
    assert (study.training_sources[""].data, study.main_experiment.recipe.top) == ({"path": "x.csv"}, (5,))


def test_int_and_float_settings_have_equal_hashes():
    variants = {
        str(value): {"features": {"p_value": value, "expressed": value}, "encoding": {"fill": value}}
        for value in (1, 1.0)
    }
    first, second = make_study(variants=variants).experiments
    assert compute_digest(first.recipe) == compute_digest(second.recipe)


def test_variant_removes_only_conflicting_keys():
    changes = {"features": {"method": "none"}, "evaluation": {"leave_one_batch_out": False}}
    recipe = make_study(
        features={"top": 5}, evaluation={"folds": 4}, variants={"all": changes}
    ).main_experiment.recipe
    assert (recipe.top, recipe.design.folds) == ((), 4)


@pytest.mark.parametrize("name", ["index.html", "logs", "Benchmarks", "reproduction.tsv"])
def test_reserved_study_name_raises(name):
    with pytest.raises(FoldwiseError, match="cannot be named"):
        load_studies({"studies": {name: {"data": {"path": "a.csv"}, "label": "y"}}})


def test_recursive_config_raises():
    studies = {}
    studies["s"] = studies
    with pytest.raises(FoldwiseError, match="nested"):
        load_studies({"studies": studies})
