import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldwise.core.cohort import Cohort
from foldwise.core.errors import FoldwiseError
from foldwise.data.feature_matching import gather_features, match_features


def make_cohort(values, symbols=None):
    row = np.array([list(values.values())], dtype=float)
    return Cohort("expression", row, list(values), pd.DataFrame(index=["new"]), symbols or {})


def match_and_gather(features, symbols, new):
    sources, method = match_features(features, symbols, new, {})
    return gather_features(new.values, sources), method


def assert_gathered(result, expected_values, expected_method):
    values, method = result
    np.testing.assert_array_equal(values, [expected_values])
    assert method == expected_method


@given(st.permutations(range(8)), st.integers(0, 8))
def test_ids_match_in_any_order(order, present_count):
    new = make_cohort({f"p{number}": number for number in order[:present_count]} | {"other": -1})
    expected = [number if number in order[:present_count] else np.nan for number in range(8)]
    assert_gathered(match_and_gather([f"p{number}" for number in range(8)], {}, new), expected, "id")


def test_id_matching_ignores_case_and_ensembl_version():
    new = make_cohort({"ENSG0001.7": 1, "Tp53": 2, "a": 3, "b": 4})
    assert_gathered(
        match_and_gather(["ENSG0001.5", "TP53", "a", "A", "b"], {}, new), [1, 2, 3, np.nan, 4], "id"
    )


def test_probes_of_a_gene_are_averaged_ignoring_nan():
    new = make_cohort({"x": 1, "y": 4, "z": np.nan, "w": 9}, {"x": "A", "y": "A", "z": "A", "w": "---"})
    assert_gathered(
        match_and_gather(["p", "q", "r"], {"p": "A", "q": "A", "r": "---"}, new), [2.5, 2.5, np.nan], "symbol"
    )


def test_training_or_new_ids_may_be_symbols():
    assert_gathered(
        match_and_gather(["p", "q"], {"p": "A", "q": "B"}, make_cohort({"B": 2, "A": 1})), [1, 2], "symbol"
    )
    assert_gathered(
        match_and_gather(["A", "B"], {}, make_cohort({"x": 2, "y": 1}, {"x": "B", "y": "A"})),
        [1, 2],
        "symbol",
    )


def test_specific_probes_take_precedence_over_multi_gene_probes():
    new = make_cohort({"x": 1, "y": 2, "z": 3}, {"x": "A", "y": "B /// A", "z": "C"})
    symbols = {"p": "A", "q": "A///B", "r": "B", "s": "C /// D"}
    assert_gathered(match_and_gather(list(symbols), symbols, new), [1, 2, 2, 3], "symbol")


def test_few_missing_probes_do_not_trigger_symbol_matching():
    symbols = {f"p{number}": "A" for number in range(10)}
    new = make_cohort({f"p{number}": number for number in range(9)}, symbols)
    assert_gathered(match_and_gather(list(symbols), symbols, new), [*range(9), np.nan], "id")


def test_colliding_numeric_ids_fall_back_to_symbols():
    new = make_cohort({"1": 10, "2": 20, "3": 30}, {"1": "C", "2": "A", "3": "E"})
    assert_gathered(
        match_and_gather(["1", "2", "3"], {"1": "A", "2": "B", "3": "C"}, new), [20, np.nan, 10], "symbol"
    )


def test_row_numbers_without_symbols_match_only_on_a_platform_of_the_same_size():
    features = [str(number) for number in range(1, 51)]
    assert (match_and_gather(features, {}, make_cohort(dict.fromkeys(features, 1)))[0] == 1).all()
    with pytest.raises(FoldwiseError, match="up to 50 and the new ones up to 80"):
        match_and_gather(features, {}, make_cohort({str(number): 1 for number in range(1, 81)}))


def test_entrez_ids_match_by_id():
    assert_gathered(
        match_and_gather(["7157", "672"], {"7157": "TP53"}, make_cohort({"672": 1, "7157": 2, "1": 3})),
        [2, 1],
        "id",
    )
