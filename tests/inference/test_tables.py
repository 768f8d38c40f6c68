import csv
import io

import pandas as pd
import pytest

from dlan_tf.errors import InputError
from dlan_tf.inference.tables import write_csv, write_file


def frames(*parts):
    return (pd.DataFrame({"poi_id": ids, "longitude": -74.0}) for ids in parts)


def test_text_that_a_spreadsheet_would_run_stays_text():
    file = io.StringIO()
    write_csv(frames(["=1+1", "+A1", "@SUM(A1)", "-2+3", "-cmd"], ["-12", "007", "a=b"]), file)
    rows = list(csv.reader(io.StringIO(file.getvalue())))
    assert [row[0] for row in rows] == ["poi_id", "'=1+1", "'+A1", "'@SUM(A1)", "'-2+3", "'-cmd", "-12", "007", "a=b"]
    assert rows[1][1] == "-74.0"


@pytest.mark.parametrize("text", [" =1+1", "\u00a0 @x", "\n=1", "  -cmd"])
def test_so_does_a_formula_after_spaces(text):
    file = io.StringIO()
    write_csv(frames([text]), file)
    assert list(csv.reader(io.StringIO(file.getvalue())))[1][0] == "'" + text


def test_parquet_holds_every_part_as_it_is(tmp_path):
    write_file(frames(["=1"], ["007"]), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["poi_id"].tolist() == ["=1", "007"]


def test_a_file_is_whole_or_absent_and_never_overwritten(tmp_path):
    def failing():
        yield from frames(["a"])
        raise InputError("late")

    with pytest.raises(InputError, match="late"):
        write_file(failing(), tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())
    write_file(frames(["a"]), tmp_path / "out.csv")
    with pytest.raises(InputError, match="exists already"):
        write_file(frames(["b"]), tmp_path / "out.csv")
