import numpy as np
import pytest

from tests.models.baselines.by_hand import fill, logits, loss, model_of


@pytest.fixture(scope="module")
def model():
    model = model_of("prme", d=1)
    fill(model.user, [1])
    fill(model.liked, [1, 2, 3, 0])  # squared distances from the user: 0, 1, 4, 1
    fill(model.sequential, [1, 1, 2, 3])  # from a: 0, 0, 1, 4
    return model


def test_within_six_hours_both_spaces_count_times_the_geographic_weight(model):
    expected = [0, -(2**0.25) * 0.2, -2 * (0.8 + 0.8), -3 * (0.2 + 3.2)]
    assert logits(model, [("a", 0)], 6) == pytest.approx(expected, abs=1e-3)
    assert logits(model, [("a", 0)], 99, timed=False) == pytest.approx(expected, abs=1e-3)


def test_later_the_users_taste_alone_counts(model):
    assert logits(model, [("a", 0)], 6.1) == pytest.approx([0, -1, -4, -1])


def test_the_loss_is_pairwise(model):
    expected = (np.log(1 + np.exp(1)) + np.log(1 + np.exp(-3))) / 2
    assert loss(model, [("a", 0)], 7, target=1, drawn=[0, 2]) == pytest.approx(expected)
