"""The inverse link functions, compared with their formulas."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from foldwise.models.predictors.links import LOGIT_LINK, SOFTMAX_LINK, VOTE_LINK, VoteLink

SCORES = np.array([[1.0, 3.0, 0.0], [-1000.0, 1000.0, 2.0]])


def test_softmax_link_matches_scipy():
    assert_allclose(SOFTMAX_LINK.inverse(SCORES), softmax(SCORES, axis=1))


def test_logit_link_is_a_softmax_for_several_columns():
    assert_allclose(LOGIT_LINK.inverse(SCORES), softmax(SCORES, axis=1))


def test_logit_link_treats_one_column_as_the_log_odds_of_the_second_class():
    log_odds = SCORES[:, :1]
    assert_allclose(LOGIT_LINK.inverse(log_odds), expit(np.hstack([-log_odds, log_odds])))


def test_vote_link_normalizes_rows():
    assert_allclose(VOTE_LINK.inverse(SCORES[:1]), [[0.25, 0.75, 0]])


def test_vote_link_applies_min_vote_before_normalizing():
    assert_allclose(VoteLink(min_vote=1).inverse(np.array([[-5.0, 3.0]])), [[0.25, 0.75]])
