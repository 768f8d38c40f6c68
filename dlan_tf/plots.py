"""Plots as plain functions that return a Matplotlib figure."""

from dlan_tf.evaluation.plots.accuracy import accuracy_by_history, accuracy_by_hour, calibration, learning_curves
from dlan_tf.evaluation.plots.maps import places_map
from dlan_tf.evaluation.plots.person import attention, history_map

__all__ = [
    "accuracy_by_history",
    "accuracy_by_hour",
    "attention",
    "calibration",
    "history_map",
    "learning_curves",
    "places_map",
]
