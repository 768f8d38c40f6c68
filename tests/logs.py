"""Invented logs for tests."""

import dataclasses

import numpy as np
import pandas as pd

from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.privacy import Privacy
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.data.reading.reader import read_checkins

MONDAY = int(pd.Timestamp("2024-01-01T00:00Z").timestamp())


def log_of(rows, positions=None):
    """From (user, place, hours after a Monday's midnight UTC). A place is in Manhattan unless `positions` has it."""
    frame = pd.DataFrame(rows, columns=["user_id", "poi_id", "hours"])
    frame["timestamp"] = pd.to_datetime(MONDAY + (frame.pop("hours") * 3600).round().astype(int), unit="s", utc=True)
    number = pd.factorize(frame["poi_id"], sort=True)[0]
    default = np.c_[40.7 + number % 10 * 0.004, -74 + number // 10 * 0.004]
    chosen = [(positions or {}).get(place, spot) for place, spot in zip(frame["poi_id"], default, strict=True)]
    frame[["latitude", "longitude"]] = np.array(chosen)
    return read_checkins(frame)


def random_log(seed, rows=900):
    """Unsorted, with shared seconds and exact duplicates."""
    generator = np.random.default_rng(seed)
    users, places = generator.zipf(1.5, rows) % 9, generator.zipf(1.3, rows) % 40
    hours = generator.integers(0, 700, rows)
    return log_of([(f"u{u}", f"p{p}", h) for u, p, h in zip(users, places, hours, strict=True)])


def catalog_of(log, min_visitors=0):
    """With no threshold, every place is ranked."""
    return Catalog.of(SortedCheckIns.of(log), Privacy(min_visitors or 3), ranks_all=not min_visitors)


def haversine_km(first, second):
    (north, east), (other_north, other_east) = np.radians(first), np.radians(second)
    inner = np.sin((other_north - north) / 2) ** 2
    inner += np.cos(north) * np.cos(other_north) * np.sin((other_east - east) / 2) ** 2
    return 2 * 6371.0088 * np.arcsin(np.sqrt(inner))


def assert_same(first, second):
    for field in dataclasses.fields(first):
        np.testing.assert_array_equal(getattr(first, field.name), getattr(second, field.name), field.name)
