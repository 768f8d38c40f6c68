import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from dlan_tf.data.reading.reader import SkippedRowsWarning, read_checkins
from dlan_tf.data.synthetic import synthetic_city
from dlan_tf.errors import InputError

HEADER = "user_id,poi_id,timestamp,latitude,longitude\n"
ROW = "u,p,2024-05-17T18:30:00Z,40.7,-74.0\n"
SPELLINGS = {
    "user_id": ["userId", "USER", "Customer ID"],
    "poi_id": ["venue_id", "Place Id", "POI"],
    "timestamp": ["checkin_time", "Visited At", "time"],
    "latitude": ["lat", "Latitude (deg)"],
    "longitude": ["lng", "LON"],
    "category": ["venueCategory", "Category"],
    "name": ["venue_name", "name"],
}
WRITTEN_TIMES = [
    lambda local: local.astype("int64"),
    lambda local: local.astype("int64") * 1000 + 999,
    lambda local: local.astype(str),
    lambda local: local.dt.tz_convert("UTC").dt.strftime("%Y-%m-%d %H:%M:%S.%f UTC"),
    lambda local: local.dt.strftime("%a %b %d %H:%M:%S %z %Y"),
    lambda local: local.dt.strftime("%Y-%m-%dT%H:%M:%S"),
    lambda local: local.dt.strftime("%d/%m/%Y %H:%M:%S"),
    lambda local: local.dt.strftime("%m/%d/%y %I:%M:%S %p"),
    lambda local: local.dt.strftime("%d %b %Y %H:%M:%S"),
    lambda local: local.dt.strftime("%Y%m%d%H%M%S"),
    lambda local: local.dt.tz_localize(None).astype("int64") / 86400 + 25569,
]


@pytest.fixture(scope="module")
def city():
    city = synthetic_city(8, 40, 120)
    city.loc[:2, "user_id"] = ["007", "NA", "=1+1"]
    city.loc[:1, "name"] = ['The "Anchor", Pier; 3', ""]
    return city


@pytest.mark.parametrize("seed", range(44))
def test_any_way_of_saving_gives_the_clean_table(city, read, seed):
    rng = np.random.default_rng(seed)
    separator = str(rng.choice(list(",;\t|")))
    written = WRITTEN_TIMES[seed % len(WRITTEN_TIMES)](city.timestamp.dt.tz_convert("America/Chicago"))
    saved = city.assign(timestamp=written, rating=4).rename(columns={k: rng.choice(v) for k, v in SPELLINGS.items()})
    text = saved[rng.permutation(saved.columns)].to_csv(
        index=False,
        sep=separator,
        decimal=str(rng.choice([".", ","])),
        quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator="\n",
    )
    lines = text.splitlines()
    lines.insert(rng.integers(1, len(lines)), str(rng.choice(["", "  ", separator * 7])))
    title = ["Visits, by user and place", ""] * rng.integers(2)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    found = read(str(rng.choice(["\n", "\r\n", "\r"])).join(title + lines).encode(encoding))
    pd.testing.assert_frame_equal(found, city)
    assert found.attrs["summary"]["rows_read"] == len(city)


@pytest.mark.parametrize("seed", range(10))
def test_every_spoilt_row_is_counted_with_its_line(read, seed):
    spoilt = {
        "no_user": ",p,2024-05-17T18:30:00Z,40.7,-74.0\n",
        "no_place": "u, ,2024-05-17T18:30:00Z,40.7,-74.0\n",
        "no_time": "u,p,now,40.7,-74.0\n",
        "no_coordinates": "u,q,2024-05-17T18:30:00Z,n/a,-74.0\n",
        "coordinates_out_of_range": "u,q,2024-05-17T18:30:00Z,91,-74.0\n",
        "coordinates_zero": "u,q,2024-05-17T18:30:00Z,0,0\n",
        "malformed": "u,p\n",
    }
    harmless = [ROW] * 100 + ["\n", '"two\nlines"' + ROW[1:]] * (seed % 3)
    rng = np.random.default_rng(seed)
    text = HEADER + "".join(rng.permutation(harmless + list(spoilt.values()) * 2))
    lines = text.splitlines(keepends=True)
    summary = read(text).attrs["summary"]
    assert summary["skipped"] == {key: {"count": 2, "first_line": lines.index(row) + 1} for key, row in spoilt.items()}
    assert summary["rows_read"] == summary["check_ins"] + 14 == 114 + seed % 3


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.xz", "a.csv.bz2", "a.zip", "a.parquet", "a.jsonl.gz", "a.json"])
def test_formats_and_compression(city, tmp_path, name):
    path = tmp_path / name
    if "parquet" in name:
        city.astype({"category": "category"}).to_parquet(path)
    elif "json" in name:
        city.to_json(path, orient="records", lines="jsonl" in name, date_format="iso")
    elif name == "a.zip":
        city.to_csv(path, index=False, compression={"method": "zip", "archive_name": "a.csv"})
    else:
        city.to_csv(path)
    pd.testing.assert_frame_equal(read_checkins(path), city)


