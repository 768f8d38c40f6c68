import io
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import dlan_tf
from dlan_tf.cli.main import COMMANDS, main


@pytest.fixture
def folder(tmp_path, monkeypatch, small_city, small_run):
    monkeypatch.chdir(tmp_path)
    small_city.to_csv("visits.csv", index=False)
    small_city[:9].to_csv("tiny.csv", index=False)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "other.csv").write_text("colour,size\nred,3\n")
    (tmp_path / "done").symlink_to(small_run.folder)
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing.csv --out run", "missing.csv"),
        ("train empty.csv --out run", "empty.csv"),
        ("train other.csv --out run", "other.csv"),
        ("train tiny.csv --out run", "too small to split"),
        ("train visits.csv --out done", "exists already"),
        ("train visits.csv --out run --model gpt", 'unknown model "gpt"'),
        ("train visits.csv --out run --protocol random", "--protocol"),
        ("train visits.csv --out run --set heads=7", "divisor of d"),
        ("train visits.csv --out run --set heads", "KEY=VALUE"),
        ("train visits.csv --out run --seed -1", "seed must be"),
        ("train visits.csv --out run --from nowhere", "nowhere"),
        ("evaluate done visits.csv", "no check-in is later"),
        ("evaluate visits.csv visits.csv", "not a model"),
        ("recommend done visits.csv --k 0", "k must be"),
        ("recommend done visits.csv --at 2001-01-01", "before the last check-in"),
        ("recommend done visits.csv --category Zoo", 'no category "Zoo"'),
        ("recommend done visits.csv --out visits.csv", "exists already"),
        ("export nowhere models", "nowhere"),
        ("export done visits.csv", "is a file"),
        ("demo --out done", "exists already"),
        ("predict", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_and_leaves_nothing(folder, capsys, arguments, message):
    before = sorted(folder.iterdir())
    assert main(arguments.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert sorted(folder.iterdir()) == before


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert f"example: dlan {command}" in capsys.readouterr().out


def test_recommend_prints_what_python_returns(folder, capsys, small_run, small_city):
    assert main(["recommend", "done", "visits.csv", "--k", "3", "--at", "2025-01-01 09:00", "--exclude-visited"]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = dlan_tf.recommend(small_run.model, small_city, 3, "2025-01-01 09:00", exclude_visited=True)
    assert len(printed) == 120
    pd.testing.assert_frame_equal(printed, expected, check_dtype=False)


def test_evaluate_scores_next_months_rows(folder, capsys, small_city):
    later = small_city.tail(50).assign(timestamp=lambda rows: rows["timestamp"] + pd.Timedelta(days=28))
    pd.concat([small_city, later]).to_csv("later.csv", index=False)
    assert main(["evaluate", "done", "later.csv", "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert metrics["test"]["queries"] == metrics["test_without_time"]["queries"] == 50


def test_the_demo_does_the_whole_job_without_tensorflows_chatter(tmp_path):
    command = [sys.executable, "-m", "dlan_tf", "demo", "--out", "demo"]
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    done = subprocess.run(command, cwd=tmp_path, env=plain, capture_output=True, text=True, check=True)
    assert "rank poi_id" in done.stdout
    assert not any(word in done.stderr.lower() for word in ("absl", "warning", "cuda", "onednn", "xla"))
    assert (tmp_path / "demo/models/dlan/1/saved_model.pb").exists()
    assert dlan_tf.load_run(tmp_path / "demo/run").metrics["test"]["mrr@20"] > 0.3


def test_at_is_in_the_given_time_zone(folder, capsys):
    assert main(["recommend", "done", "visits.csv", "--time-zone", "Asia/Tokyo", "--at", "2001-01-01 12:00"]) == 2
    assert "2001-01-01T03:00:00Z" in capsys.readouterr().err
