"""What a model made of each held-out query."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from keras import ops

from dlan_tf.data.columns import PLACE, TIME, USER
from dlan_tf.data.local_time import local_hours
from dlan_tf.data.preparing.windows import Batch, Queries
from dlan_tf.evaluation.metrics import LISTED
from dlan_tf.models.ranking import MISSED
from dlan_tf.models.recommender import Recommender


def outcomes(model: Recommender, batches: Iterable[Batch], with_time: bool = True, k: int = 0) -> pd.DataFrame:
    """`rank` (missing if the model cannot reach the target), `score`, `top_place` and `top_score` of each query.

    With `k`, its best places are `listed` too.
    """
    names = "rank", "score", "top_place", "top_score", *[LISTED] * bool(k)
    parts: dict[str, list[np.ndarray]] = {name: [] for name in names}
    for window, target in batches:
        asked = np.asarray(target["place"])[:, -1] >= 0
        batch = model.outcomes(window | {"timed": np.asarray(window["timed"]) & with_time}, target, k)
        for name, values in parts.items():
            values.append(ops.convert_to_numpy(batch[name])[asked])
    columns = {name: np.concatenate(values or [np.empty(0, np.int32)]) for name, values in parts.items()}
    frame = pd.DataFrame({name: values if values.ndim == 1 else list(values) for name, values in columns.items()})
    return frame.assign(rank=frame["rank"].astype("Int32").mask(frame["rank"] == MISSED))


def describe(queries: Queries) -> pd.DataFrame:
    """Who went where and when, after how many check-ins, and whether for the first time or twice running."""
    encoded, rows = queries.encoded, queries.rows
    log, catalog = encoded.log, encoded.catalog
    last, seen = encoded.seen(rows, 1)
    place = encoded.place[rows]
    hours = local_hours(encoded.time[rows], catalog.zone[place * (place < len(catalog))], catalog.offsets)
    return pd.DataFrame(
        {
            USER: log.user_ids[log.user[rows]],
            TIME: pd.to_datetime(log.time[rows], unit="s", utc=True),
            PLACE: log.place_ids[log.place[rows]],
            "local_hour": (hours % 24).astype(np.int32),
            "history_length": seen.astype(np.int32),
            "first_visit": log.is_first_visit[rows],
            "repeat": (seen > 0) & (log.place[rows] == log.place[last[:, 0]]),
        }
    )
