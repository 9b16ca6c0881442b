import numpy as np
import pytest
from reference_r import run_r

from foldwise.core import r
from foldwise.core.errors import FoldwiseError
from foldwise.sources.read import read_source


@pytest.fixture(scope="module")
def r_installed():
    if problem := r.find_missing_requirement("ALL"):
        pytest.skip(problem)


def test_expression_set_matches_r(r_installed):
    script = """data(ALL); genes <- exprs(ALL)[!startsWith(featureNames(ALL), "AFFX"), ]
    result <- data.frame(sum = colSums(genes), last = genes[nrow(genes), ])"""
    expected = run_r(script, required_packages=["ALL"])
    cohort = read_source({"bioconductor": "ALL"})
    assert (cohort.kind, cohort.values.shape, cohort.samples.index[0]) == (
        "expression",
        (128, 12558),
        "01005",
    )
    np.testing.assert_allclose(np.c_[cohort.values.sum(axis=1), cohort.values[:, -1]], expected, rtol=1e-12)
    b_cell = cohort.samples[cohort.samples["BT"].str.startswith("B")]
    assert list(b_cell["mol.biol"].value_counts()[["NEG", "BCR/ABL", "ALL1/AF4"]]) == [42, 37, 10]
    assert (cohort.samples["age"] == "").sum() == 5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "not installed"),
        ('x"); quit(', "not installed"),
        ("stats", "no ExpressionSet"),
        ("ALL/x", "Choose"),
    ],
)
def test_invalid_package_error_names_the_cause(r_installed, name, message):
    with pytest.raises(FoldwiseError, match=message):
        read_source({"bioconductor": name})


def test_missing_package_is_detected_without_embedding_r(r_installed):
    assert "'absent' is not installed" in r.find_missing_requirement("stats", "absent")


def test_missing_r_message_gives_install_command(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("R_HOME", raising=False)
    assert "apt install" in r.find_missing_requirement("limma")
