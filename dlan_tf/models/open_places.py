import numpy as np
from keras import ops

from dlan_tf.data.local_time import DAY
from dlan_tf.layers.base import Tensor, gather
from dlan_tf.layers.catalog_tensors import CatalogTensors


class OpenPlaces:
    """Which public places are open at a query's time, each by the clock of its own zone."""

    def __init__(self, tensors: CatalogTensors) -> None:
        self.tensors, catalog = tensors, tensors.catalog
        if (hours := catalog.hours) is None:
            return
        # Many places share a schedule and a zone, and are worked out once.
        pairs, pair = np.unique([hours.schedule, catalog.zone[: catalog.public]], axis=1, return_inverse=True)
        self.first_day, self.days = hours.first_day - catalog.origin // DAY, hours.dated.shape[1]
        tensors.hold(
            hours_of_place=pair.ravel(),
            hours_schedule=pairs[0],
            hours_zone=pairs[1],
            hours_weekly=hours.weekly.ravel(),
            hours_dated=np.append(hours.dated.ravel(), 0),
            hours_patterns=hours.patterns.ravel().astype(np.float32),
        )
        self.dated_schedules = len(hours.dated)

    def by_schedule(self, window: dict[str, Tensor]) -> Tensor:
        """`(B, n)`: whether each value of the table `hours_of_place` is open. Without a query time, all are."""
        tensors, time = self.tensors, window["query_time"][:, -1:]
        every_zone = np.arange(len(tensors.catalog.zones), dtype=np.int32)
        local = gather(tensors.local_seconds(time, every_zone), tensors.take("hours_zone")[0], axis=1)
        schedule, day = tensors.take("hours_schedule"), local // DAY
        since = day - self.first_day
        is_dated = (schedule > 0) & (schedule <= self.dated_schedules) & (since >= 0) & (since < self.days)
        dated = tensors.take("hours_dated", ops.where(is_dated, (schedule - 1) * self.days + since, 0))
        pattern = ops.where(is_dated, dated, tensors.take("hours_weekly", schedule * 7 + day % 7))
        is_open = (tensors.take("hours_patterns", pattern * 1440 + local % DAY // 60) > 0) | ~window["timed"][:, -1:]
        if tensors.catalog.time_step == DAY:  # a date with no hour
            is_open |= ops.equal(local % DAY, 0) | ops.equal(time % DAY, 0)
        return is_open
