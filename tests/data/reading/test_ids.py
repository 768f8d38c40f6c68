from decimal import Decimal

import pandas as pd
import pytest

from dlan_tf.data.reading.reader import read_checkins
from dlan_tf.errors import InputError


def log(ids):
    return pd.DataFrame({"user_id": ids, "poi_id": ids, "timestamp": 1715970600, "latitude": 40.7, "longitude": -74})


def test_a_whole_number_is_one_id_however_it_is_written(read):
    ids = ["71", "71.0", "71.00", "71,0", "71.000000", "7.1e+01"]
    for found in (read(log(ids).to_csv()), read(log(ids).to_json(orient="records")), read_checkins(log(ids))):
        assert {*found.user_id, *found.poi_id} == {"71"}
    assert read(log([Decimal("71.00")]).to_parquet()).poi_id[0] == "71"
    assert read(log(["1e+05"]).to_csv()).poi_id[0] == "100000"


def test_other_ids_stay_as_typed(read):
    ids = ["007", "007.0", "1.10", "1.000", "12e45", "v1.0", "10.0.0.0"]
    assert read(log([*ids, "2.0"]).to_csv()).poi_id.tolist() == [*ids, "2"]


def test_the_places_are_joined_by_the_same_rule(read):
    places = pd.DataFrame({"id": ["71.0"], "lat": 35.7, "lon": 139.7})
    assert read("user,place,time\nu,71,1715970600", places=places).latitude[0] == 35.7


def test_ids_that_a_spreadsheet_has_rounded_are_refused(read):
    with pytest.raises(InputError, match=r"rounded by a spreadsheet \(line 3: '1.23457E\+15'\)"):
        read(log(["7", "1.23457E+15"]).to_csv())
