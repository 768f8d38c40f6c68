from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dlan_tf import InputError, plots

PREDICTIONS = pd.DataFrame(
    {
        "part": ["test"] * 4 + ["validation"],
        "user_id": list("abcde"),
        "rank": pd.array([1, 5, None, 1, 1], "Int32"),
        "local_hour": [8, 9, 23, 23, 8],
        "history_length": [0, 4, 4, 9000, 0],
        "top_score": [0.22, 0.28, 0.25, 1.0, 0.5],
    }
)


def lines(figure):
    return {line.get_label(): line.get_xydata() for axes in figure.axes for line in axes.lines}


def test_accuracy_by_hour_counts_an_unreachable_place_as_a_miss():
    figure = plots.accuracy_by_hour(PREDICTIONS)
    np.testing.assert_allclose(lines(figure)["Acc@1"], [[9.1, 0.5], [23.1, 0.5]])
    np.testing.assert_allclose(lines(figure)["Acc@10"], [[8.9, 1], [22.9, 0.5]])
    assert [bar.get_height() for bar in figure.axes[1].patches] == [2, 2]


def test_accuracy_by_history_labels_the_lengths_that_occur():
    figure = plots.accuracy_by_history(PREDICTIONS)
    assert [label.get_text() for label in figure.axes[1].get_xticklabels()] == ["0", "1\N{EN DASH}4", "250+"]
    assert lines(figure)["Acc@10"][:, 1].tolist() == [1, 0.5, 1]


def test_calibration_sets_the_mean_score_against_the_accuracy():
    np.testing.assert_allclose(lines(plots.calibration(PREDICTIONS))["The model"], [[0.25, 1 / 3], [1, 1]])


def test_learning_curves_take_a_run_or_a_keras_history():
    run = SimpleNamespace(metrics={"epochs": [{"epoch": 3, "loss": 2.0, "val_acc@1": 0.25}]})
    fitted = SimpleNamespace(history={"loss": [2.0], "val_acc@1": [0.25]}, epoch=[2])
    for source in (run, fitted):
        assert lines(plots.learning_curves(source))["Acc@1"].tolist() == [[3, 0.25]]
    seldom = SimpleNamespace(history={"loss": [2.0, 1.0], "val_acc@1": [0.25]}, epoch=[0, 1])
    assert "Acc@1" not in lines(plots.learning_curves(seldom))


def test_a_notebook_can_show_a_figure():
    assert plots.calibration(PREDICTIONS)._repr_png_().startswith(b"\x89PNG")


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(InputError, match="no learning curve"):
        plots.learning_curves(SimpleNamespace(metrics={"epochs": []}))
    with pytest.raises(InputError, match='no queries in the part "train"'):
        plots.calibration(PREDICTIONS, "train")
    with pytest.raises(InputError, match="give a run"):
        plots.accuracy_by_hour("run")
