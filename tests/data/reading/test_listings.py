import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import shapely

from dlan_tf.data.reading.listings import read_listings
from dlan_tf.data.reading.reader import SkippedRowsWarning, read_checkins
from dlan_tf.data.summary import format_listings_summary
from dlan_tf.errors import InputError

SHOPS = pd.DataFrame(
    {
        "poi_id": ["7", "b"],
        "latitude": [40.73, 40.72],
        "longitude": [-73.99, -73.98],
        "category": ["Cafe, Coffee, and Tea House", ""],
        "name": ["Café Zoë", "Odd Bar"],
        "opening_hours": ["Mo-Fr 07:00-15:00; Sa,Su off", ""],
    }
)
POINTS = shapely.points([(-73.99, 40.73), (-73.98, 40.72), (-73.97, 40.71)])
TEXTS = SHOPS.drop(columns=["latitude", "longitude"])


def assert_lists(found, expected=SHOPS):
    assert found.to_dict("list") == expected.to_dict("list")
    assert list(found.columns) == list(SHOPS.columns)


def features():
    rows = TEXTS.drop(columns="poi_id").to_dict("records")
    shapes = [json.loads(shapely.to_geojson(point)) for point in POINTS[:2]]
    return [
        {"type": "Feature", "id": key, "properties": row, "geometry": shape}
        for key, row, shape in zip([7, "b"], rows, shapes, strict=True)
    ]


@pytest.mark.parametrize(
    "content",
    [
        SHOPS.to_csv(sep=";", decimal=","),
        SHOPS.to_parquet(),
        json.dumps({"type": "FeatureCollection", "bbox": [-74, 40, -73, 41], "features": features()}, indent=2),
        json.dumps({"type": "FeatureCollection", "features": features()}, sort_keys=True),
        "\n".join(map(json.dumps, features())),
        "".join(f"\x1e{json.dumps(feature)}\n" for feature in features()),
        TEXTS.assign(WKT=shapely.to_wkt(POINTS[:2])).to_csv(),
        TEXTS.assign(the_geom=shapely.to_wkb(shapely.set_srid(POINTS[:2], 4326), True, include_srid=True)).to_csv(),
        TEXTS.assign(geometry=shapely.to_wkb(POINTS[:2])).to_parquet(),
        TEXTS.assign(geometry=[{"x": point.x, "y": point.y} for point in POINTS[:2]]).to_parquet(),
        TEXTS.assign(coordinates=shapely.get_coordinates(POINTS[:2]).tolist()).to_parquet(),
        TEXTS.assign(coordinates=shapely.get_coordinates(POINTS[:2]).tolist()).to_json(orient="records"),
        TEXTS.assign(location=[feature["geometry"] for feature in features()]).to_json(orient="records", lines=True),
    ],
    ids=range(13),
)
def test_every_form_gives_the_same_table(tmp_path, content):
    (tmp_path / "shops").write_bytes(content.encode() if isinstance(content, str) else content)
    assert_lists(read_listings(tmp_path / "shops"))


def test_a_table_may_hold_shapes_and_an_area_is_a_point_inside_it():
    assert_lists(read_listings(TEXTS.assign(geometry=POINTS[:2])))
    shapes = [shapely.box(-74, 40.5, -73.5, 41).wkt, "POINT EMPTY", "nowhere", None]
    found = read_listings(pd.DataFrame({"id": list("abcd"), "shop": "bakery", "geom": shapes}))
    assert found.to_numpy().tolist() == [["a", 40.75, -73.75, "", "bakery", ""]]
    assert found.attrs["summary"]["skipped"] == {"no_coordinates": {"count": 3, "first_line": 2}}


def foursquare():
    labels = [["Dining and Drinking > Cafe, Coffee, and Tea House", "Retail > Bookstore"], None, ["Retail"]]
    return {
        "fsq_place_id": ["7", "b", "gone"],
        "name": [*SHOPS.name, "Gone"],
        "latitude": [*SHOPS.latitude, None],
        "longitude": [*SHOPS.longitude, None],
        "date_created": ["2011-07-14"] * 3,
        "date_closed": [None, None, "2018-07-05"],
        "facebook_id": [1, None, None],
        "fsq_category_ids": [["c1", "c2"], None, ["c3"]],
        "fsq_category_labels": labels,
        "geom": shapely.to_wkb(POINTS),
        "bbox": [{"xmin": 0.0, "ymin": 0.0}] * 3,
    }


