"""Why this place: a score taken apart into the terms that the model added up."""

import numpy as np
import pandas as pd
import tensorflow as tf

from dlan_tf.data.columns import PLACE, TIME
from dlan_tf.data.preparing.catalog import EARTH_RADIUS_KM, Catalog
from dlan_tf.errors import InputError
from dlan_tf.inference.ranker import SIGNATURES, Ranker
from dlan_tf.inference.requests import Filters, QueryTime, as_texts, batches
from dlan_tf.models.graphs import traced
from dlan_tf.models.recommender import Recommender

TOP_VISITS = 3
_INPUTS = SIGNATURES["serving_default"]

Arrays = dict[str, np.ndarray]


class Explainer:
    """Explains a model whose `Proposal` gives each past check-in its chance of being repeated. Refuses any other."""

    def __init__(self, model: Recommender) -> None:
        self.model = model

    def columns(self, inputs: Arrays, poi_ids: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        """A row for each place in a signature's `(B, K)` answer to `inputs`, in the order of `to_frame`."""
        terms = _terms(self.model, inputs)
        query, rank = np.nonzero(poi_ids != b"")
        answered = as_texts(poi_ids[query, rank])
        visited, times = terms["poi_ids"], terms["times"]

        codes = pd.factorize(np.concatenate([answered, visited.ravel()]))[0]
        is_visit = codes[len(answered) :].reshape(visited.shape)[query] == codes[: len(answered), None]
        shares = np.where(is_visit, terms["repeat"][query] / scores[query, rank, None], 0)
        # The two passes through the model may differ in a float's last digits.
        revisit = shares.sum(axis=1).clip(max=1).round(4)
        columns = {
            "revisit_share": revisit,
            "discovery_share": 1 - revisit,
            "distance_km": _distance_km(self.model.catalog, visited, query, answered),
            "visits": is_visit.sum(axis=1),
        }
        for number in range(1, TOP_VISITS + 1):
            best = np.arange(len(query)), shares.argmax(axis=1)
            found = shares[best] > 0
            columns[f"visit_{number}"] = _as_times(times[query, best[1]]).where(found)
            columns[f"visit_{number}_share"] = np.where(found, shares[best].clip(max=1), np.nan)
            shares[best] = 0
        repeats, discovery = terms["repeat"].sum(axis=1)[query], terms["discovery"][query]
        elsewhere = (1 - repeats - discovery).clip(min=0)
        return pd.DataFrame(
            columns | {"query_revisit": repeats, "query_discovery": discovery, "query_elsewhere": elsewhere}
        )

    def no_rows(self) -> pd.DataFrame:
        """The columns, with their types, when there is nobody to answer."""
        inputs = {name: np.ones([1] * spec.shape.rank, spec.dtype.as_numpy_dtype) for name, spec in _INPUTS.items()}
        inputs |= {"user_id": np.array([""], object), "history_poi_ids": np.array([[""]], object)}
        return self.columns(inputs, np.empty((1, 0), object), np.empty((1, 0), np.float32))


def times_as_text(explained: pd.DataFrame) -> pd.DataFrame:
    """For CSV: ISO times, and an empty cell where pandas 2 would write "NaT"."""
    times = explained.select_dtypes("datetimetz")
    return explained.assign(**{name: times[name].dt.strftime("%Y-%m-%dT%H:%M:%SZ") for name in times})


def attention_weights(model: Recommender, check_ins: pd.DataFrame, at: QueryTime = None) -> pd.DataFrame:
    """For one user's clean check-ins, those that the model reads, oldest first.

    `repeat` is each one's chance of being repeated, and `head_1`, `head_2`, ... the attention that the query pays it.
    """
    terms = _terms(model, next(batches(check_ins, 1, at, Filters(), zone=model.catalog.main_zone)))
    if "attention" not in terms:
        raise InputError(f'the model "{model.name}" keeps no attention weights to draw. Use the model "dlan".')
    heads = {f"head_{number}": values for number, values in enumerate(terms["attention"][0], 1)}
    visited, times = terms["poi_ids"][0], _as_times(terms["times"][0])
    frame = pd.DataFrame({PLACE: visited, TIME: times, "repeat": terms["repeat"][0], **heads})
    return frame[visited != ""].reset_index(drop=True)


def _terms(model: Recommender, inputs: Arrays) -> Arrays:
    """What the model makes of the very window that the ranker cuts. Its check-ins are padded with an empty id."""

    def read(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        request = Ranker.of(model).request(inputs)
        context = model.context(request.window)
        state = model.encode(context)
        proposal = model.propose(context, state)
        if proposal.history is None:
            raise InputError(
                f'the model "{model.name}" scores all places in one step, so it has no revisit and discovery '
                'terms to explain, and no attention weights. Leave out --explain, or use the model "dlan".'
            )
        return {
            "poi_ids": request.poi_ids[:, -context.length :],
            "times": tf.cast(context.time, tf.int64) + model.catalog.origin,
            "repeat": proposal.history,
            "discovery": tf.reduce_sum(proposal.catalog, axis=1),
        } | ({"attention": state.attention[:, :, -1]} if hasattr(state, "attention") else {})

    Ranker.of(model)  # its tables are made outside the graph
    graph = model.graphs.get("terms", lambda: traced(read).get_concrete_function(**_INPUTS))
    terms = {name: x.numpy() for name, x in graph(**{name: tf.constant(inputs[name]) for name in _INPUTS}).items()}
    return terms | {"poi_ids": as_texts(terms["poi_ids"])}


def _as_times(unix_seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(unix_seconds.astype("datetime64[s]"), tz="UTC")


def _distance_km(catalog: Catalog, visited: np.ndarray, query: np.ndarray, poi_ids: np.ndarray) -> np.ndarray:
    """From the query's last known place, where the model takes the user to be. NaN if either end is unknown."""
    numbers = catalog.place_ids.get_indexer(visited.ravel()).reshape(visited.shape)[:, ::-1]
    here = numbers[np.arange(len(numbers)), (numbers >= 0).argmax(axis=1)][query]
    there = catalog.place_ids.get_indexer(poi_ids)
    chord = np.linalg.norm(catalog.position[:, here] - catalog.position[:, there], axis=0)
    km = 2 * EARTH_RADIUS_KM * np.arcsin((chord / (2 * EARTH_RADIUS_KM)).clip(max=1))
    return np.where((here >= 0) & (there >= 0), km, np.nan)
