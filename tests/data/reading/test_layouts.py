"""Invented rows in the layouts of public data sets. Most hold the same 15 check-ins."""

import json
from pathlib import Path

import pandas as pd
import pytest

from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.errors import InputError

CASES = Path(__file__).with_name("cases")
GREENSBORO, SINGAPORE, BERN = (36.07225, -79.803981), (1.36194, 103.834646), (46.965428, 7.429119)


def counts(log):
    return tuple(log.attrs["summary"][key] for key in ("check_ins", "users", "places"))


@pytest.mark.parametrize(
    ("name", "places", "first", "categories"),
    [
        ("snap_checkins.txt", None, ["41", "7000", "08:20", *GREENSBORO], 0),
        ("tist_checkins.txt", "tist_pois.txt", ["1", "000000abcdef012345678901", "08:20", *GREENSBORO, "Bakery"], 5),
        ("libcity.dyna", "libcity.geo", ["1", "0", "08:20", *SINGAPORE, "Bakery"], 5),
        ("recbole.inter", "recbole.item", ["1", "v0", "08:20", *GREENSBORO, "Bakery"], 5),
        ("trackintel_wkt.csv", None, ["1", "0", "08:20", *BERN], 0),
        ("visits.geojson", None, ["1", "0", "08:20", *BERN], 0),
        ("skmob_no_place_id.tsv", None, ["1", "36.072250,-79.803981", "12:20", *GREENSBORO], 0),
        (
            "yelp_review.json",
            "yelp_business.json",
            ["u1", "b0", "12:20", *GREENSBORO, "Bakeries", "Invented Bakery"],
            2,
        ),
        ("category_2.csv", None, ["1", "0", "08:20", *GREENSBORO, "Bakery"], 5),
    ],
)
def test_a_layout_reads_with_no_option(name, places, first, categories):
    log = read_checkins(CASES / name, places=places and CASES / places)
    assert counts(log) == (15, 3, 5)
    assert log.iloc[0].tolist() == [*first[:2], pd.Timestamp(f"2021-03-15T{first[2]}Z"), *first[3:]]
    assert len(set(log.get("category", ()))) == categories
    notes = " ".join(log.attrs["summary"]["notes"])
    assert "--encoding" not in notes
    assert ("each distinct position is a place" in notes) == ("skmob" in name)


def test_libcitys_times_are_local_though_they_end_in_z():
    log = read_checkins(CASES / "libcity.dyna", places=CASES / "libcity.geo", time_zone="local")
    assert log.attrs["summary"]["first"] == "2021-03-15T00:20:00Z"


def test_massive_steps_has_utc_with_no_zone():
    summary = read_checkins(CASES / "steps_utc_without_zone.csv", time_zone="UTC").attrs["summary"]
    assert (summary["rows_read"], summary["check_ins"], summary["first"]) == (30, 27, "2021-03-14T21:41:00Z")
    assert summary["skipped"]["no_coordinates"]["count"] == 3


def test_of_several_times_only_those_that_can_be_read_are_offered():
    offer = 'Pass --column timestamp="Local_Time" or --column timestamp="Local_Time_True".$'
    with pytest.raises(InputError, match=offer):
        read_checkins(CASES / "two_local_times.csv")
    for header, first in [("Local_Time", "16:20"), ("Local_Time_True", "12:20")]:
        log = read_checkins(CASES / "two_local_times.csv", columns={"timestamp": header})
        assert (counts(log), log.timestamp[0]) == ((15, 3, 5), pd.Timestamp(f"2021-03-15T{first}Z"))


def test_a_position_may_overrule_one_column_of_a_known_layout():
    assert counts(read_checkins(CASES / "snap_checkins.txt", columns={"user_id": 1})) == (15, 3, 5)
    assert counts(read_checkins(CASES / "snap_checkins.txt", columns={"user_id": 5, "poi_id": 1})) == (15, 5, 3)