def overture(category="categories"):
    return {
        "id": ["7", "b", "gone"],
        "geometry": shapely.to_wkb(POINTS),
        "sources": [[{"dataset": "invented", "record_id": "r"}]] * 3,
        "names": [{"primary": name, "rules": [{"value": "other"}]} for name in [*SHOPS.name, "Gone"]],
        category: [{"primary": SHOPS.category[0], "alternate": ["bookstore"]}, None, None],
        "basic_category": ["eatery", None, None],
        "brand": [{"names": {"primary": "Chain"}}, None, None],
        "operating_status": ["open", None, "permanently_closed"],
    }


@pytest.mark.parametrize("columns", [foursquare(), overture(), overture("taxonomy")])
@pytest.mark.parametrize("through_pandas", [False, True])
def test_open_data_sets_without_their_closed_places(tmp_path, columns, through_pandas):
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "part-0.zstd.parquet", row_group_size=2)
    found = read_listings(pd.read_parquet(path) if through_pandas else tmp_path)
    assert_lists(found, SHOPS.assign(opening_hours=""))
    summary = found.attrs["summary"]
    assert (summary["rows_read"], summary["listed"], summary["closed"], summary["skipped"]) == (3, 2, 1, {})


def test_foursquares_labels_survive_a_csv(tmp_path):
    pa.table(foursquare()).to_pandas().drop(columns="geom").to_csv(tmp_path / "places.csv")
    assert_lists(read_listings(tmp_path / "places.csv"), SHOPS.assign(opening_hours=""))


@pytest.mark.parametrize(
    ("marks", "columns"),
    [({"is_open": [1, 0]}, {}), ({"closed": [False, True]}, {}), ({"state": ["ok", "Closed"]}, {"closed": "state"})],
)
def test_other_marks_of_a_closed_place(marks, columns):
    assert read_listings(SHOPS.assign(**marks), columns=columns).poi_id.tolist() == ["7"]
    assert read_listings(SHOPS.assign(**marks), columns={"closed": ""}).poi_id.tolist() == ["7", "b"]


def test_every_row_is_accounted_for():
    rows = [("a", 0, 0, "", ""), ("a", 40.7, -74, "", "9am-5pm"), ("a", 40.8, -74, "", ""), ("", 40.7, -74, "", "")]
    rows += [("b", 40.7, -74, "yes", ""), ("c", 40.7, -74, "no", "24/7")]
    with pytest.warns(SkippedRowsWarning, match="1 places count as always open"):
        found = read_listings(pd.DataFrame(rows, columns=["id", "lat", "lon", "closed", "opening_hours"]))
    assert found[["poi_id", "latitude"]].to_numpy().tolist() == [["a", 40.7], ["c", 40.7]]
    lines = format_listings_summary(found.attrs["summary"]).splitlines()
    assert lines[0] == "2 places listed, from 6 rows: 1 closed, 1 repeating an id"
    assert lines[3:5] == ["skipped 1: no place id (first on line 4)", "skipped 1: coordinates 0,0 (first on line 1)"]
    assert "'9am-5pm'" in lines[5]
    assert json.loads(json.dumps(found.attrs["summary"])) == found.attrs["summary"]


def test_the_result_reads_again_unchanged_and_serves_as_places():
    first = read_listings(pd.concat([SHOPS, SHOPS]))
    again = read_listings(first)
    pd.testing.assert_frame_equal(again, first)
    assert again.attrs["summary"]["duplicates"] == 2
    log = read_checkins(pd.DataFrame({"user": "u", "place": [7.0], "time": 1715970600}), places=first)
    assert log.iloc[0, 3:].tolist() == SHOPS.iloc[0, 1:5].tolist()
    first.loc[1, "poi_id"] = "7"
    assert len(read_listings(first)) == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SHOPS[:0], "has no rows"),
        (TEXTS, "--column listings.latitude=HEADER"),
        (SHOPS.assign(closed=True), "marks every place as closed"),
        (SHOPS.rename(columns={"latitude": "lon", "longitude": "lat"}), "probably swapped"),
    ],
)
def test_a_bad_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        read_listings(table)
