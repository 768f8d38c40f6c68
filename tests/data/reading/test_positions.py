import numpy as np
import pandas as pd
import pytest

from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.errors import InputError


def log(rows):
    frame = pd.DataFrame(rows, columns=["user_id", "poi_id", "latitude", "longitude"])
    return frame.assign(timestamp="2024-01-17 12:00")


def test_a_row_with_no_sound_coordinates_takes_its_places():
    rows = [("u", "p", *spot) for spot in [(None, None), (0, 0), (999, 999), (40.7, -74.0)]] + [("u", "q", None, None)]
    found = read_checkins(log(rows))
    assert found[["latitude", "longitude"]].to_numpy().tolist() == [[40.7, -74.0]] * 4
    assert found.attrs["summary"]["skipped"] == {"no_coordinates": {"count": 1, "first_line": 5}}
    assert found.attrs["summary"]["notes"] == ["3 rows took their place's coordinates from its other rows"]


def test_a_place_on_the_date_line_stays_there():
    found = read_checkins(log([("u", "p", -16.8, 179.999), ("u", "p", -16.8, -179.999), ("u", "p", None, None)]))
    assert found.longitude.abs().tolist() == [179.999] * 3
    assert set(found.timestamp) == {pd.Timestamp("2024-01-17T00:00Z")}


@pytest.mark.parametrize("flipped", [["longitude"], ["latitude"], ["latitude", "longitude"]])
def test_a_few_wrong_signs_change_nothing(flipped):
    city = synthetic_city(20, 300, 600)
    saved = city.assign(timestamp=city.timestamp.dt.tz_convert("America/Chicago").dt.tz_localize(None))
    rows = np.random.default_rng(0).choice(len(city), 30, replace=False)
    assert (city.poi_id.value_counts()[city.poi_id[rows]] == 1).any()
    saved.loc[rows, flipped] *= -1
    found = read_checkins(saved)
    pd.testing.assert_frame_equal(found, city)
    assert found.attrs["summary"]["notes"] == ["30 rows had a wrong sign in their coordinates, which was put right"]


def test_one_stray_row_of_a_place_keeps_its_time():
    found = read_checkins(log([("u", "p", 40.7, -74.0), ("u", "p", 48.8, 2.3), ("u", "p", 40.7, -74.01)]))
    assert set(found.timestamp) == {pd.Timestamp("2024-01-17T17:00Z")}


def test_real_places_that_mirror_each_other_stay():
    paris = [("u", "paris", 48.85, 2.35)] * 9 + [("u", "saint-malo", 48.65, -2.02)]
    beijing = [("v", "beijing", 39.9, 116.4)] * 9 + [("w", "nevada", 39.9, -116.4)]
    assert read_checkins(log(paris + beijing)).longitude.tolist() == [row[3] for row in paris + beijing]


def test_places_at_sea_that_would_be_on_land_stop_the_reading():
    with pytest.raises(InputError, match="at sea, so latitude and longitude are probably swapped"):
        read_checkins(log([("u", "p", 2.35, 48.85)]))


def test_coordinates_as_other_keyboards_type_them():
    found = read_checkins(log([("u", "p", "\uff14\uff10.7", "\N{MINUS SIGN}74,0")]))
    assert found[["latitude", "longitude"]].to_numpy().tolist() == [[40.7, -74.0]]
