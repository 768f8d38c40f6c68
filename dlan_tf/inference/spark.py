"""`recommend` on a Spark DataFrame. Each executor runs the model's own graph on its share of the users."""

import functools
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data.columns import CATEGORY, PLACE, TIME, USER
from dlan_tf.data.reading.headers import LOG_COLUMNS, Wanted
from dlan_tf.data.reading.history import read_history
from dlan_tf.inference.by_user import ArgumentsByUser
from dlan_tf.inference.recommend import check_categories, recommend, recommend_in_parts
from dlan_tf.inference.requests import Requests
from dlan_tf.models.recommender import Recommender
from dlan_tf.models.saving import load_model

PART_ROWS = 200_000
_TYPES = {"int64": "bigint", "float32": "float", "float64": "double", "datetime64[s, UTC]": "timestamp"}
_loaded: dict[str, Recommender] = {}


def recommend_spark(
    model: Recommender | str | os.PathLike[str],
    history: Any,
    k: Any = None,
    at: Any = None,
    *,
    listings: Any = None,
    explain: bool = False,
    columns: Mapping[str, str] | None = None,
    **arguments: Any,
) -> Any:
    """The rows of `recommend` for every user of a Spark DataFrame, as another one. The executors need this package.

    Args:
        model: A model, a run folder or a `.keras` file. It is broadcast, so only the driver needs the file.
        history: Check-ins. Each user's rows must fit in an executor's memory.
        columns: The name of any column that is not recognised, as in `{"poi_id": "shop"}`.
        k, at, listings, explain, arguments: As for `recommend`, but for `users`: filter the history instead.
    """
    model = (model if isinstance(model, Recommender) else load_model(model)).served(listings)
    found = Wanted(LOG_COLUMNS, [USER, PLACE, TIME], dict(columns or {})).positions(history.columns, "the history")
    history = history.toDF(*map(str, range(len(history.columns)))).select(*(str(index) for index in found.values()))
    history, asked = history.toDF(*found), ArgumentsByUser([], model.catalog.main_zone, k=k, at=at, **arguments)
    sent = (row[0] for name in {CATEGORY} & set(found) for row in history.select(name).distinct().collect())
    check_categories(model.catalog, asked, sent)

    empty = recommend(model, pd.DataFrame(columns=[USER, PLACE, TIME]), explain=explain)
    schema = ", ".join(f"{name} {_TYPES.get(str(dtype), 'string')}" for name, dtype in empty.dtypes.items())
    with tempfile.TemporaryDirectory() as folder:
        model.copy().save(file := Path(folder, "model.keras"))
        content = history.sparkSession.sparkContext.broadcast(file.read_bytes())
    answer = functools.partial(_answers, uuid.uuid4().hex, content, type(model), asked, explain)
    return history.repartition(USER).sortWithinPartitions(USER).mapInArrow(answer, schema)


def _answers(
    key: str, content: Any, kind: type, asked: ArgumentsByUser, explain: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for table in _whole_users(batches):
        if key not in _loaded:  # Spark keeps a Python worker from one task to the next
            _loaded.clear()
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "model.keras")).write_bytes(content.value)
                _loaded[key] = load_model(file, kind)
        model = _loaded[key]
        check_ins = read_history(table.to_pandas(integer_object_nulls=True), model.catalog)
        for frame in recommend_in_parts(model, Requests(check_ins, None, None, asked), explain):
            types = {"string": pa.string(), "timestamp": pa.timestamp("us", "UTC")}
            arrays = [pa.array(frame[name], types.get(_TYPES.get(str(frame[name].dtype), "string"))) for name in frame]
            yield from pa.table(arrays, list(frame)).to_batches()


def _whole_users(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """From batches that are sorted by user, tables that split no user's rows."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(map(len, waiting)) >= PART_ROWS:
            table = pa.Table.from_batches(waiting)
            if (start := pc.index(table[USER], table[USER][-1]).as_py()) > 0:
                yield table[:start]
                waiting = table[start:].to_batches()
    if waiting:
        yield pa.Table.from_batches(waiting)
