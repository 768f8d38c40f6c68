import numpy as np
import pytest

from tests.models.baselines.by_hand import fill, logits, loss, model_of

PLACES = np.array([1, 3, -1, 2])
VISITS = [("a", 0), ("b", 5)]


@pytest.fixture(scope="module")
def model():
    """The longest intervals of the catalog are 10 hours and 80 km."""
    model = model_of("stan", d=1, history=2, balanced_negatives=2)
    attention = model.attention
    fill(model.embedding.place, PLACES)
    for table in (model.embedding.user, model.embedding.hour_of_week):
        fill(table, [0])
    for dense, weight in zip(("to_query", "to_key", "to_value", "to_output"), (0, 0, 1, 1), strict=True):
        getattr(attention, dense).kernel.assign([[weight]])
    terms = [*attention.biases, model.time_term, model.distance_term]
    for term, ends in zip(terms, [(0, -2 * np.log(3)), (0, 0), (0, -1), (0, -8)], strict=True):
        term.ends.assign(np.reshape(ends, term.ends.shape))
    model.by_lag.assign(np.sqrt(2) * np.array([1, 0.5]))
    return model


def test_both_layers_weigh_the_intervals(model):
    # Five hours on, a weighs a third of b: S is 1, then 2.5. The query is 7 and 2 hours after them.
    from_a = 0.5 * 1.0 * (0.3 - 0.1 * np.array([0, 1, 15, 80]))
    from_b = 1.0 * 2.5 * (0.8 - 0.1 * np.array([1, 0, 14, 79]))
    assert logits(model, VISITS, 7) == pytest.approx(PLACES * (from_a + from_b), rel=1e-3)


def test_the_balanced_sampler_sets_the_target_against_a_few_places(model):
    values = np.exp(logits(model, VISITS, 7).astype(float))
    expected = -np.log(values[0] / (values[0] + values[2] + values[3]))
    assert loss(model, VISITS, 7, target=0, drawn=[2, 3, 1, 1]) == pytest.approx(expected, rel=1e-4)