def test_parts_come_in_natural_order_and_may_differ_in_format(city, tmp_path):
    city[:50].to_csv(tmp_path / "part-2.csv", index=False)
    city[50:].to_parquet(tmp_path / "part-10.parquet")
    (tmp_path / "_SUCCESS").touch()
    for source in (tmp_path, tmp_path / "part-*"):
        pd.testing.assert_frame_equal(read_checkins(source), city)


def test_official_layout_and_kaggles_agree(read):
    cells = ["7", "v1", "c9", "Café", "40.7", "-74.0", "-240", "Tue Apr 03 18:00:09 +0000 2012"]
    official = read("\t".join(cells).encode("latin-1"))
    header = "userId,venueId,venueCategoryId,venueCategory,latitude,longitude,timezoneOffset,utcTimestamp\n"
    pd.testing.assert_frame_equal(official, read("Check-ins\n\n" + ";".join(cells)))
    pd.testing.assert_frame_equal(official, read(header + ",".join(cells)))
    assert official.iloc[0].tolist() == ["7", "v1", pd.Timestamp("2012-04-03T18:00:09Z"), 40.7, -74.0, "Café"]


def test_an_accent_far_down_the_file_decides_the_encoding(read):
    assert read((HEADER + ROW * 40_000 + "José" + ROW[1:]).encode("cp1252")).user_id.iloc[-1] == "José"


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Café", "latin-1"),
        ("Crêperie à Noël|España|São João|Smørrebrød", "cp1252"),
        ("東京駅|ラーメン屋①|喫茶店", "cp932"),
        ("北京烤鸭店|咖啡馆|火车站", "gb18030"),
        ("서울역|김밥천국|커피숍", "cp949"),
        ("Кофейня|Вокзал", "cp1251"),
        *(("Łódź|東京駅|Café", encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
    ],
)
def test_names_read_as_typed_in_any_common_encoding(read, names, encoding):
    text = "name," + HEADER + "".join(f"{name},{ROW}" for name in names.split("|"))
    assert read(text.encode(encoding)).name.tolist() == names.split("|")


def test_utf8_with_a_broken_byte_far_down_is_not_taken_for_another_encoding(read):
    content = (HEADER + "José" + ROW * 40_000).encode() + b"\xe9" + ROW.encode()
    with pytest.raises(InputError, match=r"cannot be read as UTF-8 .* --encoding"):
        read(content)


def test_numeric_ids_have_no_fraction(read):
    frame = pd.read_csv(io.StringIO(HEADER + ROW * 3)).assign(user_id=[7, None, 1e15], poi_id=[7, "a", 8.0])
    assert read_checkins(frame)[["user_id", "poi_id"]].to_numpy().tolist() == [["7", "7"], [str(10**15), "8"]]
    record = {"user": {"id": 2**63 + 1}, "venue": {"id": 7.0, "lat": 40.7, "lng": -74}, "ts": 1715970600}
    assert read(json.dumps(record)).iloc[0, :2].tolist() == [str(2**63 + 1), "7"]


def test_reading_again_changes_nothing_but_sees_edits(read):
    first = read(HEADER + ROW * 9 + "u,p\n")
    again = read_checkins(first)
    pd.testing.assert_frame_equal(again, first)
    assert again.attrs == first.attrs
    assert read_checkins(first[:4]).attrs["summary"]["check_ins"] == 4
    first.loc[0, "latitude"] = 99
    assert read_checkins(first).latitude.tolist() == [40.7] * 9


def test_a_history_needs_no_coordinates_and_no_rows(read):
    history = "user,place,time\nu,p,2024-05-17 18:30\n"
    found = read(history, require_coordinates=False, default_zone="Asia/Tokyo")
    assert found.to_numpy().tolist() == [["u", "p", pd.Timestamp("2024-05-17T09:30Z")]]
    for empty in (found[:0], pd.DataFrame(columns=found.columns)):
        assert read_checkins(empty, require_coordinates=False).dtypes.equals(found.dtypes)
    assert read("user,place,time\n", require_coordinates=False).empty
    with pytest.raises(InputError, match="--time-zone"):
        read(history, require_coordinates=False)


def test_places_come_from_a_second_file(city, tmp_path):
    city = city.drop(columns="name")
    places = city.drop_duplicates("poi_id").drop(columns=["user_id", "timestamp"]).rename(columns={"poi_id": "id"})
    places[1:].to_csv(tmp_path / "places.csv", index=False)
    city.iloc[:, :3].to_csv(tmp_path / "log.csv", index=False)
    found = read_checkins(tmp_path, places=tmp_path / "places.csv")
    listed = city.poi_id != city.poi_id[0]
    pd.testing.assert_frame_equal(found, city[listed].reset_index(drop=True))
    assert found.attrs["summary"]["skipped"] == {"unlisted_place": {"count": (~listed).sum(), "first_line": 2}}


