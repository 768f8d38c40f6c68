import numpy as np
import tensorflow as tf

from dlan_tf.models.ranking import MISSED, Proposal, merge, outcomes

# Places 0 to 2 are public, 3 and 4 private, and 9 unknown.
KEY = tf.constant([[-1, 1, 3, 9, 1]])


def test_a_private_place_scores_only_out_of_the_users_own_history():
    scores = merge(KEY, Proposal(tf.constant([[0.1, 0.2, 0.05, 0.25, 0.4]])), public=3)
    np.testing.assert_allclose(scores, [[0.1, 0, 0.05, 0, 0, 0.25, 0, 0.2]])


def test_a_places_score_is_the_sum_over_its_visits():
    scores = merge(KEY, Proposal(tf.constant([[0.1, 0, 0.05]]), tf.constant([[0, 0.1, 0.2, 0.3, 0.15]])), public=3)
    np.testing.assert_allclose(scores, [[0.1, 0, 0.05, 0, 0, 0.2, 0.3, 0.25]])


def test_ties_go_against_the_target_and_an_unreachable_one_is_missed():
    scores = tf.constant([[0.2, 0, 0.05, 0, 0, 0.2, 0.3, 0.2]] * 6)
    result = outcomes(scores, tf.tile(KEY, [6, 1]), tf.constant([[9], [0], [1], [2], [4], [8]]))
    assert list(result["rank"]) == [1, 4, 4, 5, MISSED, MISSED]
    assert list(result["top_place"]) == [9] * 6


def test_an_unknown_place_in_the_history_hides_no_known_one():
    scores = merge(KEY, Proposal(tf.constant([[0.1, 0.2, 0.05, 0.25, 0.4]])), public=5)
    np.testing.assert_allclose(scores, [[0.1, 0, 0.05, 0, 0.4, 0, 0, 0.25, 0, 0.2]])
