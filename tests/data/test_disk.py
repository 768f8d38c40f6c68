"""A log in many parts, on disk, gives what it gives in one."""

import json
import lzma
import mmap

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.data import disk
from dlan_tf.data.preparing.training_windows import TrainingWindows
from dlan_tf.data.reading import unpacking
from dlan_tf.inference.requests import Requests
from dlan_tf.inference.signatures import examples
from tests.logs import assert_same


def use_small_parts(monkeypatch, block_bytes=4000):
    monkeypatch.setattr(disk, "PART_ROWS", 97)
    monkeypatch.setattr(unpacking, "BLOCK_BYTES", block_bytes)


def is_on_disk(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), mmap.mmap)


@pytest.fixture(scope="module")
def untidy():
    """Its first hundreds of rows cannot tell day from month, and only its last is not ASCII."""
    city, generator = dlan_tf.synthetic_city(30, 150, 2000), np.random.default_rng(0)
    city = pd.concat([city, city[::50]]).sort_values("timestamp", ignore_index=True)
    city["timestamp"] = city["timestamp"].dt.tz_convert("America/Chicago").dt.strftime("%d/%m/%Y %H:%M")
    city[["category", "name"]] = city[["category", "name"]].replace("é", "e", regex=True)
    city["latitude"] += generator.normal(0, 1e-4, len(city)).round(6)
    changes = {"latitude": np.nan, "longitude": 93.0, "user_id": "", "timestamp": "soon", "category": ""}
    for name, value in changes.items():
        city.loc[generator.choice(len(city), 15), name] = value
    city.loc[len(city) - 1, "name"] = "Crème brûlée à la façon de la mère"
    return city


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.json", "log.jsonl", "log.parquet", "log.parquet.xz"])
def test_a_file_reads_the_same(untidy, tmp_path, monkeypatch, name):
    path = tmp_path / name
    if "csv" in name:
        untidy.to_csv(path, index=False, encoding="cp1252", lineterminator="\r\n")
    elif "json" in name:
        untidy.to_json(path, orient="records", lines="jsonl" in name)
    else:
        content = untidy.to_parquet(row_group_size=60)
        path.write_bytes(lzma.compress(content) if "xz" in name else content)
    whole = dlan_tf.read_checkins(path)
    use_small_parts(monkeypatch)
    parts = dlan_tf.read_checkins(path, as_frame=False)
    assert is_on_disk(parts.time)
    pd.testing.assert_frame_equal(parts.frame(), whole)
    assert parts.summary == whole.attrs["summary"]
    assert set(parts.summary["skipped"]) >= {"no_user", "no_time"}
    assert whole["name"].iloc[-1].startswith("Crème")


@pytest.mark.parametrize("block_bytes", [4000, 10**7])
@pytest.mark.parametrize(
    "field", [{"features": []}, {"features": [{"wifi": 1}]}, {"area": {"type": "FeatureCollection", "features": []}}]
)
def test_json_lines_with_a_field_named_features_are_no_geojson(tmp_path, monkeypatch, block_bytes, field):
    city = dlan_tf.synthetic_city(8, 40, 120)
    records = json.loads(city.to_json(orient="records", date_format="iso"))
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(record | field) + "\n" for record in records))
    use_small_parts(monkeypatch, block_bytes)
    assert dlan_tf.read_checkins(tmp_path / "log.jsonl").equals(city)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_collection_may_give_its_type_last(tmp_path, monkeypatch, indent):
    point = {"type": "Point", "coordinates": [-74.0, 40.7]}
    features = [{"type": "Feature", "id": f"p{n}", "geometry": point, "properties": {}} for n in range(200)]
    text = json.dumps({"features": features, "type": "FeatureCollection"}, indent=indent)
    (tmp_path / "places.geojson").write_text(text + "\n")
    use_small_parts(monkeypatch)
    assert len(dlan_tf.read_listings(tmp_path / "places.geojson")) == 200


def test_quoted_lines_stay_together_across_blocks(tmp_path, monkeypatch):
    city = dlan_tf.synthetic_city(30, 150, 12_000)
    city.assign(name=city["name"] + '\n"of\nold",' * 12).to_csv(tmp_path / "log.csv", index=False)
    use_small_parts(monkeypatch, block_bytes=400_000)
    assert dlan_tf.read_checkins(tmp_path / "log.csv")["name"].equals(city["name"] + ' "of old",' * 12)


def test_an_error_in_a_late_part_cites_its_line(untidy, tmp_path, monkeypatch):
    untidy.assign(poi_id=untidy["poi_id"].mask(untidy.index == 1500, "1.23457E+15")).to_csv(tmp_path / "log.csv")
    use_small_parts(monkeypatch)
    with pytest.raises(dlan_tf.InputError, match=r"line 1502: '1.23457E\+15'"):
        dlan_tf.read_checkins(tmp_path / "log.csv")


def test_a_history_takes_the_same_zones_from_its_neighbours(untidy, monkeypatch):
    history = untidy.assign(longitude=untidy["longitude"].where(untidy["poi_id"].str.len() > 3, 139.7))
    history.loc[history["poi_id"].str.endswith("1"), "latitude"] = np.nan
    whole = dlan_tf.read_checkins(history, require_coordinates=False)
    use_small_parts(monkeypatch)
    pd.testing.assert_frame_equal(dlan_tf.read_checkins(history, require_coordinates=False), whole)


@pytest.mark.parametrize("protocol", ["time", "trajectory"])
def test_the_catalog_the_batches_and_the_requests_are_the_same(untidy, monkeypatch, protocol):
    def made():
        data = dlan_tf.prepare(untidy, protocol)
        batches = [TrainingWindows(*data.learned).batch(1), data.held_out["test"].batch(0, 32)]
        requests = examples(Requests(dlan_tf.read_checkins(untidy, as_frame=False), None, "UTC"))
        return data, [batches, requests, data.split.log.fingerprint(), data.describe()]

    whole, expected = made()
    use_small_parts(monkeypatch)
    parts, found = made()
    assert is_on_disk(parts.encoded.place)
    assert not is_on_disk(whole.encoded.place)
    object.__setattr__(parts.catalog, "rhythm", parts.catalog.rhythm.round(3))
    object.__setattr__(whole.catalog, "rhythm", whole.catalog.rhythm.round(3))
    assert_same(parts.catalog, whole.catalog)
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_nth_smallest_is_that_of_sorting(monkeypatch, seed):
    use_small_parts(monkeypatch)
    values = 10**9 + np.random.default_rng(seed).integers(10 ** (2 * seed), size=500)
    ranks = [0, 1, 250, 498, 499]
    assert [disk.nth_smallest(values, rank) for rank in ranks] == np.sort(values)[ranks].tolist()
