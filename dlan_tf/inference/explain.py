"""Why this place: a score taken apart into the terms that the model added up."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from dlan_tf.data.columns import COORDINATES, PLACE, TIME, USER
from dlan_tf.data.globe import EARTH_RADIUS_KM, on_globe
from dlan_tf.errors import InputError
from dlan_tf.inference.arguments import QueryTime, Request
from dlan_tf.inference.checks import checked_fields
from dlan_tf.inference.places import describe_places
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Requests, as_texts
from dlan_tf.inference.signatures import examples
from dlan_tf.models.dlan import DefaultDLAN
from dlan_tf.models.dlan.reasons import REASONS, reasons
from dlan_tf.models.graphs import traced
from dlan_tf.models.recommender import Recommender

TOP_VISITS = 3
_BATCH_ROWS = 2048

Arrays = dict[str, np.ndarray]


def explained(
    model: Recommender, requests: Sequence[Request], answers: pd.DataFrame, history: pd.DataFrame
) -> pd.DataFrame:
    """The described answers to some requests, with the columns that say why."""
    query = pd.Index([request[USER] for request in requests]).get_indexer(answers[USER])
    size = int(np.clip(_BATCH_ROWS // answers["rank"].to_numpy().max(initial=1), 1, model.query_batch))
    parts = [
        _columns(model, requests[start : start + size] or [{}], answers[query // size == start // size], history)
        for start in range(0, len(requests) or 1, size)
    ]
    return answers.join(pd.concat(parts))


def _columns(
    model: Recommender, requests: Sequence[Request], rows: pd.DataFrame, history: pd.DataFrame
) -> pd.DataFrame:
    catalog, answered, rank = model.catalog, rows[PLACE].to_numpy(object), rows["rank"].to_numpy() - 1
    query = pd.Index([request.get(USER) for request in requests]).get_indexer(rows[USER])
    places = np.zeros((len(requests), rank.max(initial=0) + 1), np.int32)
    places[query, rank] = catalog.place_ids[: catalog.public].get_indexer(answered).clip(min=0)
    terms = _terms(model, requests, places)
    visited, times = terms["poi_ids"], terms["times"]

    codes = pd.factorize(np.concatenate([answered, visited.ravel()]))[0]
    is_visit = codes[len(answered) :].reshape(visited.shape)[query] == codes[: len(answered), None]
    shares = np.where(is_visit, terms["repeat"][query] / rows["score"].to_numpy()[:, None], 0)
    # The two passes through the model may differ in a float's last digits.
    revisit = shares.sum(axis=1).clip(max=1).round(4)

    def at_entries(entries: np.ndarray) -> pd.DataFrame:
        return describe_places(catalog, rows[[USER]].assign(**{PLACE: visited[query, entries]}), history)

    here = at_entries(visited.shape[1] - 1 - terms["located"][query, ::-1].argmax(axis=1))
    columns: dict[str, Any] = {"revisit_share": revisit, "discovery_share": 1 - revisit}
    columns |= {"distance_km": _kilometres(here, rows), "visits": is_visit.sum(axis=1)}
    for number in range(1, TOP_VISITS + 1):
        best = np.arange(len(query)), shares.argmax(axis=1)
        found = shares[best] > 0
        columns[f"visit_{number}"] = _as_times(times[query, best[1]]).where(found)
        columns[f"visit_{number}_share"] = np.where(found, shares[best].clip(max=1), np.nan)
        shares[best] = 0
    repeats, discovery = terms["repeat"].sum(axis=1)[query], terms["discovery"][query]
    columns |= {"query_revisit": repeats, "query_discovery": discovery}
    columns["query_elsewhere"] = (1 - repeats - discovery).clip(min=0)
    if "reason" in terms:
        kind = np.where(is_visit.any(axis=1), "revisit", np.array(list(REASONS))[terms["reason"][query, rank]])
        columns |= _reasons(kind, rows, at_entries(terms["reason_entry"][query, rank]), columns["visits"])
    return pd.DataFrame(columns, rows.index)


def _reasons(kinds: np.ndarray, rows: pd.DataFrame, because: pd.DataFrame, visits: np.ndarray) -> dict[str, Any]:
    """`reason` for a program, `reason_poi_id` for the user's place that it refers to, and `reason_text` for people."""

    def labels(table: pd.DataFrame, name: str) -> np.ndarray:
        return table.reindex(columns=[name])[name].to_numpy(object, na_value="")

    templates = {kind: reason.text for kind, reason in REASONS.items()} | {"revisit": "Visited {visits}"}
    own = zip(labels(because, "name"), labels(because, "category"), because[PLACE], strict=True)
    names = [name or (f"the {category} you went to" if category else poi_id) for name, category, poi_id in own]
    texts = [
        templates[kind].format(place=name, category=category, visits=f"{count} times" if count > 1 else "once")
        for kind, name, category, count in zip(kinds, names, labels(rows, "category"), visits, strict=True)
    ]
    refers = np.array(["{place}" in templates[kind] for kind in kinds], bool)
    columns = {"reason": kinds, "reason_poi_id": np.where(refers, because[PLACE], ""), "reason_text": texts}
    return {name: pd.Series(values, rows.index, dtype=str) for name, values in columns.items()}