def test_an_exact_header_wins_and_a_column_can_be_named_by_position(read):
    assert read("venue_id," + HEADER + "v," + ROW).poi_id[0] == "p"
    assert read("venue_id," + HEADER + "v," + ROW, columns={"poi_id": "venue_id"}).poi_id[0] == "v"
    positions = {name: str(index + 1) for index, name in enumerate(HEADER.strip().split(","))}
    pd.testing.assert_frame_equal(read(ROW * 2, columns=positions), read(HEADER + ROW * 2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (HEADER, "has no rows"),
        (b"PK\x03\x04\x14\0\0\0\x08\0" + bytes(range(256)), "not a text or Parquet file"),
        (b"PAR1 cut short", "cannot be read"),
        ("a,b\n1,2\n", "--column user_id=HEADER"),
        ("user,place,time\nu,p,1715970600\n", "--places FILE"),
        ("user,venue_id,place_id,time,lat,lon\n", '--column poi_id="venue_id"'),
        (HEADER + "u,p,03/04/2012 10:00,40.7,-74\n", '--time-format "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M"'),
        (HEADER + "u,p,13/04/2012,40.7,-74\nu,p,04/13/2012,40.7,-74\n", "some the month"),
        (HEADER + "u,p,24/04/01,40.7,-74\nu,p,24/04/28,40.7,-74\n", "day from year"),
        (HEADER + "u,p,1.71597E+12,40.7,-74\n", "rounded"),
        (HEADER + "u,p,18:30,40.7,-74\n", "no readable time"),
        (HEADER + "u,q,1715970600,139.7,35.6\n" * 9 + ROW, "may be swapped"),
        (HEADER + "u,p,1715970600,-74.0,40.7\n", "probably swapped"),
        ('[{"user": "u"}, {"user": ]', "not valid JSON at record 2"),
        ('[{"user": "u"}] [{"user": "v"}]', "more follows its array"),
        (HEADER + "u" * 256 + ROW, "over 256 bytes"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=rf"^[^\n]*log\.csv: [^\n]*{re.escape(message)}[^\n]*$"):
        read(content)


@pytest.mark.parametrize(
    ("header", "cell", "options", "expected"),
    [
        ("time", "2024-01-17 18:30", {}, "2024-01-17T23:30Z"),
        ("time", "2024-11-03 01:30", {}, "2024-11-03T05:30Z"),
        ("time", "2024-03-10 02:30", {}, "2024-03-10T07:30Z"),
        ("time_utc", "2024-01-17 18:30", {}, "2024-01-17T18:30Z"),
        ("Time (GMT+2)", "2024-01-17 18:30", {}, "2024-01-17T16:30Z"),
        ("time", "2024-01-17 18:30", {"time_zone": "asia/tokyo"}, "2024-01-17T09:30Z"),
        ("time", "2024-01-17 18:30+01:00", {"time_zone": "Asia/Tokyo"}, "2024-01-17T17:30Z"),
        ("time", "2024-01-17 18:30", {"time_zone": "local"}, "2024-01-17T23:30Z"),
        ("time_utc", "2024-01-17 18:30", {"time_zone": "Local"}, "2024-01-17T23:30Z"),
        ("time", "2024-01-17T18:30:00Z", {"time_zone": "local"}, "2024-01-17T23:30Z"),
        ("time", "2024-01-17T18:30:00.25+05:30", {"time_zone": "local"}, "2024-01-17T23:30Z"),
        ("time", "Wed Jan 17 18:30:00 -0800 2024", {"time_zone": "local"}, "2024-01-17T23:30Z"),
        ("time", "1705516200", {"time_zone": "local"}, "2024-01-17T23:30Z"),
        ("time", "03/04/2012", {"time_format": "%d/%m/%Y"}, "2012-04-03T04:00Z"),
        ("date,time", "17.01.2024,18:30", {}, "2024-01-17T23:30Z"),
    ],
)
def test_zones(read, header, cell, options, expected):
    found = read(f"user,place,lat,lon,{header}\nu,p,40.7,-74,{cell}\n", **options)
    assert found.timestamp[0] == pd.Timestamp(expected)


def test_an_impossible_date_is_skipped_not_rolled_over(read):
    found = read(HEADER + "u,p,31/04/2012 10:00,40.7,-74\nu,p,30/04/2012 10:00,40.7,-74\n")
    assert found.timestamp.tolist() == [pd.Timestamp("2012-04-30T14:00Z")]


def test_local_overrides_the_zone_of_a_table_even_of_one_that_was_read(read):
    first = read(HEADER + ROW)
    assert read_checkins(first, time_zone="local").timestamp[0] == pd.Timestamp("2024-05-17T22:30Z")
    in_paris = first.assign(timestamp=first.timestamp.dt.tz_convert("Europe/Paris"))
    assert read_checkins(in_paris, time_zone="local").timestamp[0] == pd.Timestamp("2024-05-18T00:30Z")


@pytest.mark.parametrize("option", [{"time_zone": "Asia/Tokyo"}, {"time_format": "%d/%m/%Y"}, {"encoding": "cp1252"}])
def test_an_option_with_nothing_to_apply_to_is_reported(read, option):
    with pytest.warns(SkippedRowsWarning, match=f"--{next(iter(option)).replace('_', '-')} .*was not used"):
        assert "was not used" in read_checkins(read(HEADER + ROW), **option).attrs["summary"]["notes"][0]
    assert read(HEADER + ROW, time_zone="UTC").attrs["summary"]["notes"] == []
