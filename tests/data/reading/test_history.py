import os
import warnings

import pandas as pd
import pytest

from dlan_tf.data.reading.history import UnknownPlacesWarning, read_history
from dlan_tf.data.reading.reader import SkippedRowsWarning, read_checkins
from dlan_tf.errors import InputError
from tests.logs import catalog_of, log_of

PLACES = {"york": (40.7, -74), "tokyo": (35.7, 139.7), "home": (48.85, 2.35)}
NOON_IN_UTC = {"york": 17, "tokyo": 3, "paris": 11}


@pytest.fixture(scope="module")
def catalog():
    visits = [(user, "york", 0) for user in "abcd"] + [(user, "tokyo", 30) for user in "abc"] + [("a", "home", 60)]
    return catalog_of(log_of(visits, PLACES), min_visitors=3)


def at_noon(rows):
    """From (user, place, day of January)."""
    frame = pd.DataFrame(rows, columns=["user_id", "poi_id", "timestamp"])
    return frame.assign(timestamp=[f"2024-01-{day:02} 12:00" for day in frame["timestamp"]])


def hours_of(cities):
    return [NOON_IN_UTC[city] for city in cities.split()]


def test_a_zone_is_the_places_else_the_nearest_rows_else_the_main_one(catalog):
    history = at_noon([("a", "new", 9), ("a", "york", 1), ("a", "tokyo", 8), ("a", "new", 2), ("b", "new", 8)])
    assert read_history(history, catalog).frame()["timestamp"].dt.hour.tolist() == hours_of(
        "tokyo york tokyo york york"
    )


def test_one_row_with_coordinates_leaves_the_others_their_zones(catalog):
    history = at_noon([("a", "tokyo", 1), ("a", "cafe", 5), ("a", "new", 6), ("a", "york", 9)])
    history.loc[1, ["latitude", "longitude", "category"]] = [48.85, 2.35, "Café"]
    found = read_history(history, catalog).frame()
    assert found["timestamp"].dt.hour.tolist() == hours_of("tokyo paris paris york")
    assert found["latitude"].fillna(-1).tolist() == [-1, 48.85, -1, -1]
    assert found["category"].tolist() == ["", "Café", "", ""]


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/fd")
def test_a_history_may_come_through_a_pipe(catalog):
    out, into = os.pipe()
    os.write(into, at_noon([("a", "york", 1), ("a", "tokyo", 8)]).to_csv().encode())
    os.close(into)
    assert read_history(f"/dev/fd/{out}", catalog).frame()["timestamp"].dt.hour.tolist() == hours_of("york tokyo")
    os.close(out)


def test_a_private_place_is_exactly_an_unknown_id(catalog):
    def seen(place):
        with pytest.warns(UnknownPlacesWarning, match="1 of the history's 1 check-ins") as caught:
            found = read_history(at_noon([("a", place, 1)]), catalog).frame()
        return found["timestamp"].dt.hour.tolist(), found.attrs, str(caught[0].message).replace(place, "?")

    assert seen("home") == seen("guessed")
    assert seen("home")[0] == hours_of("york")


def test_an_ordinary_share_of_unknown_places_gives_no_warning(catalog):
    with warnings.catch_warnings(action="error"):
        assert len(read_history(at_noon([("a", "york", 1), ("a", "home", 2), ("a", "new", 3)]), catalog)) == 3
        assert not len(read_history(at_noon([]), catalog))


@pytest.mark.parametrize("future", [6, 30, 70])
def test_many_rows_dated_2099_do_not_pass_for_the_end(future):
    log = log_of([("a", "x", hour) for hour in range(100)])
    log.loc[: future - 1, "timestamp"] += pd.DateOffset(years=75)
    assert read_checkins(log, max_skipped=1)["timestamp"].max() == pd.Timestamp("2024-01-05T03:00Z")
    if future > 20:
        with pytest.raises(InputError, match="a time in the future"):
            read_checkins(log)


def test_a_calendar_shifted_across_today_is_kept():
    log = log_of([("a", "x", 24 * day) for day in range(100)])
    log["timestamp"] += pd.Timestamp.now("UTC").floor("D") - log["timestamp"][50]
    assert len(read_checkins(log)) == 100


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
