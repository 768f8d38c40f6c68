"""Each option that an error suggests is typed in as it stands, until the file is read."""

import json
import re
import shlex

import pytest

from dlan_tf.cli.main import main
from dlan_tf.errors import InputError

HEADER = "user,place,time,lat,lon\n"
ROW = "u,p,2024-05-17 18:30,40.7,-74\n"
SHORT = "user,place,time\nu,p,2024-05-17 18:30\n"
PLACES = "id,lat,lon\np,40.7,-74\n"
WITH_PLACES, WITH_LISTINGS = ["--places", "places.csv"], ["--listings", "places.csv"]
OPTION = r'--[a-z-]+ (?:[\w.]+=)?(?:"[^"]*"|\w+)'


@pytest.fixture
def follow(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def follow(log, places=PLACES, options=(), blanks=(), offer=0):
        """Takes one of the error's offers, with `blanks` for its HEADERs and FILEs, and returns the summary."""
        (tmp_path / "log.csv").write_text(log)
        (tmp_path / "places.csv").write_text(places)
        command = ["data", "log.csv", "--json", *options]
        assert main(command) == 2
        error = re.sub(r'(--time-format "[^"]*") or ', r"\1 or --time-format ", capsys.readouterr().err)
        advice = re.findall(rf"{OPTION}(?: {OPTION})*", error.replace("--time-format or", ""))[offer]
        for blank in blanks:
            advice = re.sub("HEADER|FILE", blank, advice, count=1)
        assert main([*command, *shlex.split(advice)]) == 0, (advice, capsys.readouterr().err)
        return json.loads(capsys.readouterr().out)

    return follow


@pytest.mark.parametrize(
    "case",
    [
        {"log": ROW, "blanks": "12345"},
        {"log": ROW, "options": ["--column", "user_id=1"], "blanks": "2345"},
        {"log": ROW.replace(",", ";"), "options": ["--column", "timestamp=3"], "blanks": "1245"},
        {"log": "a,b,c,d,e\n" + ROW, "blanks": "abcde"},
        {"log": "a,b,c,d,e\n" + ROW, "blanks": "12345"},
        {"log": "a,b,c,d,e\n" + ROW, "options": ["--column", "user_id=a"], "blanks": "bcde"},
        {"log": "user,branch,time,lat,lon\n" + ROW, "blanks": ["branch"]},
        {"log": "user,branch,time,lat,lon\n" + ROW, "offer": 1},
        {"log": "user,place,time,north,east\n" + ROW, "blanks": ["north", "east"]},
        {"log": "user,place,time,at\nu,p,2024-05-17 18:30,POINT (-74 40.7)\n", "offer": 1, "blanks": ["at"]},
        {"log": SHORT, "offer": 2, "blanks": ["places.csv"]},
        {"log": HEADER + "u,p,2024-05-17 18:30,,\n", "blanks": ["places.csv"]},
        {"log": HEADER + "u,p,2024-05-17 18:30,0,0\n", "blanks": ["places.csv"]},
        *({"log": "user,venue_id,place_id,time,lat,lon\nu,v," + ROW[2:], "offer": offer} for offer in (0, 1)),
        *({"log": "user," + HEADER + "v," + ROW, "offer": offer} for offer in (0, 1)),
        {"log": "who," + HEADER + "u," + ROW[1:], "blanks": ["who"]},
        {"log": "branch," + HEADER + "p," + ROW.replace("p", ""), "blanks": ["branch"]},
        {"log": "at," + HEADER + "2024-05-17 18:30,u,p,soon,40.7,-74\n", "blanks": ["at"]},
        {"log": HEADER + ROW + "u,p\n" * 9},
        {"log": HEADER + "u,p,2024-05-17 18:30,-74,40.7\n"},
        {"log": 'user,place,time,coordinates\nu,p,2024-05-17 18:30,"[40.7, -74]"\n'},
        {"log": HEADER + "u,p,24/05/17 18:30,40.7,-74\nu,p,24/05/28 18:30,40.7,-74\n"},
        {"log": "user,place,time,cat,venueCategory\nu,p,2024-05-17 18:30,a,b\n", "options": WITH_PLACES},
        *(
            {"log": SHORT, "options": options} | case
            for options in (WITH_PLACES, WITH_LISTINGS)
            for case in [
                {"places": "ref,lat,lon\np,40.7,-74\n", "blanks": ["ref"]},
                {"places": "p,40.7,-74\n", "blanks": "123"},
                {"places": "id,north,east\np,40.7,-74\n", "blanks": ["north", "east"]},
                {"places": "id,at\np,POINT (-74 40.7)\n", "offer": 1, "blanks": ["at"]},
                {"places": "store_id,shop_id,lat,lon\np,s,40.7,-74\n"},
                {"places": "id,lat,lon\np,-74,40.7\n"},
            ]
        ),
        {"log": SHORT, "options": WITH_LISTINGS, "places": "id,lat,lon,closed\np,40.7,-74,1\n"},
        {"log": SHORT, "options": WITH_LISTINGS, "places": "id,ref,lat,lon\n,p,40.7,-74\n", "blanks": ["ref"]},
    ],
)
def test_the_advice_gives_the_right_reading(follow, case):
    assert follow(**case)["first"] == "2024-05-17T22:30:00Z"


@pytest.mark.parametrize(("offer", "day"), [(0, "04-03"), (1, "03-04")])
def test_either_order_of_day_and_month(follow, offer, day):
    assert follow(HEADER + "u,p,03/04/2012 10:00,40.7,-74\n", offer=offer)["first"][5:10] == day


def test_coordinates_that_are_out_of_range_or_truly_in_antarctica(follow):
    tokyo = "u,p,2024-05-17 18:30,139.7,35.7\n"
    assert follow(HEADER + tokyo, blanks=["lon", "lat"])["first"] == "2024-05-17T09:30:00Z"
    swapped = {"places": "id,lat,lon\np,139.7,35.7\n", "options": WITH_PLACES, "blanks": ["lon", "lat"]}
    assert follow(SHORT, **swapped)["first"] == "2024-05-17T09:30:00Z"
    assert follow(HEADER + "u,p,1715970600,-74,40.7\n", offer=1)["columns"]["latitude"] == "lat"


@pytest.mark.parametrize(("offer", "hour"), [(0, "03"), (1, "08")])
def test_either_zone_for_a_log_that_is_busy_at_night(follow, offer, hour):
    rows = "".join(f"u{row},p,2024-01-17 03:{row % 60:02},40.7,-74\n" for row in range(1000))
    assert follow(HEADER + rows, offer=offer)["first"] == f"2024-01-17T{hour}:00:00Z"


def test_options_that_an_error_names_without_a_value(read):
    odd_time = HEADER + "u,p,17h30 le 2024/17/05,40.7,-74\n"
    cases = [
        (odd_time, {}, {"time_format": "%Hh%M le %Y/%d/%m"}, "21:30"),
        ((HEADER + "é" + ROW).encode("cp1252"), {"encoding": "utf-8"}, {"encoding": "cp1252"}, "22:30"),
        (SHORT, {"require_coordinates": False}, {"time_zone": "Europe/Paris"}, "16:30"),
    ]
    for content, options, advised, clock in cases:
        with pytest.raises(InputError, match="--" + next(iter(advised)).replace("_", "-")):
            read(content, **options)
        assert read(content, **options | advised).attrs["summary"]["first"] == f"2024-05-17T{clock}:00Z"
