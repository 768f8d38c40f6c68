"""`recommend` on a Spark DataFrame. Each executor runs the model's own graph on its share of the users."""

import functools
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dlan_tf.data.columns import CATEGORY, LATITUDE, PLACE, TIME, USER
from dlan_tf.data.reading.headers import GEOMETRY, LOG_COLUMNS, Wanted
from dlan_tf.data.reading.history import read_history
from dlan_tf.data.reading.reader import read_checkins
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
    wanted, names = Wanted(LOG_COLUMNS, [USER, PLACE, TIME], dict(columns or {})), history.columns
    found = wanted.positions(names, "the history")
    if LATITUDE not in found and (shapes := wanted.candidates(GEOMETRY, names)):
        found[GEOMETRY] = shapes[0]
    headers = {field: names[index] for field, index in found.items()}
    chosen = {field: history["`{}`".format(name.replace("`", "``"))] for field, name in headers.items()}
    asked = ArgumentsByUser([], model.catalog.main_zone, k=k, at=at, **arguments)
    sent = (row[0] for field in {CATEGORY} & set(chosen) for row in history.select(chosen[field]).distinct().collect())
    check_categories(model.catalog, asked, sent)

    empty = recommend(model, pd.DataFrame(columns=[USER, PLACE, TIME]), explain=explain)
    schema = ", ".join(f"{name} {_TYPES.get(str(dtype), 'string')}" for name, dtype in empty.dtypes.items())
    with tempfile.TemporaryDirectory() as folder:
        model.copy().save(file := Path(folder, "model.keras"))
        content = history.sparkSession.sparkContext.broadcast(file.read_bytes())
    answer = functools.partial(_answers, _Task(uuid.uuid4().hex, content, type(model), headers, asked, explain))
    by_user = history.select(*chosen.values()).repartition(chosen[USER]).sortWithinPartitions(chosen[USER])
    # Spark cannot hand over a column with a dot in its name.
    return by_user.toDF(*headers).mapInArrow(answer, schema)


class _Task(NamedTuple):
    key: str
    content: Any  # the broadcast bytes of the model's file
    kind: type
    headers: dict[str, str]
    asked: ArgumentsByUser
    explain: bool

    def model(self) -> Recommender:
        if self.key not in _loaded:  # Spark keeps a Python worker from one task to the next
            _loaded.clear()
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "model.keras")).write_bytes(self.content.value)
                _loaded[self.key] = load_model(file, self.kind)
        return _loaded[self.key]


def _answers(task: _Task, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    # The user's own headers may say more than the fields' names, as `utcTimestamp` does.
    read = functools.partial(read_checkins, columns=task.headers)
    types = {"string": pa.string(), "timestamp": pa.timestamp("us", "UTC")}
    for table in _whole_users(batches):
        model, rows = task.model(), table.to_pandas(integer_object_nulls=True).rename(columns=task.headers)
        requests = Requests(read_history(rows, model.catalog, read), None, None, task.asked)
        for frame in recommend_in_parts(model, requests, task.explain):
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
