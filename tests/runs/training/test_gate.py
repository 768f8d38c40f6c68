"""`--from`: what is saved, and what is not."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest

import dlan_tf
from dlan_tf.cli.main import main
from dlan_tf.data.preparing.catalog import Catalog
from dlan_tf.data.preparing.sorted_check_ins import SortedCheckIns
from dlan_tf.runs.training.gate import Gate
from dlan_tf.runs.training.log_checks import check_log
from tests.logs import catalog_of


@pytest.fixture(scope="module")
def grown(small_city):
    """The log, and its last four weeks over again."""
    last = small_city[small_city["timestamp"] > small_city["timestamp"].max() - pd.Timedelta(days=28)]
    return pd.concat([small_city, last.assign(timestamp=last["timestamp"] + pd.Timedelta(days=28))], ignore_index=True)


def command(capsys, *arguments):
    status = main(list(map(str, arguments)))
    return status, *capsys.readouterr()


@pytest.mark.parametrize(
    ("setting", "words"), [("learning_rate=5", "diverged"), ("history=3", "is worse than the earlier one")]
)
def test_a_broken_fit_gets_status_3_and_leaves_nothing(small_run, grown, tmp_path, capsys, setting, words):
    grown.to_csv(tmp_path / "log.csv", index=False)
    before = (small_run.folder / "model.keras").read_bytes()
    options = ["--from", small_run.folder, "--out", tmp_path / "new", "--set", setting]
    status, out, err = command(capsys, "train", tmp_path / "log.csv", *options)
    assert (status, out) == (3, "") and words in err.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]
    assert (small_run.folder / "model.keras").read_bytes() == before


def test_the_last_check_refuses_broken_weights_and_leaves_the_earlier_ones(small_run, small_city):
    earlier, broken = small_run.model.copy(), small_run.model.copy()
    earlier.graphs.ranking_xla = False
    Gate(earlier).last_check(broken, SortedCheckIns.of(small_city))
    broken.leave.bias.assign([50.0, 0.0])
    with pytest.raises(dlan_tf.NotSaved, match="after its last step"):
        Gate(earlier).last_check(broken, SortedCheckIns.of(small_city))
    np.testing.assert_array_equal(earlier.leave.bias, small_run.model.leave.bias)


def later(rows, hours):
    return rows.assign(timestamp=rows["timestamp"] + pd.Timedelta(hours=hours))


def with_other_ids(rows):
    ids = rows["poi_id"].unique()
    return rows.assign(poi_id=rows["poi_id"].map(dict(zip(ids, np.roll(ids, 1), strict=True))))


PLACE = ["poi_id", "latitude", "longitude", "category"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda old, new: new[-60:], "has only .* of the earlier run's"),
        (lambda old, new: with_other_ids(pd.concat([old, new])), "places have moved"),
        (lambda old, new: pd.concat([old, new.assign(poi_id="x" + new.index.astype(str))]), "new rows are revisits"),
        (lambda old, new: pd.concat([old, later(new, 5)]), r"new rows are \+5 hours off"),
        (lambda old, new: later(pd.concat([old, new]), -4), "its times are -4 hours off"),
    ],
)
def test_a_log_that_does_not_go_on_from_the_earlier_one_is_refused(small_city, grown, change, words):
    earlier, log = catalog_of(small_city, 3), change(small_city, grown[len(small_city) :])
    check_log(earlier, catalog_of(grown, 3), SortedCheckIns.of(grown))
    with pytest.raises(dlan_tf.InputError, match=f"{words}.*--allow-log-changes"):
        check_log(earlier, catalog_of(log, 3), SortedCheckIns.of(log))


def test_no_fit_takes_the_new_places_and_keeps_the_weights(small_run, grown):
    part = grown[-60:].replace({"poi_id": {grown["poi_id"].iloc[-1]: "just opened"}})
    run = dlan_tf.train(part, from_run=small_run.folder, fit=False, allow_log_changes=True, progress=False)
    assert set(run.model.catalog.place_ids) == set(part["poi_id"])
    np.testing.assert_array_equal(run.model.revisit.kernel, small_run.model.revisit.kernel)
    assert "unchanged" in run.metrics["describes"] and run.metrics["gate"] is None


def test_no_fit_with_listings_needs_no_log(small_run, small_city, tmp_path, capsys):
    bars = small_city[small_city["category"] == "Bar"].drop_duplicates("poi_id")[PLACE]
    bars.to_csv(tmp_path / "bars.csv", index=False)
    options = ["--from", small_run.folder, "--listings", tmp_path / "bars.csv", "--out", tmp_path / "run"]
    assert command(capsys, "train", *options)[0] == 2
    status, out, _ = command(capsys, "train", *options, "--no-fit")
    catalog = dlan_tf.load_model(tmp_path / "run").catalog
    assert status == 0 and "describe the earlier run" in out
    assert set(catalog.place_ids[: catalog.public]) == set(bars["poi_id"])


def test_a_new_city_gets_the_shared_weights_and_nobodys_rows(small_run):
    other = later(dlan_tf.synthetic_city(users=15, places=80, check_ins=500, seed=3), -24 * 364)
    run, earlier = (
        dlan_tf.train(other, from_run=small_run.folder, new_city=True, fit=False, progress=False),
        small_run.model,
    )
    assert run.model.trained_until == other["timestamp"].max().timestamp() and run.metrics["test"]["mrr@20"] > 0.2
    for kind in ("user", "place"):
        rows, unknown = (getattr(model.embedding, kind).vectors.numpy() for model in (run.model, earlier))
        assert (rows == unknown[-1]).all()
    np.testing.assert_array_equal(run.model.embedding.category.vectors, earlier.embedding.category.vectors)


def test_evaluate_sets_two_runs_against_each_other_on_the_same_rows(small_run, small_data, grown, tmp_path, capsys):
    grown.to_csv(tmp_path / "log.csv", index=False)
    dlan_tf.create_model("popularity", small_data.catalog).save(tmp_path / "other.keras")
    both = ["evaluate", tmp_path / "other.keras", tmp_path / "log.csv", "--against", small_run.folder, "--json"]
    found = json.loads(command(capsys, *both, "--since", "2024-07-15")[1])
    assert 0.95 < found["against"]["queries"] / (grown["timestamp"] >= "2024-07-15").sum() <= 1
    assert found["against"]["mean"] == pytest.approx(found["test"]["mrr@20"])
    assert found["against"]["low"] < found["against"]["difference"] < found["against"]["high"] < -0.1
    status, _, err = command(capsys, *both, "--since", "2024-06-20")
    assert status == 2 and "--since must be after 2024-07-01" in err


@pytest.mark.parametrize("new_rows", [200, 1000])
def test_neither_a_sunday_nor_an_evening_is_taken_for_a_shifted_clock(new_rows):
    log = SortedCheckIns.of(dlan_tf.synthetic_city(2000, 20_000, 200_000, seed=7))
    earlier = Catalog.of(log, rows=log.row < len(log) - new_rows)
    check_log(earlier, Catalog.of(log), log)
    late = dataclasses.replace(
        log, columns=log.columns | {"timestamp": log.time + 6 * 3600 * (log.row >= len(log) - 9000)}
    )
    with pytest.raises(dlan_tf.NotSaved, match="hours off"):
        check_log(Catalog.of(log, rows=log.row < len(log) - 9000), Catalog.of(late), late)
