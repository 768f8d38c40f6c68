"""Asks held-out queries of the very graph that is served, with the filters and the position that a request can have."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from dlan_tf.data import disk
from dlan_tf.data.columns import USER
from dlan_tf.data.preparing.windows import Queries
from dlan_tf.data.texts import positions_in
from dlan_tf.evaluation.metrics import LISTED
from dlan_tf.inference.arguments import Request
from dlan_tf.inference.ranker import Ranker
from dlan_tf.inference.requests import Histories, as_texts, in_batches
from dlan_tf.models.recommender import Recommender

_BATCH = 256


def requests_of(queries: Queries, fields: Iterable[Request], with_time: bool = True) -> Iterable[Request]:
    """Each query with the history that it may see, and its further `fields`."""
    encoded, log = queries.encoded, queries.encoded.log
    histories = Histories(log)
    asked = zip(queries.rows, log.user_ids[log.user[queries.rows]], fields, strict=True)
    for _ in disk.parts(len(queries), _BATCH):
        for row, user, own in itertools.islice(asked, _BATCH):
            request = own | {USER: user, "query_time": int(log.time[row]) * with_time}
            yield histories.add_to(request, encoded.history_of(row))


def served_outcomes(ranker: Ranker, queries: Queries, requests: Iterable[Request], k: int) -> pd.DataFrame:
    """As `outcomes`, but a rank past `k` is missing. One place more is asked for, to see a tie across that edge."""
    log, catalog = queries.encoded.log, ranker.catalog
    answers = [ranker.answer(request | {"k": k + 1} for request in batch) for batch in in_batches(requests, _BATCH)]
    poi_ids, scores = map(np.concatenate, zip(*answers, strict=True))
    named = pd.Index(as_texts(poi_ids).ravel())
    places, in_log = (positions_in(ids, named).reshape(scores.shape) for ids in (catalog.place_ids, log.place_ids))
    score = (scores * (in_log == log.place[queries.rows, None])).sum(axis=1)
    rank = pd.Series((scores >= score[:, None]).sum(axis=1), dtype="Int32")
    top = np.where(places[:, 0] >= 0, places[:, 0], len(catalog) + in_log[:, 0])
    columns = {"score": score, "top_place": top, "top_score": scores[:, 0], LISTED: list(places[:, :k])}
    return pd.DataFrame({"rank": rank.where((score > 0) & (rank <= k))} | columns)


def degrees_of(queries: Queries) -> np.ndarray:
    """`(queries, 2)`: where each target is, by the catalog or else by its row. Zeros if neither says."""
    encoded, catalog, rows = queries.encoded, queries.encoded.catalog, queries.rows
    sent, place = encoded.sent(rows), encoded.place[rows]
    degrees = np.c_[sent["sent_latitude"], sent["sent_longitude"]].astype(float)
    known = place < len(catalog)
    degrees[known] = np.c_[catalog.latitude[place[known]], catalog.longitude[place[known]]]
    return degrees


def passes(model: Recommender, queries: Queries, fields: Sequence[Request]) -> np.ndarray:
    """Whether each query's filters let its target through. The graph judges it as the only check-in of a history."""
    histories, log, passed = Histories(queries.encoded.log), queries.encoded.log, []
    alone = (
        histories.add_to(own | {USER: log.user_ids[log.user[row]], "exclude_visited": 0}, np.array([row]))
        for row, own in zip(queries.rows, fields, strict=True)
    )
    for batch in in_batches(alone, model.query_batch):
        passed.append(Ranker.of(model).last_check_in_passes(batch))
    wants_new = np.array(["exclude_visited" in own for own in fields])
    return np.concatenate(passed) & (log.is_first_visit[queries.rows] | ~wants_new)
