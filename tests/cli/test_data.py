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
