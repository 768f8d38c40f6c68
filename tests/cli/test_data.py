import json
import subprocess
import sys

from dlan_tf.cli.main import main

LOG = "who,poi_id,time,lat,lon\nu,p,2024-05-17 18:30,40.7,-74\nu,,2024-05-17 19:30,40.7,-74\n"


def test_the_summary_needs_no_tensorflow(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    script = (
        "import sys; from dlan_tf.cli.main import main; main(['data', 'log.csv', '--json', '--column', 'user_id=who']);"
        "assert not {'tensorflow', 'keras', 'tensorflow_datasets'} & set(sys.modules)"
    )
    summary = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert (summary["rows_read"], summary["check_ins"], summary["first"]) == (2, 1, "2024-05-17T22:30:00Z")
    assert summary["skipped"] == {"no_place": {"count": 1, "first_line": 3}}


def test_the_text_names_what_was_assumed_and_skipped(tmp_path, capsys):
    (tmp_path / "log.csv").write_text(LOG)
    assert main(["data", str(tmp_path / "log.csv"), "--column", "user_id=who"]) == 0
    text = capsys.readouterr().out
    assert "America/New_York" in text
    assert "skipped 1: no place id (first on line 3)" in text


def test_a_mistyped_name_gets_a_suggestion(capsys):
    assert main(["data", "foursquare_ny"]) == 2
    assert 'Did you mean "foursquare_nyc"?' in capsys.readouterr().err


def test_listings_alone_and_beside_a_log(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("user,place,time\nu,p,2024-05-17 18:30\n")
    (tmp_path / "shops.csv").write_text("ref,lat,lon,closed\np,40.7,-74,\nq,40.7,-74,true\n")
    options = ["--listings", "shops.csv", "--column", "listings.poi_id=ref"]
    assert main(["data", *options]) == 0
    assert "1 places listed, from 2 rows: 1 closed" in capsys.readouterr().out
    assert main(["data", "log.csv", "--json", *options]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["first"], summary["listings"]["closed"]) == ("2024-05-17T22:30:00Z", 1)
    for nothing_to_apply_to in ([], ["log.csv", *options[2:]], [*options, "--time-zone", "UTC"]):
        assert main(["data", *nothing_to_apply_to]) == 2
