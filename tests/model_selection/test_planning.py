import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import make_dataset, make_expression_cohort, make_study

from foldwise.core.errors import FoldwiseError
from foldwise.model_selection.permutation import permute_label_rows
from foldwise.model_selection.planning import plan_splits


def plan_outer_splits(cohort, seed=0, **keys):
    data = make_dataset(cohort, **keys)
    return data, plan_splits(data, make_study(**keys).main_experiment.recipe.design, seed)[:-1]


@given(st.lists(st.integers(4, 15), min_size=2, max_size=4), st.integers(1, 3), st.integers(0, 99))
def test_folds_are_stratified_and_grouped_by_patient(patient_counts, replicates, seed):
    class_counts = [count * replicates for count in patient_counts]
    data, splits = plan_outer_splits(
        make_expression_cohort(class_counts, 40, donor=np.arange(sum(class_counts)) // replicates),
        seed,
        group="donor",
    )
    fold_count = min(5, *patient_counts)
    assert len(splits) == 3 * fold_count
    assert sorted(np.concatenate([split.test_indices for split in splits[:fold_count]])) == list(
        range(sum(class_counts))
    )
    for split in splits:
        test_counts = np.bincount(data.targets[split.test_indices, 0]) / replicates
        assert (abs(test_counts - np.array(patient_counts) / fold_count) < 1).all()
        assert sorted(split.inner_test_indices) == list(split.train_indices)
        for train, test in [(split.train_indices, split.test_indices), *split.inner]:
            assert not set(data.groups[train]) & set(data.groups[test])
            assert set(data.targets[train, 0]) == set(range(len(patient_counts)))


def test_copd_paper_holdout_has_110_training_and_25_test_rows():
    data, (split,) = plan_outer_splits(make_expression_cohort((53, 59, 23), 40), evaluation={"holdout": 0.2})
    assert list(np.bincount(data.targets[split.train_indices, 0])) == [43, 48, 19]
    assert len(split.test_indices) == 25


def test_exact_duplicates_stay_in_one_fold():
    cohort = make_expression_cohort()
    cohort.values[7] = cohort.values[2]
    _, splits = plan_outer_splits(cohort)
    assert all((2 in split.test_indices) == (7 in split.test_indices) for split in splits)


def test_held_out_batch_excludes_its_patients_from_training():
    cohort = make_expression_cohort(run=np.arange(30) % 3, donor=[0, 0, *range(2, 30)])
    _, splits = plan_outer_splits(
        cohort, batch="run", group="donor", evaluation={"leave_one_batch_out": True}
    )
    assert [list(split.test_indices) for split in splits] == [list(range(start, 30, 3)) for start in range(3)]
    assert 1 not in splits[0].train_indices


def test_repeats_draw_different_subsamples():
    _, splits = plan_outer_splits(
        make_expression_cohort((60, 40), 40), evaluation={"holdout": 0.2, "sample_size": 50, "repeats": 2}
    )
    subsamples = [{*split.train_indices, *split.test_indices} for split in splits]
    assert [len(rows) for rows in subsamples] == [50, 50]
    assert subsamples[0] != subsamples[1]


@pytest.mark.parametrize(
    ("class_counts", "evaluation", "message"),
    [
        ((9, 3), {}, r"b \(3\).*at least 4"),
        ((9, 6), {"folds": 10}, "`folds: 10`.*'b' has 6"),
        ((9, 6), {"inner_folds": 6}, "`inner_folds: 6`"),
    ],
)
def test_infeasible_split_error_names_the_cause(class_counts, evaluation, message):
    with pytest.raises(FoldwiseError, match=message):
        plan_outer_splits(make_expression_cohort(class_counts), evaluation=evaluation)


@given(st.integers(0, 999))
def test_permutation_exchanges_patients_or_shuffles_within_one(seed):
    groups = np.repeat(np.arange(12), 2)
    targets = np.array([0] * 8 + [1] * 8 + [0, 1] * 4)[:, None]
    shuffled = targets[permute_label_rows(targets, groups, np.random.default_rng(seed))].reshape(12, 2)
    assert (shuffled[:8, 0] == shuffled[:8, 1]).all()
    assert shuffled[:8].sum() == 8
    assert (shuffled[8:].sum(axis=1) == 1).all()


def test_holdout_requires_training_patients_in_every_class():
    with pytest.raises(FoldwiseError, match=r"`holdout: 0\.8` leaves 1 of the patients of 'a'"):
        plan_outer_splits(make_expression_cohort((4, 20)), evaluation={"holdout": 0.8})


def test_small_class_is_detected_when_second_label_has_same_class_name():
    with pytest.raises(FoldwiseError, match=r"b \(3\)"):
        plan_outer_splits(make_expression_cohort((21, 3), other=["a", "b"] * 12), label=["label", "other"])


def test_small_subclass_error_suggests_missing_key():
    with pytest.raises(FoldwiseError, match="subclass under `missing`"):
        plan_outer_splits(
            make_expression_cohort((12, 12), fine=["a1"] * 10 + ["a2"] * 2 + ["b1"] * 12),
            label=["label", "fine"],
        )


def test_too_few_groups_error_mentions_group_key():
    with pytest.raises(FoldwiseError, match="same `group`"):
        plan_outer_splits(make_expression_cohort(), group="label")
