"""What a model made of each held-out query."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from keras import ops

from dlan_tf.data.columns import PLACE, TIME, USER
from dlan_tf.data.local_time import local_hours
from dlan_tf.data.preparing.ordering import first_of_each
from dlan_tf.data.preparing.windows import Batch, Queries
from dlan_tf.models.ranking import MISSED
from dlan_tf.models.recommender import Recommender
from dlan_tf.progress import SILENT, Progress


def outcomes(model: Recommender, batches: Iterable[Batch], with_time: bool = True) -> pd.DataFrame:
    """`rank` (missing if the model cannot reach the target), `score`, `top_place` and `top_score` of each query."""
    parts: dict[str, list[np.ndarray]] = {name: [] for name in ("rank", "score", "top_place", "top_score")}
    for window, target in batches:
        asked = np.asarray(target["place"])[:, -1] >= 0
        batch = model.outcomes(window | {"timed": np.asarray(window["timed"]) & with_time}, target)
        for name, values in parts.items():
            values.append(ops.convert_to_numpy(batch[name])[asked])
    frame = pd.DataFrame({name: np.concatenate(values or [np.empty(0, np.int32)]) for name, values in parts.items()})
    return frame.assign(rank=frame["rank"].astype("Int32").mask(frame["rank"] == MISSED))


def describe(queries: Queries) -> pd.DataFrame:
    """Who went where and when, after how many check-ins, and whether for the first time or twice running."""
    encoded, rows = queries.encoded, queries.rows
    log, catalog = encoded.log, encoded.catalog
    unseen = log.tied_before[rows]
    is_first = np.zeros(len(log), bool)
    is_first[first_of_each(log.user.astype(np.int64) * len(log.place_ids) + log.place)] = True
    place = encoded.place[rows]
    hours = local_hours(encoded.time[rows], catalog.zone[place * (place < len(catalog))], catalog.offsets)
    return pd.DataFrame(
        {
            USER: log.user_ids[log.user[rows]],
            TIME: pd.to_datetime(log.time[rows], unit="s", utc=True),
            PLACE: log.place_ids[log.place[rows]],
            "local_hour": (hours % 24).astype(np.int32),
            "history_length": log.step[rows] - unseen,
            "first_visit": is_first[rows],
            "repeat": (log.step[rows] > unseen) & (log.place[rows] == log.place[rows - unseen - 1]),
        }
    )


def predict(model: Recommender, queries: Queries, progress: Progress = SILENT, label: str = "Scoring") -> pd.DataFrame:
    """One row a query. Columns that end in `_without_time` are the outcome with the query time withheld."""

    def run(with_time: bool) -> pd.DataFrame:
        batches = queries.batches(model.query_batch)
        frame = outcomes(model, progress.bar(label, -(-len(queries) // model.query_batch), "batch", batches), with_time)
        frame["top_poi_id"] = queries.encoded.place_ids(frame.pop("top_place").to_numpy())
        return frame

    timed = run(True)
    untimed = run(False) if model.uses_query_time else timed
    return pd.concat([describe(queries), timed, untimed.add_suffix("_without_time")], axis=1)
