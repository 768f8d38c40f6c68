from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from dlan_tf.data.globe import on_globe
from dlan_tf.data.local_time import CLOCK_WEEKS, WEEK
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.internals import ON_TENSORFLOW
from dlan_tf.layers.base import Layer, Tensor, as_float, gather
from dlan_tf.layers.geometry import squared_chords

MOST_LANDMARKS = 8192


class Runs(NamedTuple):
    """`(B, n)` runs of places, as `hold_in_runs` has laid them out. They stand for `(B, n * length)` places."""

    numbers: Tensor


def _integers() -> str:
    """TensorFlow keeps int32 variables on the host, where a program compiled for a GPU cannot read them."""
    if not ON_TENSORFLOW:
        return "int32"
    import tensorflow as tf

    return "int64" if tf.config.get_visible_devices("GPU") else "int32"


def joined_runs(values: Tensor) -> Tensor:
    """`(..., B, n, length)` to `(..., B, n * length)`."""
    *others, _, count, length = values.shape
    return ops.reshape(values, [*others, -1, (count or ops.shape(values)[-2]) * length])


class CatalogTensors(Layer):
    """A catalog's facts, for a graph to look up. `places`, `public`, `users` and `categories` are its sizes.

    They are variables, so that a large catalog does not become part of a compiled program. They are not stored with
    the weights, since the catalog is.
    """

    def __init__(self, catalog: Catalog, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.catalog, self.places, self.public = catalog, len(catalog), catalog.public
        self.users, self.categories = len(catalog.user_ids), len(catalog.categories)
        self.tables: dict[str, keras.Variable] = {}
        self.hold(
            position=catalog.position,
            visitors=catalog.visitors.astype(np.float32),
            check_ins=catalog.check_ins.astype(np.float32),
            category=np.append(catalog.category, self.categories),
            zone=catalog.zone,
            offsets=catalog.offsets.reshape(-1, 3),
        )
        if len(catalog.zones) > 1:
            # The busiest place in each tenth of a degree speaks for the time zone around it.
            cells = np.c_[catalog.latitude * 10, catalog.longitude * 10, catalog.zone][: max(catalog.shared, 1)].round()
            self.hold(landmarks=np.sort(np.unique(cells, axis=0, return_index=True)[1])[:MOST_LANDMARKS])

    def hold(self, **tables: np.ndarray) -> None:
        """Adds tables for `take`. A model may add its own while it creates its layers."""
        for name, values in tables.items():
            dtype = "float32" if values.dtype.kind == "f" else _integers()
            self.tables[name] = keras.Variable(np.asarray(values, dtype), None, dtype, False, autocast=False, name=name)

    def hold_in_runs(self, runs: np.ndarray, names: list[str]) -> None:
        """Copies tables in the order of `(runs, length)` places. A run is looked up as quickly as one place."""
        self.hold(**{f"{name}_in_runs": self.tables[name].numpy()[..., runs] for name in names if name in self.tables})

    def take(self, name: str, rows: Tensor | slice | Runs = slice(None), axis: int = 0) -> Tensor:
        """Rows of a table, in float32 or int32. A slice costs no gather, and stands for `(1, n)` rows."""
        if isinstance(rows, Runs):
            return joined_runs(self.take(f"{name}_in_runs", rows.numbers, axis))
        table = self.tables[name]
        if isinstance(rows, slice):
            values = ops.expand_dims(table[:, rows] if axis else table[rows], axis)
        else:
            values = gather(table, rows, axis=axis)
        return ops.cast(values, "int32") if table.dtype == "int64" else values

    def locate(self, places: Tensor | slice = slice(None)) -> Tensor:
        """`(3, *places.shape)`."""
        return self.take("position", places, axis=1)

    def at(self, latitude: Tensor, longitude: Tensor) -> Tensor:
        """`(3, B, n)`: the positions of `(B, n)` degrees. JAX has no float64 by default, and is a metre off."""
        exact = "float64" if ON_TENSORFLOW else "float32"
        position = on_globe(ops.cast(latitude, exact), ops.cast(longitude, exact), ops)
        return as_float(position - self.catalog.centre[:, :, None].astype(exact))

    def zone_at(self, position: Tensor) -> Tensor:
        """`(B, n)`: the time zone of the nearest places."""
        if "landmarks" not in self.tables:
            return ops.zeros_like(position[0], "int32")
        landmarks = self.take("landmarks")
        nearest = ops.argmin(squared_chords(position, self.locate(landmarks)), axis=2)
        return self.take("zone", self.take("landmarks", nearest))

    def local_seconds(self, time: Tensor, zone: Tensor) -> Tensor:
        """What the wall clock shows at times on the model's clock."""
        week = zone * (2 * CLOCK_WEEKS) + CLOCK_WEEKS + time // WEEK
        before, change, after = ops.unstack(self.take("offsets", week), axis=-1)
        return time + ops.where(time < change, before, after)
