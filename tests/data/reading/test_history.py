import pandas as pd
import pytest

from dlan_tf.data.reading.history import read_history
from dlan_tf.data.reading.reader import SkippedRowsWarning, read_checkins
from tests.logs import catalog_of, log_of


def test_a_time_with_no_zone_is_local_at_its_place_in_the_catalog():
    log = log_of(
        [("a", "york", 0), ("b", "york", 1), ("a", "tokyo", 30)], {"york": (40.7, -74), "tokyo": (35.7, 139.7)}
    )
    history = pd.DataFrame({"user_id": "a", "poi_id": ["york", "tokyo", "new"], "timestamp": "2024-01-05 12:00"})
    assert read_history(history, catalog_of(log))["timestamp"].dt.hour.tolist() == [17, 3, 17]


def test_a_stray_time_in_the_future_is_skipped_and_a_shifted_calendar_is_not():
    log = log_of([("a", "x", hour) for hour in range(40)])
    log.loc[3, "timestamp"] = pd.Timestamp("2199-12-31T00:00Z")
    with pytest.warns(SkippedRowsWarning, match=r"skipped 1: a time in the future \(first on line 4\)"):
        assert len(read_checkins(log)) == 39
    assert len(read_checkins(log.drop(3).assign(timestamp=log["timestamp"].drop(3) + pd.Timedelta(days=60_000)))) == 39


def test_far_off_rows_do_not_move_the_models_clock():
    catalog = catalog_of(
        log_of([*(("a", "x", hour) for hour in range(7)), *(("a", "x", 700_000 + i) for i in range(3))])
    )
    assert pd.Timestamp(catalog.origin, unit="s") == pd.Timestamp("2024-01-01")
