"""A street of four places, for working out scores by hand."""

import keras
import numpy as np

from dlan_tf.data.globe import EARTH_RADIUS_KM
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.preparing.windows import Encoded, Queries
from dlan_tf.models import ranking
from dlan_tf.models.registry import create_model
from tests.logs import catalog_of, log_of

# Kilometres north along the meridian of Accra, where the clocks show UTC. The catalog has them in this order.
STREET = {"a": 0, "b": 1, "c": 15, "d": 80}
POSITIONS = {place: (5.6 + np.degrees(km / EARTH_RADIUS_KM), -0.2) for place, km in STREET.items()}


def model_of(name, **settings):
    """One user, who went to a 4 times, b 3 times, c twice and d once, over 10 hours."""
    rows = [("ann", place, hour) for hour, place in zip([*range(9), 10], "aaaabbbccd", strict=True)]
    return create_model(name, catalog_of(log_of(rows, POSITIONS)), **settings)


def fill(table, rows):
    """The remaining rows, the unknown's among them, are zero."""
    values = np.zeros(table.vectors.shape, np.float32)
    values[: len(rows)] = np.reshape(rows, (len(rows), -1))
    table.vectors.assign(values)


def query(model, visits, hour, timed=True):
    """The window of a query at an hour, after (place, hour) visits, and what names its places."""
    log = log_of([("ann", place, at) for place, at in [*visits, ("a", hour)]], POSITIONS)
    encoded = Encoded.of(SortedCheckIns.of(log), model.catalog)
    window, _ = next(Queries(encoded, np.array([len(visits)])).batches(1))
    return keras.tree.map_structure(keras.ops.convert_to_tensor, window | {"timed": np.array([[timed]])}), encoded


def context_of(model, visits, hour, timed=True):
    return model.context(query(model, visits, hour, timed)[0])


def logits(model, visits, hour, timed=True):
    context = context_of(model, visits, hour, timed)
    return np.asarray(model.match(context, model.encode(context), model.all_places()))[0, 0]


def loss(model, visits, hour, target, drawn):
    """Places are numbers here. The draws are repeated to fill the 64 of a window."""
    context = context_of(model, visits, hour)
    targets = {"place": np.int32([[target]]), "uniform": np.resize(np.int32(drawn), (1, 64))}
    targets = keras.tree.map_structure(keras.ops.convert_to_tensor, targets)
    return float(model.query_losses(context, model.encode(context), targets)[0, 0])


def scores(model, visits, hour, timed=True):
    """Each candidate's score by its id, best first."""
    window, encoded = query(model, visits, hour, timed)
    values = np.asarray(model(window))[0]
    columns = np.argsort(-values)[: np.count_nonzero(values)].astype(np.int32)
    places = np.asarray(ranking.places_at(columns[None], window["place"], model.catalog.public))[0]
    return dict(zip(encoded.place_ids(places), values[columns].tolist(), strict=True))


def sigmoid(values):
    return 1 / (1 + np.exp(-np.asarray(values)))
