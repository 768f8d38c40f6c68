import numpy as np
import pytest

from tests.models.baselines.by_hand import fill, logits, model_of, sigmoid

PLACES, BIASES = np.array([1, 0.5, -1, 2]), np.array([0, 1, 0, 0])


@pytest.mark.parametrize("name", ["stgn", "stgcn"])
def test_two_steps_through_the_gates(name):
    model = model_of(name, d=1)
    lstm, gates = model.lstm, model.lstm.rnn.cell.gates
    fill(model.place, PLACES)
    fill(model.bias, BIASES)
    lstm.to_gates.set_weights([np.array([[0.1, 0.2, 0.3, 0.4]]), np.zeros(4)])  # T1, T2, D1, D2
    lstm.to_cell.set_weights([np.array([[0.5, 0.6, 0.7, 0.8]])[:, :gates], np.full(gates, 0.1)])  # o, i, g, f
    lstm.rnn.cell.recurrent.assign(np.array([[1, 2, 3, 4]])[:, :gates])
    # The first of each is positive here, and must act as a negative one.
    lstm.slopes.assign(np.array([[1, 2, 0.3], [0.5, -1, 0.2]])[..., None])

    def step(h, c, x, time, distance):
        t1, t2 = sigmoid(0.1 * x + sigmoid(-time)), sigmoid(0.2 * x + sigmoid(2 * time))
        d1, d2 = sigmoid(0.3 * x + sigmoid(-0.5 * distance)), sigmoid(0.4 * x + sigmoid(-distance))
        o = sigmoid(0.5 * x + 0.1 + h + 0.3 * time + 0.2 * distance)
        i, g, f = sigmoid(0.6 * x + 0.1 + 2 * h), np.tanh(0.7 * x + 0.1 + 3 * h), sigmoid(0.8 * x + 1.1 + 4 * h)
        kept_now, kept = (f, f) if name == "stgn" else (1 - i * t1 * d1, 1 - i)
        return o * np.tanh(kept_now * c + i * t1 * d1 * g), kept * c + i * t2 * d2 * g

    h, c = step(0, 0, x=0.5, time=0, distance=0)
    h, c = step(h, c, x=-1, time=np.log(3), distance=np.log(15))
    h, _ = step(h, c, x=1, time=np.log(6), distance=np.log(16))
    assert logits(model, [("b", 30), ("c", 32), ("a", 37)], 40) == pytest.approx(h * PLACES + BIASES, abs=1e-4)