@pytest.mark.parametrize(("old", "new"), [("Z", "+00:00"), ("T", " "), ("\n", "\t\n"), ("\t", ",")])
def test_a_known_layout_is_still_known_once_saved_again(read, old, new):
    path = CASES / "snap_checkins.txt"
    pd.testing.assert_frame_equal(read(path.read_text().replace(old, new)), read_checkins(path))


def test_a_first_row_with_an_empty_cell_is_counted(read):
    rows = (CASES / "snap_checkins.txt").read_text().replace("\t7000", "\t", 1)
    assert read(rows).attrs["summary"]["skipped"] == {"no_place": {"count": 1, "first_line": 1}}


def test_positions_give_the_same_ids_in_any_format_and_rows_without_are_counted(read):
    first = read("uid,lat,lng,time\nu,40.70,-74,1715970600\nu,,,1715970700\n")
    assert list(first.attrs["summary"]["skipped"]) == ["no_coordinates"]
    history = pd.DataFrame({"uid": "u", "geom": ["POINT (-74.0 40.7)"], "time": 1715970600})
    assert read_checkins(history, require_coordinates=False).poi_id[0] == first.poi_id[0] == "40.700000,-74.000000"


def test_the_order_of_tags_does_not_matter_and_a_single_category_keeps_its_commas(read):
    tags = [["Pizza", "Food"], ["Food", "Tacos"], ["Gyms"], []]
    log = pd.DataFrame({"user": "u", "place": list("abcd"), "time": 1715970600, "lat": 40.7, "lon": -74})
    tagged = log.assign(categories=tags)
    for content in (tagged.to_json(orient="records"), tagged.to_parquet(), tagged.to_csv()):
        assert read(content).category.tolist() == ["Food", "Food", "Gyms", ""]
    assert read_checkins(tagged).category.tolist() == ["Food", "Food", "Gyms", ""]
    assert read_checkins(log.assign(category="Food, Drink")).category[0] == "Food, Drink"


def test_the_key_of_the_places_is_not_mistaken_for_another_column(read):
    places = pd.DataFrame({"location": ["Main Street"], "place_id": "p", "lat": 35.7, "lon": 139.7, "5": "x"})
    assert read("user,location,time\nu,p,1715970600", places=places).latitude[0] == 35.7
    places = places.rename(columns={"location": "branch", "place_id": "store_id"}).assign(branch="p", store_id="s")
    assert read("user,branch,time\nu,p,1715970600", places=places, columns={"poi_id": "branch"}).latitude[0] == 35.7


VISIT = {"placeVisit": {"location": {"latitudeE7": 407000000, "placeId": "p"}, "duration": {"startTimestamp": "x"}}}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"timelineObjects": [VISIT] * 3},
        {"timelineObjects": [VISIT] * 20_000},
        {"locations": [{"latitudeE7": 407000000, "timestamp": "2024-05-17T18:30:00Z"}]},
        [{"startTime": "2024-05-17T18:30:00Z", "visit": {"topCandidate": {"placeLocation": "geo:40.7,-74"}}}],
    ],
    ids=range(4),
)
def test_nested_json_is_said_to_be_no_table(read, document, indent):
    with pytest.raises(InputError, match=r"nested JSON .* is no table, as a Google Takeout export does"):
        read(json.dumps(document, indent=indent), "history.json")


def test_one_record_with_a_list_of_objects_is_a_row(read):
    record = {"photos": [{"id": 1}], "user": "u", "place": "p", "time": 1715970600, "lat": 40.7, "lon": -74}
    assert len(read(json.dumps(record))) == 1


@pytest.mark.parametrize(
    ("name", "places", "expected"),
    [
        ("gowalla_new_york.txt.xz", None, (138_957, 7_115, 21_509)),
        ("singapore.csv.xz", "singapore_places.csv.xz", (56_558, 3_688, 11_269)),
    ],
)
def test_real_logs(real_data, name, places, expected):
    assert counts(read_checkins(real_data / name, places=places and real_data / places)) == expected
