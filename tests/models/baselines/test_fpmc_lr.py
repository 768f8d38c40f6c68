import numpy as np
import pytest

from tests.models.baselines.by_hand import fill, logits, loss, model_of, scores


@pytest.fixture(scope="module")
def model():
    model = model_of("fpmc-lr", d=1, region_km=20)
    fill(model.user, [2])
    fill(model.liked, [1, 0, 1, 5])
    fill(model.source, [3, -1])
    fill(model.destination, [0, 1, 0, 5])
    return model


def test_a_logit_is_the_users_taste_plus_the_last_places_transition(model):
    assert logits(model, [("b", 0), ("a", 1)], 2) == pytest.approx([2, 3, 2, 25])


def test_only_the_local_region_is_recommended(model):
    total = 2 + np.e
    assert scores(model, [("a", 1)], 2) == pytest.approx({"b": np.e / total, "a": 1 / total, "c": 1 / total})


def test_without_a_known_place_the_region_is_everywhere(model):
    assert next(iter(scores(model, [], 2))) == "d"


def test_the_loss_is_over_the_region_alone(model):
    assert loss(model, [("a", 1)], 2, target=1, drawn=[0, 3]) == pytest.approx(np.log(1 + np.exp(2 - 3)))
    assert loss(model, [("a", 1)], 2, target=3, drawn=[0, 1]) == 0
