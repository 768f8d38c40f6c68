import numpy as np
import pandas as pd
import pytest

from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.errors import InputError

OFFER = "--time-zone UTC .* --time-zone local"


def utc_without_zone(log, zone=None):
    return log.assign(timestamp=log.timestamp.dt.tz_localize(None))


def local(log, zone="America/Chicago"):
    return log.assign(timestamp=log.timestamp.dt.tz_convert(zone).dt.tz_localize(None))


def local_with_z(log, zone="America/Chicago"):
    return log.assign(timestamp=local(log, zone).timestamp.astype(str) + "Z")


def unix(log, zone=None):
    return log.assign(timestamp=log.timestamp.astype("int64"))


@pytest.fixture(scope="module")
def city():
    return synthetic_city(60, 200, 4000)


@pytest.mark.parametrize(("saved", "option"), [(utc_without_zone, "UTC"), (local_with_z, "local")])
def test_a_wrong_reading_stops_and_the_option_mends_it(city, saved, option):
    with pytest.raises(InputError, match=f"probably {option}: .*{OFFER}"):
        read_checkins(saved(city))
    pd.testing.assert_frame_equal(read_checkins(saved(city), time_zone=option), city)


def test_it_never_stops_a_short_log_a_history_or_a_choice_already_made(city):
    wrong = local_with_z(city)
    assert len(read_checkins(wrong[:999])) == 999
    assert len(read_checkins(wrong, require_coordinates=False)) == 4000
    chosen = read_checkins(wrong, time_zone="UTC")
    assert len(read_checkins(chosen[1:].assign(rating=4))) == 3999


@pytest.mark.parametrize("seed", range(5))
def test_a_right_reading_goes_on(seed):
    city = synthetic_city(10, 50, 1000, seed)
    for saved in (local, unix):
        assert read_checkins(saved(city)).timestamp.equals(city.timestamp)


@pytest.mark.parametrize("clock", ["", "T00:00:00Z", "T05:00:00", "T08:00:00Z"])
def test_dates_with_no_hour_go_on(city, clock):
    assert len(read_checkins(city.assign(timestamp=city.timestamp.dt.strftime("%Y-%m-%d") + clock))) == 4000


def test_one_busy_night_worker_does_not_speak_for_the_log(city):
    nights = pd.Timestamp("2024-01-01T09:00Z") + pd.to_timedelta(np.arange(4000), "s")
    assert (
        len(read_checkins(unix(pd.concat([city, city.assign(user_id="bot", timestamp=nights.as_unit("s"))])))) == 8000
    )


@pytest.mark.parametrize(
    ("name", "zone"),
    [
        ("dataset_TSMC2014_NYC.txt.xz", "America/New_York"),
        ("tky_sample.txt.xz", "Asia/Tokyo"),
        ("singapore.csv.xz", "Asia/Singapore"),
        ("gowalla_new_york.txt.xz", "America/New_York"),
    ],
)
def test_real_logs_both_ways(real_data, name, zone):
    log = read_checkins(real_data / name)
    log.attrs.clear()
    assert len(read_checkins(local(log, zone))) == len(log)
    for saved in (utc_without_zone, local_with_z):
        with pytest.raises(InputError, match=OFFER):
            read_checkins(saved(log, zone))
