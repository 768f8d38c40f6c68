"""The metrics that Keras's `fit` and `evaluate` log on held-out queries."""

from collections.abc import Iterable
from typing import Any

import keras
from keras import ops

from dlan_tf.errors import InputError
from dlan_tf.layers.base import Tensor, as_float
from dlan_tf.metrics import GAINS, kind_and_k, metric_names, metric_values
from dlan_tf.models import ranking

ALWAYS_LOGGED = ("acc@1", "acc@5", "acc@10", "mrr@20")


class LoggedMetrics:
    """`added` are those of `compile(metrics=...)`: names such as `ndcg@5`, or anything that Keras takes for a metric.

    Keras's get each query's scores as `y_pred`, and the column of its target as `y_true`. Each metric is made anew
    here, so that its variables belong to the current strategy.
    """

    def __init__(self, added: Iterable[Any] = ()) -> None:
        added = list(added)
        names = metric_names([*ALWAYS_LOGGED, *filter(_is_name, added)])
        if others := [name for name in names if kind_and_k(name)[0] not in GAINS]:
            raise InputError(f"{others[0]} is no mean over queries. Ask `dlan_tf.evaluate` for it.")
        self.of_ranks = [keras.metrics.Mean(name=name) for name in names]
        self.of_scores = [_keras_metric(metric) for metric in added if not _is_name(metric)]

    def update(self, outcomes: dict[str, Tensor], target: dict[str, Tensor]) -> None:
        weight = target["weight"][:, -1]
        for metric in self.of_ranks:
            metric.update_state(metric_values(metric.name, as_float(outcomes["rank"]), ops), weight)
        for metric in self.of_scores:
            metric.update_state(
                *ranking.as_classes(outcomes["scores"], outcomes["key"], target["place"][:, -1:]), weight
            )

    def get_config(self) -> list[Any]:
        names = [metric.name for metric in self.of_ranks[len(ALWAYS_LOGGED) :]]
        return names + [keras.saving.serialize_keras_object(metric) for metric in self.of_scores]


def _is_name(metric: Any) -> bool:
    return isinstance(metric, str) and "@" in metric


def _keras_metric(metric: Any) -> keras.Metric:
    if metric in ("accuracy", "acc"):
        return keras.metrics.SparseCategoricalAccuracy(name=metric)
    metric = keras.metrics.get(metric)
    if isinstance(metric, keras.Metric):
        return type(metric).from_config(metric.get_config())
    return keras.metrics.MeanMetricWrapper(metric, name=metric.__name__)
