import csv
import io

from dlan_tf.cli.main import main


def test_explain_adds_the_reasons_to_the_csv(small_run, small_city, tmp_path, capsys):
    small_city.to_csv(tmp_path / "log.csv", index=False)
    command = ["recommend", str(small_run.folder), str(tmp_path / "log.csv"), "--user", "u1", "--k", "200", "--explain"]
    assert main(command) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert {row["visit_1"][:4] + row["visit_1"][-1] for row in rows if row["revisit_share"] == "1.0"} == {"2024Z"}
    assert {row["visit_1"] for row in rows if row["discovery_share"] == "1.0"} == {""}