def times_as_text(explained: pd.DataFrame) -> pd.DataFrame:
    """For CSV: ISO times, and an empty cell where pandas 2 would write "NaT"."""
    times = explained.select_dtypes("datetimetz")
    return explained.assign(**{name: times[name].dt.strftime("%Y-%m-%dT%H:%M:%SZ") for name in times})


def attention_weights(model: Recommender, check_ins: pd.DataFrame, at: QueryTime = None) -> pd.DataFrame:
    """For one user's clean check-ins, those that the model reads, oldest first.

    `repeat` is each one's chance of being repeated, and `head_1`, `head_2`, ... the attention that the query pays it.
    """
    if not isinstance(model, DefaultDLAN):
        raise InputError(f'the model "{model.name}" keeps no attention weights to draw. Use the model "dlan".')
    requests = list(Requests(check_ins, None, model.catalog.main_zone, at=at))
    terms = {name: values[0] for name, values in _terms(model.served(), requests, np.zeros((1, 1), np.int32)).items()}
    heads = {f"head_{number}": values for number, values in enumerate(terms["attention"], 1)}
    frame = pd.DataFrame({PLACE: terms["poi_ids"], TIME: _as_times(terms["times"]), "repeat": terms["repeat"], **heads})
    return frame[frame[PLACE] != ""].reset_index(drop=True)


def _terms(model: Recommender, requests: Sequence[Request], places: np.ndarray) -> Arrays:
    """What the model makes of the very window that the ranker cuts, and its reasons for `(B, K)` public places."""
    ranker = Ranker.of(model)

    def read(inputs: tf.Tensor, places: tf.Tensor) -> dict[str, tf.Tensor]:
        query = ranker.query(checked_fields("recommend", {"inputs": inputs}))
        context, state = model.asked(query.window, query.narrowing)
        proposal = model.proposal(context, state)
        if proposal.history is None:
            raise InputError(
                f'the model "{model.name}" scores all places in one step, so it has no revisit and discovery '
                'terms to explain. Leave out explain (--explain), or use the model "dlan".'
            )
        terms = {
            "poi_ids": query.own.poi_ids()[:, -context.length :],
            "times": tf.cast(query.window["time"][:, -context.length :], tf.int64) + model.catalog.origin,
            "located": context.located,
            "repeat": proposal.history,
            "discovery": tf.reduce_sum(proposal.catalog, axis=1),
        }
        if isinstance(model, DefaultDLAN):
            terms["attention"] = state.attention[:, :, -1]
            terms["reason"], terms["reason_entry"] = reasons(model.discovery, context, state.discovery, places)
        return terms

    specs = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, None], tf.int32)
    graph = model.graphs.get("terms", lambda: traced(read).get_concrete_function(*specs))
    terms = {
        name: x.numpy() for name, x in graph(tf.constant(examples(requests)["inputs"]), tf.constant(places)).items()
    }
    return terms | {"poi_ids": as_texts(terms["poi_ids"])}


def _as_times(unix_seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(unix_seconds.astype("datetime64[s]"), tz="UTC")


def _kilometres(first: pd.DataFrame, second: pd.DataFrame) -> np.ndarray:
    """NaN if either end has no position."""
    one, other = (on_globe(*table[list(COORDINATES)].to_numpy(float).T) for table in (first, second))
    return 2 * EARTH_RADIUS_KM * np.arcsin((np.linalg.norm(one - other, axis=0) / (2 * EARTH_RADIUS_KM)).clip(max=1))
