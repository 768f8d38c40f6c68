import numpy as np
import pytest

from tests.models.baselines.by_hand import context_of, fill, logits, model_of


def test_the_long_term_attends_by_the_users_vector():
    model = model_of("plspl", d=1)
    fill(model.user, [np.log(2)])
    fill(model.place, [1, 3])
    fill(model.shares, [[-0.25, -0.25]])
    model.to_key.set_weights([np.array([[1], [0], [0], [0]]), np.zeros(1)])
    # The columns: each LSTM and its bias; then the long term's place, category, hour, weekday and bias.
    fill(model.next_place, [[9, 9, 9, 9, 1, 0, 0, 0, 0]])
    # a and b weigh 2 and 8.
    assert logits(model, [("a", 0), ("b", 1)], 2)[0] == pytest.approx(0.2 * 1 + 0.8 * 3)


def test_each_user_has_their_own_weights_for_the_three_parts():
    model = model_of("plspl", d=1)
    fill(model.shares, [[0.25, -0.05]])
    fill(model.next_place, np.eye(9)[[1, 3, 8]])
    assert logits(model, [("a", 0)], 1) == pytest.approx([0.5, 0.2, 0.3, 0])


def test_the_short_term_reads_one_session_and_no_padding():
    model, short = model_of("plspl", d=1), model_of("plspl", d=1, history=2)
    short.set_weights(model.get_weights())

    def state(model, places):
        return np.asarray(model.encode(context_of(model, [(p, h) for h, p in enumerate(places)], 40)))[0, 0]

    assert state(model, "ab") == pytest.approx(state(short, "ab"), abs=1e-6)
    first, second = state(model, "a" + "b" * 20), state(model, "c" + "b" * 20)
    assert first[:4] == pytest.approx(second[:4], abs=1e-7)
    assert first[4] != pytest.approx(second[4], abs=1e-7)
